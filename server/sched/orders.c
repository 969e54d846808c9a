// An order from its submission until it can run, and what stops it early.
#include <stdlib.h>

#include "proto/clock.h"
#include "proto/error.h"
#include "server/sched/state.h"

enum {
    NS_PER_MS = 1000000,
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
    struct augd_error error;
    fail(&error, AUGD_TIMED_OUT, "the request was not done within its deadline of %d ms",
         order->work.asked.request->asked.deadline_ms);
    order_stop(order, &error);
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
    *(order->claim.pool == POOL_OUTPUT ? &order->output_bytes : &order->working_bytes) = order->claim.bytes;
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

// Makes the order this worker's alone.
static void hold(struct worker *worker, struct order *order) {
    order->stage = STAGE_DRAWING;
    order->holders++;
    client_refresh(order->client);
    worker_leave(worker);
}

static void start_running(struct worker *worker, struct order *order) {
    order->stage = STAGE_RUNNING;
    order->answered_ns = worker->now_ns;
    client_refresh(order->client);
}

static bool draw(struct worker *worker, struct order *order, struct augd_error *error) {
    struct work *work = &order->work;
    if (work->asked.kind == ORDER_PEAK_ANGLES
            ? !draw_histograms(work, error)
            : !draw_request(work, &worker->tools, sched_largest(worker->sched), error))
        return false;
    for (int32_t unit = 0; unit < work->unit_count; unit++) {
        order->untaken_ns += work->units[unit].cost_ns;
        if (order->longest_ns < work->units[unit].cost_ns)
            order->longest_ns = work->units[unit].cost_ns;
    }
    order->chunks = arena_alloc(&work->arena, work->unit_count * sizeof *order->chunks);
    return order->chunks || fail_no_memory(error);
}

// Whether the outputs have a place without memory of the scheduler's own.
static bool find_region(const struct sched *sched, struct work *work) {
    if (!work->output_bytes)
        return true;
    struct output_memory region;
    if (work->asked.kind != ORDER_AUGMENT ||
        !sched->hooks.find_region(work->asked.owner, work->output_bytes, &region))
        return false;
    work->memory = region;
    units_place(work);
    return true;
}

void order_draw(struct worker *worker, struct order *order) {
    struct sched *sched = worker->sched;
    struct work *work = &order->work;
    hold(worker, order);
    struct augd_error error;
    bool drawn = draw(worker, order, &error), placed = false;
    char *json = NULL;
    if (drawn && work->asked.kind == ORDER_EXPLAIN) {
        json = explain_work(work, &worker->tools, sched_largest(sched), &error);
        drawn = json;
    } else if (drawn) {
        placed = find_region(sched, work);
    }
    int64_t taken_ns = worker_return(worker);
    sched->draw_ns += taken_ns;
    client_count(order->client, &(struct tally){.busy_ns = taken_ns});
    order->drawn_bytes = work->arena.bytes;
    ledger_charge(&sched->ledger, &order->client->account, POOL_INPUT, order->drawn_bytes);
    if (json) {
        order_end(worker, order, json);
        return;
    }
    if (!drawn) {
        order_stop(order, &error);
    } else if (placed) {
        start_running(worker, order);
    } else if (!order->stopped) {
        order->stage = STAGE_ADMITTED;
        order_claim(order, POOL_OUTPUT, work->output_bytes);
    }
    order_let_go(worker, order);
}

void order_allocate(struct worker *worker, struct order *order) {
    struct work *work = &order->work;
    hold(worker, order);
    order->own_output = aligned_alloc(BATCH_ALIGNMENT, round_up(work->output_bytes, BATCH_ALIGNMENT));
    work->memory = (struct output_memory){.base = order->own_output, .size = work->output_bytes};
    if (order->own_output && work->asked.kind == ORDER_AUGMENT)
        units_place(work);
    worker_return(worker);
    if (order->own_output)
        start_running(worker, order);
    else
        order_stop(order, &OUT_OF_MEMORY);
    order_let_go(worker, order);
}

static void free_order(struct order *order) {
    free(order->own_output);
    free(order);
}

void sched_forget(struct order *order) {
    struct sched *sched = order->client->sched;
    bool slow = order->output_bytes >= SLOW_TO_FREE;
    if (order->output_bytes) {
        sched_lock(sched);
        client_release(order->client, POOL_OUTPUT, order->output_bytes);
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
