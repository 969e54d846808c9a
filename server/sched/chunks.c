// Chunks: cutting them from an order, running them on the CPU, and handing them in.
#include "proto/clock.h"
#include "server/sched/state.h"

enum {
    // A shorter chunk is not worth waking another worker for.
    SHORTEST_CHUNK_NS = 200000,
    // A longer one would keep other clients waiting, and leave workers idle at the end of a request.
    LONGEST_CHUNK_NS = 1000000,
};

static int64_t chunk_budget(const struct order *order, int workers) {
    int64_t part_ns = order->untaken_ns / workers;
    if (part_ns < SHORTEST_CHUNK_NS)
        return order->untaken_ns < 2 * SHORTEST_CHUNK_NS ? order->untaken_ns : SHORTEST_CHUNK_NS;
    return part_ns < LONGEST_CHUNK_NS ? part_ns : LONGEST_CHUNK_NS;
}

// At least one unit. On a device they are all decoded at once; the CPU works on one at a time.
static struct chunk cut(struct order *order, int64_t budget_ns, size_t most_bytes) {
    struct chunk chunk = {.order = order, .first = order->next_unit, .end = order->next_unit};
    size_t decoded = 0, working = 0;
    for (; chunk.end < order->work.unit_count; chunk.end++) {
        const struct work_unit *unit = &order->work.units[chunk.end];
        decoded += unit->decoded_bytes;
        working = working > unit->working_bytes ? working : unit->working_bytes;
        if (chunk.end > chunk.first &&
            (chunk.advance_ns + unit->cost_ns > budget_ns || decoded + working > most_bytes))
            break;
        chunk.reserved = decoded + working;
        chunk.advance_ns += unit->cost_ns;
        chunk.engine_ns += unit->engine_ns;
    }
    return chunk;
}

// NULL if the order must first wait for working memory.
static struct chunk *reserve(struct sched *sched, struct order *order) {
    size_t granted = order->held.used[POOL_WORKING];
    int64_t budget_ns = chunk_budget(order, sched->devices.threads);
    struct chunk chunk = cut(order, budget_ns, granted ? granted : largest_working(sched_largest(sched)));
    if (!granted && chunk.reserved && !order_claim(order, POOL_WORKING, chunk.reserved))
        return NULL;
    chunk.reserved = order->held.used[POOL_WORKING];
    order->held.used[POOL_WORKING] = 0;
    order->chunks[chunk.first] = chunk;
    return &order->chunks[chunk.first];
}

static bool is_angles(const struct chunk *chunk) {
    return chunk->order->work.asked.kind == ORDER_PEAK_ANGLES;
}

bool chunk_prepare(struct chunk *chunk, const struct run_context *context, int32_t unit, struct run *run) {
    const struct work_unit *wanted = &context->work->units[unit];
    if (chunk->order->stopped || chunk->out_of_memory)
        return false;
    if (is_angles(chunk)) {
        chunk->out_of_memory = !histograms_prepare(context->work, wanted, context->scratch, run);
        return !chunk->out_of_memory;
    }
    if (run_prepare(context, wanted, run))
        return true;
    chunk->tally.samples_failed += wanted->count;
    return false;
}

void chunk_finish(struct chunk *chunk, const struct run_context *context, struct run *run, int64_t *counter) {
    int32_t failed = is_angles(chunk) ? 0 : run_finish(context, run);
    *counter += run->unit->count - failed;
    chunk->tally.samples_failed += failed;
}

// A run of large samples reuses its working memory, since each chunk has reserved it. The engine's blocks
// have an eighth to spare.
void chunk_trim(const struct chunk *chunk, struct tools *tools) {
    cpu_trim(tools->cpu, tools->kept_bytes + chunk->reserved + chunk->reserved / 8);
}

void chunk_compute(struct chunk *chunk, const struct run_context *context, struct run *run) {
    if (chunk->order->stopped) {
        run_release(context, run);
        return;
    }
    // Only the choice between engines needs the rate.
    bool timed = chunk->order->client->sched->devices.count;
    int64_t start_ns = timed ? clock_ns() : 0;
    bool computed = cpu_run(context->tools->cpu, &run->job);
    chunk_trim(chunk, context->tools);
    if (!computed) {
        chunk->out_of_memory = true;
        run_release(context, run);
        return;
    }
    if (timed) {
        chunk->cpu.taken_ns += clock_ns() - start_ns;
        chunk->cpu.estimated_ns += run->unit->engine_ns;
    }
    chunk_finish(chunk, context, run, &chunk->tally.samples_cpu);
}

static void run_on_cpu(struct worker *worker, struct chunk *chunk) {
    struct arena ranges = {0};
    struct run_context context = {.work = &chunk->order->work,
                                  .tools = &worker->tools,
                                  .scratch = &worker->scratch,
                                  .results = &chunk->results};
    worker_leave(worker);
    chunk_trim(chunk, &worker->tools);
    chunk->out_of_memory = !run_context_init(&context, &ranges);
    for (int32_t unit = chunk->first; unit < chunk->end; unit++) {
        struct run run;
        if (chunk_prepare(chunk, &context, unit, &run))
            chunk_compute(chunk, &context, &run);
        arena_reset(&worker->scratch);
    }
    arena_free(&ranges);
    chunk->tally.busy_ns = worker_return(worker);
    chunk_hand_in(worker, chunk);
}

void chunk_take(struct worker *worker, struct order *order) {
    struct sched *sched = worker->sched;
    struct chunk *chunk = reserve(sched, order);
    if (!chunk)
        return;
    chunk->device = devices_choose(&sched->devices, chunk->engine_ns, order->untaken_ns, worker->now_ns);
    order->next_unit = chunk->end;
    order->untaken_ns -= chunk->advance_ns;
    order->holders++;
    share_charge(&order->client->share, chunk->advance_ns);
    client_refresh(order->client);
    if (chunk->device)
        flight_start(worker, chunk);
    else
        run_on_cpu(worker, chunk);
}

void chunk_hand_in(struct worker *worker, struct chunk *chunk) {
    struct order *order = chunk->order;
    struct client *client = order->client;
    struct tally *tally = &chunk->tally;
    tally->queued = -(tally->samples_cpu + tally->samples_vulkan + tally->samples_failed);
    order->queued += tally->queued;
    client_count(client, tally);
    share_charge(&client->share, -chunk->advance_ns);
    rate_add(&worker->sched->devices.cpu, chunk->cpu);
    client_release(client, POOL_WORKING, chunk->reserved);
    STAILQ_INSERT_TAIL(&order->unanswered, chunk, link);
    order->unanswered_units += (size_t)(chunk->end - chunk->first);
    if (chunk->out_of_memory)
        order_stop(order, &OUT_OF_MEMORY);
    order_let_go(worker, order);
}
