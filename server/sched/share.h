// Fair shares as a tree: among siblings that have work, the one that has had the least time goes next.
// Not thread-safe.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct share {
    struct share *parent;
    int64_t served_ns; // comparable among siblings
    int64_t pace_ns;   // how far the children that have work have got
    bool wants;
    TAILQ_ENTRY(share) link;
    TAILQ_HEAD(, share) wanting;
};

// `parent` is NULL for the root.
void share_init(struct share *share, struct share *parent);
// Says whether a leaf has work. It must have none when it is freed.
void share_want(struct share *leaf, bool wants);
bool share_any(const struct share *root);
// The leaf whose turn it is; share_any() must hold.
struct share *share_pick(struct share *root);
// Charges a leaf and its ancestors. A negative time corrects an estimate.
void share_charge(struct share *leaf, int64_t ns);
