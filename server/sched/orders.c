// An order from its submission until it can run, and what stops it early.
#include <stdlib.h>

#include "proto/clock.h"
#include "proto/error.h"
#include "server/sched/state.h"

enum {
    SLOW_TO_FREE = 1 << 20, // unmapping more would hold up the event loop
};

static int64_t deadline_of(const struct submission *submission) {
    int64_t ms = submission->kind == ORDER_PEAK_ANGLES ? 0 : submission->request->asked.deadline_ms;
    return ms > 0 ? clock_ns() + ms * NS_PER_MS : NEVER;
}

static int64_t samples_in(const struct submission *submission) {
    switch (submission->kind) {
    case ORDER_AUGMENT: return (int64_t)submission->request->asked.count;
    case ORDER_PEAK_ANGLES: return (int64_t)submission->histograms->rows;
    default: return 0;
    }
}

struct order *sched_submit(struct client *client, const struct submission *submission) {
    struct order *order = malloc(sizeof *order);
    if (!order)
        return NULL;
    *order = (struct order){.client = client,
                            .work.asked = *submission,
                            .deadline_ns = deadline_of(submission),
                            .queued = samples_in(submission)};
    STAILQ_INIT(&order->unanswered);
    struct sched *sched = client->sched;
    sched_lock(sched);
    TAILQ_INSERT_TAIL(&client->orders, order, link);
    client_count(client, &(struct tally){.requests = 1, .queued = order->queued});
    if (order->deadline_ns < sched->deadline_ns) {
        sched->deadline_ns = order->deadline_ns;
        sched->deadline_moved = true;
    }
    client_refresh(client);
    sched_unlock(sched);
    return order;
}

void order_stop(struct order *order, const struct augd_error *error) {
    if (order->stopped || order->stage == STAGE_ENDED)
        return;
    struct client *client = order->client;
    order->error = *error;
    order->stopped = true;
    client_count(client, &(struct tally){.cancelled = error->status == AUGD_CANCELLED,
                                         .timed_out = error->status == AUGD_TIMED_OUT});
    // Out of the way of the search for the next order, which thousands of cancellations would make quadratic.
    TAILQ_REMOVE(&client->orders, order, link);
    ledger_withdraw(&client->sched->ledger, &order->claim);
    client_refresh(client);
    if (order->holders)
        return;
    order->holders = 1;
    STAILQ_INSERT_TAIL(&client->sched->chores, order, chore);
}

void sched_cancel(struct order *order) {
    static const struct augd_error CANCELLED = {AUGD_CANCELLED, "the request was cancelled"};
    struct sched *sched = order->client->sched;
    sched_lock(sched);
    order_stop(order, &CANCELLED);
    sched_unlock(sched);
}

void order_expire(struct order *order) {
    static const struct augd_error LATE = {AUGD_TIMED_OUT, "the request was not done by its deadline"};
    order_stop(order, &LATE);
}

void orders_expire(struct sched *sched, int64_t now_ns) {
    int64_t earliest_ns = NEVER;
    struct client *client;
    TAILQ_FOREACH(client, &sched->clients, link) {
        for (struct order *order = TAILQ_FIRST(&client->orders), *next; order; order = next) {
            next = TAILQ_NEXT(order, link);
            if (order->deadline_ns <= now_ns)
                order_expire(order);
            else if (order->deadline_ns < earliest_ns)
                earliest_ns = order->deadline_ns;
        }
    }
    // Deadlines are whole milliseconds, so there is no need to search more often.
    sched->deadline_ns = earliest_ns > now_ns + NS_PER_MS ? earliest_ns : now_ns + NS_PER_MS;
}

static void claim_granted(void *owner) {
    struct order *order = owner;
    order->held.used[order->claim.pool] = order->claim.bytes;
    client_refresh(order->client);
}

bool order_claim(struct order *order, enum pool pool, size_t bytes) {
    struct client *client = order->client;
    order->claim = (struct claim){
        .account = &client->account, .pool = pool, .bytes = bytes, .granted = claim_granted, .owner = order};
    bool granted = ledger_claim(&client->sched->ledger, &order->claim);
    if (granted)
        claim_granted(order);
    else
        client_refresh(client);
    return granted;
}

static void free_order(struct order *order) {
    order_free_output(order);
    free(order);
}

void sched_forget(struct order *order) {
    struct sched *sched = order->client->sched;
    size_t bytes = order->held.used[POOL_OUTPUT];
    bool slow = bytes >= SLOW_TO_FREE;
    if (bytes) {
        sched_lock(sched);
        client_release(order->client, POOL_OUTPUT, bytes);
        if (slow)
            STAILQ_INSERT_TAIL(&sched->chores, order, chore);
        sched_unlock(sched);
    }
    if (!slow)
        free_order(order);
}

void order_do_chore(struct worker *worker, struct order *order) {
    if (order->stage != STAGE_ENDED) {
        order_let_go(worker, order);
        return;
    }
    worker_leave(worker);
    free_order(order);
    worker_return(worker);
}
