#include "server/sched/share.h"

#include <stddef.h>

// What a share may save up while it has no work: enough to make up for the long samples of others that took
// every worker in a pause between its requests, too little for them to notice.
static const int64_t MOST_SAVED_NS = 50000000;

void share_init(struct share *share, struct share *parent) {
    *share = (struct share){.parent = parent, .served_ns = parent ? parent->pace_ns : 0};
    TAILQ_INIT(&share->wanting);
}

void share_want(struct share *leaf, bool wants) {
    for (struct share *share = leaf; share->parent && share->wants != wants; share = share->parent) {
        struct share *parent = share->parent;
        share->wants = wants;
        if (wants) {
            TAILQ_INSERT_TAIL(&parent->wanting, share, link);
            if (share->served_ns < parent->pace_ns - MOST_SAVED_NS)
                share->served_ns = parent->pace_ns - MOST_SAVED_NS;
        } else {
            TAILQ_REMOVE(&parent->wanting, share, link);
            if (share_any(parent))
                return;
        }
    }
}

bool share_any(const struct share *root) {
    return !TAILQ_EMPTY(&root->wanting);
}

struct share *share_pick(struct share *root) {
    struct share *share = root;
    while (share_any(share)) {
        struct share *least = TAILQ_FIRST(&share->wanting);
        for (struct share *child = least; child; child = TAILQ_NEXT(child, link))
            if (child->served_ns < least->served_ns)
                least = child;
        if (share->pace_ns < least->served_ns)
            share->pace_ns = least->served_ns;
        share = least;
    }
    return share;
}

void share_charge(struct share *leaf, int64_t ns) {
    for (struct share *share = leaf; share->parent; share = share->parent)
        share->served_ns += ns;
}
