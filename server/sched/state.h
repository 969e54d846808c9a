// What the scheduler's threads share. One lock guards it all; a worker takes it once a chunk, to hand in one
// and take the next. Functions here are called with it held and return with it held, unless they say
// otherwise. Those that take a worker may drop it meanwhile.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "server/sched/devices.h"
#include "server/sched/ledger.h"
#include "server/sched/share.h"
#include "server/sched/work.h"

#define NEVER INT64_MAX

struct tally {
    int64_t requests, cancelled, timed_out;
    int64_t samples_cpu, samples_vulkan, samples_failed, samples_redone;
    int64_t queued; // samples
    int64_t busy_ns;
};

// A user, or one of a user's processes.
struct group {
    struct share share;
    struct group *parent;
    struct identity identity;
    int members;
    LIST_ENTRY(group) link;
};

struct client {
    struct share share; // first, so that a picked share is its client
    struct sched *sched;
    struct group *process;
    void *owner;
    int64_t id;
    struct account account;
    struct claim input;
    struct tally tally;
    TAILQ_HEAD(, order) orders; // neither stopped nor ended, oldest first
    struct order *next;         // the one that a worker would take up, if any
    TAILQ_ENTRY(client) link;
};

// Units that one worker takes at once.
struct chunk {
    struct order *order;
    int32_t first, end;
    struct device *device; // NULL for the CPU
    int64_t engine_ns;     // its units' estimates
    int64_t advance_ns;    // charged to the client's share before the true time is known
    size_t reserved;       // of POOL_WORKING

    // Its worker's alone until it is handed in.
    struct arena results;
    struct tally tally;
    struct rate cpu;
    bool out_of_memory;
    STAILQ_ENTRY(chunk) link;
};

STAILQ_HEAD(chunk_list, chunk);

enum stage {
    STAGE_QUEUED,
    STAGE_DRAWING,  // or being given its output memory
    STAGE_ADMITTED, // its output memory is reserved, once `claim` stops waiting
    STAGE_RUNNING,
    STAGE_ENDED,
};

struct order {
    struct client *client;
    struct work work; // its drawer's alone in STAGE_DRAWING
    enum stage stage;
    int64_t deadline_ns;
    int holders; // workers, flights and the list of chores; the last to let go may end it
    atomic_bool stopped;
    struct augd_error error; // why it was stopped
    TAILQ_ENTRY(order) link;
    STAILQ_ENTRY(order) chore;

    struct claim claim;
    struct account held; // of POOL_WORKING, only what its next chunk will take over
    void *own_output;
    size_t mapped_bytes; // of `own_output`, unless it is from malloc

    struct chunk *chunks; // indexed by first unit
    int32_t next_unit;
    int64_t untaken_ns, longest_ns; // of its units' costs
    int64_t queued;                 // samples not yet handed in

    struct chunk_list unanswered;
    size_t unanswered_units;
    int64_t answered_ns;
    bool answering;
};

struct worker {
    struct sched *sched;
    pthread_t thread;
    struct tools tools;
    struct arena scratch;
    int64_t now_ns; // when it last came for the lock or left it
    sem_t wake;
    bool idle, called;
    int64_t tidy_ns; // when to free the memory that it keeps, if it has had no work by then
    LIST_ENTRY(worker) link;
};

struct sched {
    pthread_mutex_t lock;
    struct sched_hooks hooks;
    struct cache *cache;
    enum cpu_level level;
    int64_t started_ns;
    size_t largest_block; // that malloc keeps for reuse

    struct worker *workers;
    int worker_count;
    LIST_HEAD(, worker) idle; // the last to sleep first, since its caches are warm
    bool calling;             // a worker has been woken and has yet to look for work
    bool closing;

    struct ledger ledger;
    struct share everyone;
    LIST_HEAD(, group) groups;
    TAILQ_HEAD(, client) clients;
    int64_t clients_joined;

    STAILQ_HEAD(, order) chores; // stopped orders to end, and forgotten ones with much memory to free
    STAILQ_HEAD(, flight) landed;
    int64_t deadline_ns; // no order's is earlier
    bool deadline_moved; // no worker has seen it yet

    struct devices devices;
    struct tally tally;
    int64_t sched_ns, draw_ns, shared_batches;
};

// workers.c. The first two are called without the lock.
bool workers_start(struct sched *sched, int count, struct augd_error *error);
void workers_stop(struct sched *sched);
void sched_lock(struct sched *sched);
// Also wakes a worker if there is work for one.
void sched_unlock(struct sched *sched);
// Around work done without the lock; worker_return() gives the time that it took.
void worker_leave(struct worker *worker);
int64_t worker_return(struct worker *worker);

// clients.c
// After anything that may change which of the client's orders can go on.
void client_refresh(struct client *client);
void client_release(struct client *client, enum pool pool, size_t bytes);
void client_count(struct client *client, const struct tally *tally);

// starts.c
void order_draw(struct worker *worker, struct order *order);
void order_allocate(struct worker *worker, struct order *order);
void order_free_output(struct order *order);

// orders.c
// Reserves memory now or, returning false, keeps the order waiting until it is reserved.
bool order_claim(struct order *order, enum pool pool, size_t bytes);
void order_stop(struct order *order, const struct augd_error *error);
void order_expire(struct order *order);
// Stops the orders whose deadlines have passed.
void orders_expire(struct sched *sched, int64_t now_ns);
void order_do_chore(struct worker *worker, struct order *order);

// answers.c. Both let go of the order, which may be gone when they return.
void order_let_go(struct worker *worker, struct order *order);
// Ends it with `json`, which it frees, if that is not NULL.
void order_end(struct worker *worker, struct order *order, char *json);

// chunks.c
void chunk_take(struct worker *worker, struct order *order);
void chunk_hand_in(struct worker *worker, struct chunk *chunk);
// The rest are called without the lock. This frees the working memory that the chunk has not reserved.
void chunk_trim(const struct chunk *chunk, struct tools *tools);
// False if the unit has failed, or the order is stopped.
bool chunk_prepare(struct chunk *chunk, const struct run_context *context, int32_t unit, struct run *run);
void chunk_compute(struct chunk *chunk, const struct run_context *context, struct run *run);
// `counter` is the engine's count of samples in the chunk's tally.
void chunk_finish(struct chunk *chunk, const struct run_context *context, struct run *run, int64_t *counter);

// flights.c: a chunk on its way through a device.
void flight_start(struct worker *worker, struct chunk *chunk);
// Takes the first of `landed` a step further.
void flight_continue(struct worker *worker);
// A device's callbacks, which take the lock themselves.
void flights_finished(void *device, struct vulkan_task *tasks);
void flights_changed(void *device);
