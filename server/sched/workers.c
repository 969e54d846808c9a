// The worker threads: what each does next, and when it sleeps.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "proto/clock.h"
#include "proto/error.h"
#include "server/sched/state.h"

enum {
    STACK_BYTES = 8 << 20, // whatever `ulimit -s` says
    TIDY_AFTER_NS = 1000000000,
    // Between them the workers keep this fraction of --memory for their next units, outside the ledger.
    KEPT_FRACTION = 32,
};

static bool can_serve_client(const struct sched *sched) {
    return share_any(&sched->everyone) && !devices_are_full(&sched->devices);
}

static bool has_work(const struct sched *sched) {
    return !STAILQ_EMPTY(&sched->chores) || !STAILQ_EMPTY(&sched->landed) || sched->deadline_moved ||
           sched->closing || can_serve_client(sched);
}

void sched_lock(struct sched *sched) {
    pthread_mutex_lock(&sched->lock);
}

// One worker is woken at a time, and it wakes the next if it leaves work behind. So a small request wakes
// one.
void sched_unlock(struct sched *sched) {
    struct worker *sleeper = LIST_FIRST(&sched->idle);
    bool wake = sleeper && !sched->calling && has_work(sched);
    if (wake) {
        LIST_REMOVE(sleeper, link);
        sleeper->idle = false;
        sleeper->called = sched->calling = true;
    }
    pthread_mutex_unlock(&sched->lock);
    if (wake)
        sem_post(&sleeper->wake);
}

void worker_leave(struct worker *worker) {
    int64_t now_ns = clock_ns();
    worker->sched->sched_ns += now_ns - worker->now_ns;
    worker->now_ns = now_ns;
    sched_unlock(worker->sched);
}

int64_t worker_return(struct worker *worker) {
    int64_t left_ns = worker->now_ns;
    worker->now_ns = clock_ns();
    sched_lock(worker->sched);
    return worker->now_ns - left_ns;
}

// May end early: after a signal, or for a call that came just as the last sleep timed out.
static void sleep_until_called(struct worker *worker) {
    struct sched *sched = worker->sched;
    int64_t until_ns = sched->deadline_ns < worker->tidy_ns ? sched->deadline_ns : worker->tidy_ns;
    worker->idle = true;
    LIST_INSERT_HEAD(&sched->idle, worker, link);
    worker_leave(worker);
    cpu_trim(worker->tools.cpu, worker->tools.kept_bytes);
    if (until_ns == NEVER)
        sem_wait(&worker->wake);
    else
        sem_clockwait(&worker->wake, CLOCK_MONOTONIC,
                      &(struct timespec){.tv_sec = until_ns / 1000000000, .tv_nsec = until_ns % 1000000000});
    worker_return(worker);
    if (worker->idle)
        LIST_REMOVE(worker, link);
    if (worker->called)
        sched->calling = false;
    worker->idle = worker->called = false;
}

static void tidy(struct worker *worker) {
    worker_leave(worker);
    cpu_trim(worker->tools.cpu, 0);
    arena_free(&worker->scratch);
    malloc_trim(0);
    worker->tidy_ns = NEVER;
    worker_return(worker);
}

static void serve_client(struct worker *worker) {
    struct order *order = ((struct client *)share_pick(&worker->sched->everyone))->next;
    switch (order->stage) {
    case STAGE_QUEUED: order_draw(worker, order); break;
    case STAGE_ADMITTED: order_allocate(worker, order); break;
    default: chunk_take(worker, order);
    }
}

// What frees memory or a device comes before new work.
static bool work_once(struct worker *worker) {
    struct sched *sched = worker->sched;
    sched->deadline_moved = false;
    if (worker->now_ns >= sched->deadline_ns)
        orders_expire(sched, worker->now_ns);
    struct order *chore = STAILQ_FIRST(&sched->chores);
    if (!STAILQ_EMPTY(&sched->landed)) {
        flight_continue(worker);
    } else if (chore) {
        STAILQ_REMOVE_HEAD(&sched->chores, chore);
        order_do_chore(worker, chore);
    } else if (can_serve_client(sched)) {
        serve_client(worker);
    } else {
        return false;
    }
    return true;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "augd-worker");
    worker_return(worker);
    for (;;) {
        if (work_once(worker))
            worker->tidy_ns = worker->now_ns + TIDY_AFTER_NS;
        else if (worker->sched->closing)
            break;
        else if (worker->now_ns >= worker->tidy_ns)
            tidy(worker);
        else
            sleep_until_called(worker);
    }
    worker_leave(worker);
    return NULL;
}

static void free_tools(struct worker *worker) {
    if (worker->tools.cpu)
        cpu_destroy(worker->tools.cpu);
    if (worker->tools.decoder)
        decoder_destroy(worker->tools.decoder);
    recipes_free(&worker->tools.recipes);
    arena_free(&worker->scratch);
}

static size_t kept_bytes(const struct sched *sched) {
    return sched->ledger.limit / KEPT_FRACTION / (size_t)sched->devices.threads;
}

static bool start_worker(struct sched *sched, struct worker *worker, struct augd_error *error) {
    *worker = (struct worker){.sched = sched,
                              .tools = {.cpu = cpu_create(sched->level),
                                        .decoder = decoder_create(sched->cache),
                                        .recipes.unpack = sched->hooks.unpack_recipe,
                                        .kept_bytes = kept_bytes(sched)},
                              .tidy_ns = NEVER};
    if (!worker->tools.cpu || !worker->tools.decoder)
        return fail_no_memory(error);
    sem_init(&worker->wake, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int code = pthread_create(&worker->thread, &attributes, work, worker);
    pthread_attr_destroy(&attributes);
    return code == 0 || fail(error, AUGD_UNAVAILABLE, "cannot start a worker: %s", strerror(code));
}

// Left to itself, malloc lets each thread keep many freed blocks of up to 32 MiB, which no limit would cover.
static size_t bound_malloc(size_t kept) {
    enum { LEAST = 128 << 10, MOST = 32 << 20 };
    int largest_block = kept / 2 < LEAST ? LEAST : kept / 2 > MOST ? MOST : (int)(kept / 2);
    mallopt(M_MMAP_THRESHOLD, largest_block);
    mallopt(M_TRIM_THRESHOLD, 2 * largest_block);
    return (size_t)largest_block;
}

bool workers_start(struct sched *sched, int count, struct augd_error *error) {
    sched->largest_block = bound_malloc(kept_bytes(sched));
    sched->workers = calloc(count, sizeof *sched->workers);
    if (!sched->workers)
        return fail_no_memory(error);
    for (; sched->worker_count < count; sched->worker_count++) {
        if (!start_worker(sched, &sched->workers[sched->worker_count], error)) {
            free_tools(&sched->workers[sched->worker_count]);
            return false;
        }
    }
    return true;
}

void workers_stop(struct sched *sched) {
    sched_lock(sched);
    sched->closing = true;
    sched_unlock(sched);
    for (int i = 0; i < sched->worker_count; i++) {
        pthread_join(sched->workers[i].thread, NULL);
        free_tools(&sched->workers[i]);
    }
}
