// Gathers workers' tasks into batches, and keeps the device alive.
//
// Batches are opened, submitted and finished in one order. The submitter thread closes and submits them.
// The watcher thread waits for them, hands their tasks back, and re-creates a lost device.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "proto/clock.h"
#include "proto/error.h"
#include "server/base/log.h"
#include "server/vulkan/batch.h"

enum {
    // Behind a busy device a batch goes at this size, so that its upload overlaps the compute before it.
    // That is a third of a millisecond on PCIe 4, against tens of microseconds to submit.
    WORTHWHILE_BYTES = 8 << 20,
    FIRST_RETRY_MS = 100,
    LAST_RETRY_MS = 60000,
    CLOSE_PATIENCE_SECONDS = 5,
};

struct vulkan_engine {
    struct vulkan_options options;
    struct fault fault;
    struct device device; // only the watcher touches it while the device is down and no batch is taken
    size_t slot_bytes;
    pthread_t submitter, watcher;
    int64_t retry_ms, up_since_ns; // the watcher's
    atomic_bool up, destroying;

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t submitter_wake, watcher_wake;
    struct batch batches[BATCHES];
    struct batch *sequence[BATCHES]; // indexed by these three counts
    uint64_t opened, submitted, finished;
    struct batch *open; // the newest, while it still takes tasks
    bool refused, stopping;
    struct vulkan_status status;

    struct entry entries[BATCHES][MAX_ENTRIES];
};

static void empty_batch(struct vulkan_engine *engine, int index) {
    engine->batches[index] = (struct batch){.slot = &engine->device.slots[index],
                                            .capacity = engine->slot_bytes,
                                            .entries = engine->entries[index]};
}

static int free_batches(const struct vulkan_engine *engine) {
    int count = 0;
    for (int i = 0; i < BATCHES; i++)
        count += !engine->batches[i].taken;
    return count;
}

static bool open_batch(struct vulkan_engine *engine) {
    for (int i = 0; i < BATCHES; i++) {
        if (!engine->batches[i].taken) {
            empty_batch(engine, i);
            engine->batches[i].taken = true;
            engine->open = engine->sequence[engine->opened++ % BATCHES] = &engine->batches[i];
            return true;
        }
    }
    return false;
}

// Unlocks, and tells a caller whose tasks were left that it is worth trying again.
static void unlock_and_announce(struct vulkan_engine *engine) {
    bool refused = engine->refused;
    engine->refused = false;
    pthread_mutex_unlock(&engine->lock);
    if (refused && engine->options.changed)
        engine->options.changed(engine->options.context);
}

static void mark_lost(struct vulkan_engine *engine, const struct augd_error *error) {
    if (!engine->up)
        return;
    engine->up = false;
    engine->open = NULL;
    engine->status.last_failure = *error;
    engine->status.counts.losses++;
    pthread_cond_signal(&engine->submitter_wake);
    log_line("%s: %s; the CPU does its work until it is back", engine->status.device.name, error->message);
}

// Workers.

bool vulkan_fits(const struct vulkan_engine *engine, struct vulkan_task *task) {
    return measure_plan(task->job.plan, &task->size) && size_fits(&task->size, engine->slot_bytes);
}

bool vulkan_is_up(const struct vulkan_engine *engine) {
    return engine->up;
}

// Reserves room for the first tasks in one batch, and returns for how many.
static size_t reserve(struct vulkan_engine *engine, struct vulkan_task *const *tasks, size_t count) {
    while (engine->up && (engine->open || open_batch(engine))) {
        struct batch *batch = engine->open;
        size_t taken = 0;
        for (; taken < count && batch_reserve(batch, tasks[taken]); taken++) {
            tasks[taken]->next = NULL;
            *(batch->last ? &batch->last->next : &batch->first) = tasks[taken];
            batch->last = tasks[taken];
        }
        if (taken > 0) {
            batch->counts.jobs += taken;
            batch->copying++;
            return taken;
        }
        engine->open = NULL;
        pthread_cond_signal(&engine->submitter_wake);
    }
    engine->refused = true;
    return 0;
}

size_t vulkan_stage(struct vulkan_engine *engine, struct vulkan_task *const *tasks, size_t count) {
    size_t staged = 0, taken;
    pthread_mutex_lock(&engine->lock);
    while (staged < count && (taken = reserve(engine, tasks + staged, count - staged)) > 0) {
        struct batch *batch = tasks[staged]->batch;
        pthread_mutex_unlock(&engine->lock);
        while (taken-- > 0)
            pack_task(tasks[staged++]);
        pthread_mutex_lock(&engine->lock);
        batch->copying--;
        pthread_cond_signal(&engine->submitter_wake);
    }
    pthread_mutex_unlock(&engine->lock);
    return staged;
}

bool vulkan_collect(struct vulkan_engine *engine, struct vulkan_task *task) {
    struct batch *batch = task->batch;
    if (!batch->failed)
        unpack_task(task);
    // A loss leaves even a finished batch's memory undefined.
    bool done = !batch->failed && engine->up;
    if (atomic_fetch_sub(&batch->uncollected, 1) == 1) {
        pthread_mutex_lock(&engine->lock);
        batch->taken = false;
        pthread_cond_signal(engine->up ? &engine->submitter_wake : &engine->watcher_wake);
        unlock_and_announce(engine);
    }
    return done;
}

// The submitter.

// Closing the last free batch early would only turn workers away.
static bool worth_closing(const struct vulkan_engine *engine, const struct batch *batch) {
    return engine->submitted == engine->finished ||
           (batch->used.upload + batch->used.readback >= WORTHWHILE_BYTES && free_batches(engine) > 0);
}

static struct batch *next_to_submit(struct vulkan_engine *engine) {
    if (engine->submitted == engine->opened)
        return NULL;
    struct batch *batch = engine->sequence[engine->submitted % BATCHES];
    if (batch == engine->open && worth_closing(engine, batch))
        engine->open = NULL;
    return batch != engine->open && batch->copying == 0 ? batch : NULL;
}

typedef bool device_call(struct device *device, struct batch *batch, struct augd_error *error);

// Makes a call on the batch without the lock, unless the device is already lost.
static void call_device(struct vulkan_engine *engine, device_call *call, struct batch *batch) {
    batch->failed = !engine->up;
    if (batch->failed)
        return;
    struct augd_error error;
    pthread_mutex_unlock(&engine->lock);
    batch->failed = !call(&engine->device, batch, &error);
    pthread_mutex_lock(&engine->lock);
    if (batch->failed)
        mark_lost(engine, &error);
}

static void *run_submitter(void *argument) {
    struct vulkan_engine *engine = argument;
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        struct batch *batch = next_to_submit(engine);
        if (!batch) {
            pthread_cond_wait(&engine->submitter_wake, &engine->lock);
            continue;
        }
        call_device(engine, batch_submit, batch);
        engine->submitted++;
        pthread_cond_signal(&engine->watcher_wake);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

// The watcher.

static void add_counts(struct vulkan_counts *sum, const struct vulkan_counts *more) {
    sum->batches += more->batches;
    sum->submissions += more->submissions;
    sum->jobs += more->jobs;
    sum->dispatches += more->dispatches;
    sum->barriers += more->barriers;
    sum->bytes_uploaded += more->bytes_uploaded;
    sum->bytes_read_back += more->bytes_read_back;
    sum->upload_ns += more->upload_ns;
    sum->compute_ns += more->compute_ns;
    sum->readback_ns += more->readback_ns;
}

static void finish_batch(struct vulkan_engine *engine) {
    struct batch *batch = engine->sequence[engine->finished % BATCHES];
    call_device(engine, batch_wait, batch);
    if (!batch->failed)
        add_counts(&engine->status.counts, &batch->counts);
    batch->uncollected = batch->counts.jobs;
    engine->finished++;
    pthread_cond_signal(&engine->submitter_wake);
    if (batch->failed)
        unlock_and_announce(engine);
    else
        pthread_mutex_unlock(&engine->lock);
    engine->options.finished(engine->options.context, batch->first);
    pthread_mutex_lock(&engine->lock);
}

static bool start_device(struct vulkan_engine *engine, struct augd_error *error) {
    struct device *device = &engine->device;
    bool started =
        device_create(device, engine->options.device, engine->options.memory, &engine->fault, error);
    struct batch batch = {
        .slot = device->slots, .capacity = device->slot_bytes, .entries = engine->entries[0]};
    engine->up_since_ns = clock_ns();
    return started && self_test(device, &batch, &engine->options, error);
}

static void stop_device(struct vulkan_engine *engine) {
    engine->destroying = true;
    device_destroy(&engine->device);
    engine->destroying = false;
}

// False if the engine is being closed. A device that soon fails again is left alone for longer each time.
static bool back_off(struct vulkan_engine *engine) {
    int64_t now = clock_ns();
    bool lasted = now - engine->up_since_ns > 2 * LAST_RETRY_MS * INT64_C(1000000);
    engine->retry_ms = lasted || engine->retry_ms == 0 ? FIRST_RETRY_MS : 2 * engine->retry_ms;
    engine->retry_ms = engine->retry_ms < LAST_RETRY_MS ? engine->retry_ms : LAST_RETRY_MS;
    int64_t end = now + engine->retry_ms * 1000000;
    struct timespec deadline = {end / 1000000000, end % 1000000000};
    while (!engine->stopping &&
           pthread_cond_timedwait(&engine->watcher_wake, &engine->lock, &deadline) == 0) {
    }
    return !engine->stopping;
}

// The old device goes first, so that --gpu-memory is never held twice.
static void recover(struct vulkan_engine *engine) {
    pthread_mutex_unlock(&engine->lock);
    stop_device(engine);
    pthread_mutex_lock(&engine->lock);
    if (!back_off(engine))
        return;
    struct augd_error error;
    pthread_mutex_unlock(&engine->lock);
    bool started = start_device(engine, &error);
    log_line("%s: %s", engine->status.device.name, started ? "the device is back" : error.message);
    pthread_mutex_lock(&engine->lock);
    if (!started)
        engine->status.last_failure = error;
    engine->up = started;
    unlock_and_announce(engine);
    pthread_mutex_lock(&engine->lock);
}

static void *run_watcher(void *argument) {
    struct vulkan_engine *engine = argument;
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        if (engine->finished < engine->submitted)
            finish_batch(engine);
        else if (!engine->up && free_batches(engine) == BATCHES)
            recover(engine);
        else
            pthread_cond_wait(&engine->watcher_wake, &engine->lock);
    }
    pthread_mutex_unlock(&engine->lock);
    stop_device(engine);
    return NULL;
}

// Opening and closing.

static void free_engine(struct vulkan_engine *engine) {
    pthread_cond_destroy(&engine->watcher_wake);
    pthread_cond_destroy(&engine->submitter_wake);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

static void stop_submitter(struct vulkan_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine->stopping = true;
    engine->refused = false;
    pthread_cond_signal(&engine->submitter_wake);
    pthread_cond_signal(&engine->watcher_wake);
    pthread_mutex_unlock(&engine->lock);
    pthread_join(engine->submitter, NULL);
}

static bool start_threads(struct vulkan_engine *engine, struct augd_error *error) {
    if (pthread_create(&engine->submitter, NULL, run_submitter, engine) == 0) {
        if (pthread_create(&engine->watcher, NULL, run_watcher, engine) == 0)
            return true;
        stop_submitter(engine);
    }
    return fail(error, AUGD_NO_MEMORY, "cannot start the Vulkan engine's threads");
}

struct vulkan_engine *vulkan_open(const struct vulkan_options *options, struct augd_error *error) {
    struct vulkan_engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        fail(error, AUGD_NO_MEMORY, "out of memory");
        return NULL;
    }
    engine->status.device = *options->device;
    engine->options = *options;
    engine->options.device = &engine->status.device;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&engine->watcher_wake, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_cond_init(&engine->submitter_wake, NULL);
    pthread_mutex_init(&engine->lock, NULL);

    if (fault_parse(&engine->fault, options->fault, error) && start_device(engine, error)) {
        device_describe(&engine->device, engine->status.description, sizeof engine->status.description - 1);
        engine->slot_bytes = engine->device.slot_bytes;
        engine->fault.opened = true;
        engine->up = true;
        if (start_threads(engine, error))
            return engine;
    }
    device_destroy(&engine->device);
    free_engine(engine);
    return NULL;
}

void vulkan_close(struct vulkan_engine *engine) {
    if (!engine)
        return;
    stop_submitter(engine);
    struct timespec deadline;
    do {
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += CLOSE_PATIENCE_SECONDS;
        if (pthread_timedjoin_np(engine->watcher, NULL, &deadline) != ETIMEDOUT) {
            free_engine(engine);
            return;
        }
    } while (!engine->destroying);
    // A hung driver must not keep the daemon from ending. The watcher calls back no more.
    pthread_detach(engine->watcher);
}

void vulkan_get_status(struct vulkan_engine *engine, struct vulkan_status *status) {
    pthread_mutex_lock(&engine->lock);
    *status = engine->status;
    status->up = engine->up;
    pthread_mutex_unlock(&engine->lock);
}
