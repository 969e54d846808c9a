// Answering: when finished samples go back, and how an order ends.
#include <stdlib.h>

#include "proto/clock.h"
#include "server/sched/state.h"

enum {
    // Every answer wakes the event loop and the client, so quick samples share one.
    LONGEST_HELD_NS = 5000000,
    // About one socket buffer: the loop sends it while the next samples are made.
    INLINE_ANSWER_BYTES = 2 << 20,
};

// All that answering needs, since the order may be forgotten as soon as its last hook starts.
struct parcel {
    const struct sched_hooks *hooks;
    const struct work *work;
    struct chunk_list chunks;
};

static size_t inline_bytes(const struct work *work, const struct augd_outcome *outcome) {
    size_t bytes = 0;
    for (int32_t view = 0; !work->memory.region && view < outcome->view_count; view++)
        bytes += tensor_bytes(&outcome->views[view].image) + tensor_bytes(&outcome->views[view].mask);
    return bytes;
}

static struct augd_outcome *describe(const struct parcel *parcel, struct arena *arena, size_t *count) {
    const struct work *work = parcel->work;
    const struct chunk *chunk;
    size_t most = 0;
    STAILQ_FOREACH(chunk, &parcel->chunks, link)
    most += 2 * (size_t)(chunk->end - chunk->first);
    struct augd_outcome *outcomes = arena_alloc(arena, most * sizeof *outcomes);
    *count = 0;
    STAILQ_FOREACH(chunk, &parcel->chunks, link)
    for (const struct work_unit *unit = work->units + chunk->first; unit < work->units + chunk->end; unit++)
        for (int32_t member = 0; member < unit->count; member++)
            if (!outcomes || !outcome_describe(work, unit_member(unit, member), arena, &outcomes[(*count)++]))
                return NULL;
    return outcomes;
}

// False, with nothing sent, when memory runs out.
static bool send_outcomes(const struct parcel *parcel, struct arena *arena, bool last) {
    const struct work *work = parcel->work;
    size_t count, sent = 0;
    const struct augd_outcome *outcomes = describe(parcel, arena, &count);
    if (!outcomes)
        return false;
    do {
        struct answer answer = {.outcomes = outcomes + sent, .memory = work->memory};
        for (size_t bytes = 0; sent < count && bytes < INLINE_ANSWER_BYTES; answer.count++)
            bytes += inline_bytes(work, &outcomes[sent++]);
        answer.last = last && sent == count;
        parcel->hooks->answer(work->asked.owner, &answer);
    } while (sent < count);
    return true;
}

static void take_parcel(struct order *order, const struct work *work, struct parcel *parcel) {
    *parcel = (struct parcel){.hooks = &order->client->sched->hooks, .work = work};
    STAILQ_INIT(&parcel->chunks);
    STAILQ_CONCAT(&parcel->chunks, &order->unanswered);
    order->unanswered_units = 0;
}

static void free_parcel(struct parcel *parcel, struct arena *scratch) {
    struct chunk *chunk;
    STAILQ_FOREACH(chunk, &parcel->chunks, link)
    arena_free(&chunk->results);
    arena_reset(scratch);
}

static bool should_answer(const struct order *order, int64_t now_ns) {
    const struct work *work = &order->work;
    if (order->stopped || order->answering || !order->unanswered_units || work->asked.kind != ORDER_AUGMENT)
        return false;
    // The next chance to answer may be a whole unit away.
    if (now_ns - order->answered_ns + order->longest_ns >= LONGEST_HELD_NS)
        return true;
    return !work->memory.region &&
           work->output_bytes / (size_t)work->unit_count * order->unanswered_units >= INLINE_ANSWER_BYTES;
}

// Counts processor time, since the client that an answer wakes often takes over the worker's core.
static void return_from_answer(struct worker *worker, int64_t start_ns) {
    int64_t taken_ns = thread_ns() - start_ns;
    worker_return(worker);
    worker->sched->sched_ns += taken_ns;
}

static void answer_part(struct worker *worker, struct order *order) {
    struct parcel parcel;
    take_parcel(order, &order->work, &parcel);
    order->answering = true;
    order->answered_ns = worker->now_ns;
    worker_leave(worker);
    int64_t start_ns = thread_ns();
    bool sent = send_outcomes(&parcel, &worker->scratch, false);
    free_parcel(&parcel, &worker->scratch);
    return_from_answer(worker, start_ns);
    order->answering = false;
    if (!sent)
        order_stop(order, &OUT_OF_MEMORY);
}

static bool is_over(const struct order *order) {
    bool all_taken = order->stage == STAGE_RUNNING && order->next_unit == order->work.unit_count;
    return order->holders == 1 && (order->stopped || all_taken);
}

void order_let_go(struct worker *worker, struct order *order) {
    while (!is_over(order) && should_answer(order, worker->now_ns))
        answer_part(worker, order);
    if (is_over(order))
        order_end(worker, order, NULL);
    else
        order->holders--;
}

static void close_books(struct order *order) {
    struct client *client = order->client;
    if (!order->stopped)
        TAILQ_REMOVE(&client->orders, order, link);
    order->stage = STAGE_ENDED;
    client_count(client, &(struct tally){.queued = -order->queued});
    client_release(client, POOL_WORKING, order->held.used[POOL_WORKING]);
    client_release(client, POOL_DRAWN, order->held.used[POOL_DRAWN]);
}

static void send_last(const struct parcel *parcel, const struct augd_error *error, const char *json,
                      struct arena *arena) {
    const struct work *work = parcel->work;
    struct answer answer = {.last = true};
    static const float NO_ANGLES[1];
    if (error) {
        answer.error = error;
    } else if (json) {
        answer.json = json;
    } else if (work->asked.kind == ORDER_PEAK_ANGLES) {
        answer.count = work->asked.histograms->rows;
        answer.angles = answer.count ? (const float *)work->memory.base : NO_ANGLES;
    } else if (send_outcomes(parcel, arena, true)) {
        return;
    } else {
        answer.error = &OUT_OF_MEMORY;
    }
    parcel->hooks->answer(work->asked.owner, &answer);
}

void order_end(struct worker *worker, struct order *order, char *json) {
    if (worker->now_ns >= order->deadline_ns)
        order_expire(order);
    close_books(order);
    struct work work = order->work;
    struct augd_error error = order->error;
    struct parcel parcel;
    take_parcel(order, &work, &parcel);
    worker_leave(worker);
    int64_t start_ns = thread_ns();
    send_last(&parcel, error.status == AUGD_OK ? NULL : &error, json, &worker->scratch);
    free_parcel(&parcel, &worker->scratch);
    arena_free(&work.arena);
    free(json);
    return_from_answer(worker, start_ns);
}
