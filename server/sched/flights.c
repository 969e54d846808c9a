// A chunk's way through a device. No worker waits for one: a flight is staged and left, and whichever worker
// is free when it lands collects it. What the device does not take, or loses, runs on the CPU.
#include "proto/clock.h"
#include "server/sched/state.h"

struct leg {
    struct run run;
    struct vulkan_task task;
    struct flight *flight;
    bool lost;
};

// It lives in its own arena.
struct flight {
    struct chunk *chunk;
    struct arena arena;
    struct run_context context;
    struct vulkan_task **tasks; // those that fit the device: first the collected, then the staged
    size_t collected, staged, count;
    int64_t staged_ns;

    // Guarded by the lock.
    int64_t away; // tasks that the device has; below zero if they land before their worker has counted them
    bool left;    // no worker has it
    bool held_up;
    STAILQ_ENTRY(flight) link;
};

static struct flight *create(struct chunk *chunk) {
    struct arena arena = {0};
    struct flight *flight = arena_alloc(&arena, sizeof *flight);
    if (!flight)
        return NULL;
    *flight = (struct flight){
        .chunk = chunk,
        .arena = arena,
        .context = {.work = &chunk->order->work, .scratch = &flight->arena, .results = &chunk->results}};
    return flight;
}

static void prepare(struct flight *flight) {
    struct chunk *chunk = flight->chunk;
    size_t units = (size_t)(chunk->end - chunk->first);
    struct leg *legs = arena_alloc(&flight->arena, units * sizeof *legs);
    flight->tasks = arena_alloc(&flight->arena, units * sizeof *flight->tasks);
    if (!legs || !flight->tasks || !run_context_init(&flight->context, &flight->arena)) {
        chunk->out_of_memory = true;
        return;
    }
    for (int32_t unit = chunk->first; unit < chunk->end; unit++) {
        struct leg *leg = legs++;
        if (!chunk_prepare(chunk, &flight->context, unit, &leg->run))
            continue;
        leg->flight = flight;
        leg->task = (struct vulkan_task){.job = leg->run.job, .owner = leg};
        if (vulkan_fits(chunk->device->engine, &leg->task))
            flight->tasks[flight->count++] = &leg->task;
        else
            chunk_compute(chunk, &flight->context, &leg->run);
    }
}

static void collect(struct flight *flight) {
    struct chunk *chunk = flight->chunk;
    // All of them before any slow redoing, since they keep their batch from others.
    for (size_t i = flight->collected; i < flight->staged; i++) {
        struct leg *leg = flight->tasks[i]->owner;
        leg->lost = !vulkan_collect(chunk->device->engine, &leg->task);
    }
    for (; flight->collected < flight->staged; flight->collected++) {
        struct leg *leg = flight->tasks[flight->collected]->owner;
        if (leg->lost) {
            chunk->tally.samples_redone += leg->run.unit->count;
            chunk_compute(chunk, &flight->context, &leg->run);
        } else {
            chunk_finish(chunk, &flight->context, &leg->run, &chunk->tally.samples_vulkan);
        }
    }
}

// What finds no room overflows to the CPU at once, unless `patient`.
static void stage(struct flight *flight, bool patient) {
    struct chunk *chunk = flight->chunk;
    struct vulkan_engine *engine = chunk->device->engine;
    if (flight->staged < flight->count && !chunk->order->stopped) {
        flight->staged_ns = clock_ns();
        flight->staged +=
            vulkan_stage(engine, flight->tasks + flight->staged, flight->count - flight->staged);
        if (patient && vulkan_is_up(engine))
            return;
    }
    while (flight->count > flight->staged) {
        struct leg *leg = flight->tasks[--flight->count]->owner;
        chunk_compute(chunk, &flight->context, &leg->run);
    }
}

static void end(struct worker *worker, struct chunk *chunk) {
    struct device *device = chunk->device;
    device->chunks--;
    device->backlog_ns -= chunk->engine_ns;
    if (chunk->tally.samples_vulkan)
        chunk->tally.busy_ns += device_time(device, chunk->engine_ns);
    chunk_hand_in(worker, chunk);
}

// Called without the lock. `changes` is the device's count from before the worker left it.
static void advance(struct worker *worker, struct flight *flight, uint64_t changes) {
    struct sched *sched = worker->sched;
    struct chunk *chunk = flight->chunk;
    struct device *device = chunk->device;
    chunk_trim(chunk, &worker->tools);
    collect(flight);
    stage(flight, sched->devices.engine == ENGINE_VULKAN);
    bool was_held_up = flight->held_up, over = flight->collected == flight->count;
    if (over) {
        struct arena arena = flight->arena;
        arena_free(&arena);
    }
    int64_t taken_ns = worker_return(worker);
    chunk->tally.busy_ns += taken_ns;
    device->held_up -= was_held_up;
    if (over) {
        end(worker, chunk);
        return;
    }
    flight->held_up = flight->staged < flight->count;
    device->held_up += flight->held_up;
    flight->away += (int64_t)(flight->staged - flight->collected);
    flight->left = flight->away > 0;
    if (flight->staged == flight->collected && changes == device->changes)
        STAILQ_INSERT_TAIL(&device->parked, flight, link);
    else if (!flight->left)
        STAILQ_INSERT_TAIL(&sched->landed, flight, link);
}

void flight_start(struct worker *worker, struct chunk *chunk) {
    struct device *device = chunk->device;
    uint64_t changes = device->changes;
    device->chunks++;
    device->backlog_ns += chunk->engine_ns;
    worker_leave(worker);
    struct flight *flight = create(chunk);
    if (!flight) {
        chunk->out_of_memory = true;
        worker_return(worker);
        end(worker, chunk);
        return;
    }
    flight->context.tools = &worker->tools;
    prepare(flight);
    advance(worker, flight, changes);
}

void flight_continue(struct worker *worker) {
    struct flight *flight = STAILQ_FIRST(&worker->sched->landed);
    STAILQ_REMOVE_HEAD(&worker->sched->landed, link);
    uint64_t changes = flight->chunk->device->changes;
    flight->context.tools = &worker->tools;
    worker_leave(worker);
    advance(worker, flight, changes);
}

void flights_finished(void *context, struct vulkan_task *tasks) {
    struct device *device = context;
    struct sched *sched = device->sched;
    int64_t now_ns = clock_ns(), start_ns = now_ns, estimated_ns = 0;
    const struct client *first = NULL;
    bool shared = false;
    sched_lock(sched);
    for (const struct vulkan_task *task = tasks; task; task = task->next) {
        const struct leg *leg = task->owner;
        struct flight *flight = leg->flight;
        first = first ? first : flight->chunk->order->client;
        shared |= flight->chunk->order->client != first;
        estimated_ns += leg->run.unit->engine_ns;
        start_ns = start_ns < flight->staged_ns ? start_ns : flight->staged_ns;
        if (--flight->away == 0 && flight->left) {
            flight->left = false;
            STAILQ_INSERT_TAIL(&sched->landed, flight, link);
        }
    }
    // Batches overlap, so each counts from the end of the one before.
    start_ns = start_ns > device->landed_ns ? start_ns : device->landed_ns;
    if (now_ns > start_ns)
        rate_add(&device->rate, (struct rate){.taken_ns = now_ns - start_ns, .estimated_ns = estimated_ns});
    device->landed_ns = now_ns;
    sched->shared_batches += shared;
    sched_unlock(sched);
}

void flights_changed(void *context) {
    struct device *device = context;
    sched_lock(device->sched);
    device->changes++;
    STAILQ_CONCAT(&device->sched->landed, &device->parked);
    sched_unlock(device->sched);
}
