// The public functions: locking, waiting and forks, around a courier.
#include "client/augd.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/courier.h"
#include "proto/clock.h"
#include "proto/error.h"
#include "proto/names.h"

// A region this large goes back at once, in case no further call comes to take the message along.
enum { PROMPT_RELEASE_BYTES = 1 << 20 };

struct augd_client {
    LIST_ENTRY(augd_client) all;
    pthread_mutex_t lock;
    struct courier courier;
    size_t results; // it lives until these are freed too
    bool closed;
    // One waiting thread sleeps on the courier and reads for all; the rest sleep until `steps` changes.
    bool has_reader;
    int sleepers;
    uint32_t steps;
};

struct augd_result {
    struct job job; // first, so that the courier can free it
    augd_client *client;
    uint64_t seeds[];
};

static LIST_HEAD(, augd_client) clients;
static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void) {
    pthread_mutex_lock(&clients_lock);
    for (augd_client *client = LIST_FIRST(&clients); client; client = LIST_NEXT(client, all)) {
        pthread_mutex_lock(&client->lock);
        blocks_mark_inherited(&client->courier.blocks);
    }
}

static void unlock_all(void) {
    for (augd_client *client = LIST_FIRST(&clients); client; client = LIST_NEXT(client, all))
        pthread_mutex_unlock(&client->lock);
    pthread_mutex_unlock(&clients_lock);
}

// At once, not at first use: a child that held the socket open would hide its parent's death from the server.
static void in_child(void) {
    for (augd_client *client = LIST_FIRST(&clients); client; client = LIST_NEXT(client, all)) {
        if (!client->closed)
            courier_leave_parent(&client->courier);
        client->has_reader = false;
        client->sleepers = 0;
    }
    unlock_all();
}

static void watch_forks(void) {
    pthread_atfork(before_fork, unlock_all, in_child);
}

static void unlock_or_destroy(augd_client *client) {
    bool unused = client->closed && !client->results;
    if (client->closed)
        blocks_clear(&client->courier.blocks);
    pthread_mutex_unlock(&client->lock);
    if (!unused)
        return;
    pthread_mutex_lock(&clients_lock);
    LIST_REMOVE(client, all);
    pthread_mutex_unlock(&clients_lock);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

// Sleeps without the lock until something may have changed. Returns false if a signal handler ran.
static bool sleep_and_step(augd_client *client, const struct timespec *timeout) {
    bool reader = !client->has_reader;
    uint32_t steps = client->steps;
    struct pollfd events = {.fd = client->courier.events, .events = POLLIN};
    client->has_reader = true;
    client->sleepers += !reader;
    pthread_mutex_unlock(&client->lock);
    // Unlike a condition variable, a futex with a timeout always reports signals.
    long status = reader ? ppoll(&events, 1, timeout, NULL)
                         : syscall(SYS_futex, &client->steps, FUTEX_WAIT_PRIVATE, steps,
                                   timeout ? timeout : &(struct timespec){.tv_sec = INT_MAX});
    bool interrupted = status < 0 && errno == EINTR;
    pthread_mutex_lock(&client->lock);
    client->sleepers -= !reader;
    if (reader) {
        if (status > 0)
            courier_step(&client->courier);
        client->has_reader = false;
        client->steps++;
        if (client->sleepers)
            syscall(SYS_futex, &client->steps, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
    return !interrupted;
}

enum goal { UNTIL_SENT, UNTIL_SAMPLE, UNTIL_ENDED };

static bool reached(const augd_client *client, const struct job *job, enum goal goal) {
    return job->state == JOB_ENDED || (goal == UNTIL_SENT && courier_has_sent(&client->courier, job)) ||
           (goal == UNTIL_SAMPLE && job->outputs.taken < job->outputs.arrived);
}

// With the lock held. Returns false if a signal handler ran.
static bool await(augd_client *client, const struct job *job, enum goal goal, int timeout_ms) {
    int64_t end_ns = clock_ns() + (int64_t)timeout_ms * 1000000;
    for (bool first = true; !reached(client, job, goal); first = false) {
        int64_t left_ns = timeout_ms > 0 ? end_ns - clock_ns() : 0;
        if (timeout_ms >= 0 && left_ns <= 0 && !first)
            break;
        struct timespec left = {0};
        if (left_ns > 0)
            left = (struct timespec){left_ns / 1000000000, left_ns % 1000000000};
        if (!sleep_and_step(client, timeout_ms < 0 ? NULL : &left))
            return reached(client, job, goal);
    }
    return true;
}

static enum augd_progress advance(augd_result *result, int timeout_ms, const struct augd_outcome **outcome,
                                  struct augd_error *error) {
    augd_client *client = result->client;
    struct job *job = &result->job;
    enum augd_progress progress = AUGD_FAILED;
    pthread_mutex_lock(&client->lock);
    if (!await(client, job, outcome ? UNTIL_SAMPLE : UNTIL_ENDED, timeout_ms)) {
        fail(error, AUGD_INTERRUPTED, "interrupted by a signal");
    } else if (outcome && job->outputs.taken < job->outputs.arrived) {
        *outcome = job->outputs.arrivals[job->outputs.taken++];
        progress = AUGD_SAMPLE_READY;
    } else if (job->error.status) {
        *error = job->error;
    } else {
        progress = job->state == JOB_ENDED ? AUGD_FINISHED : AUGD_PENDING;
    }
    pthread_mutex_unlock(&client->lock);
    return progress;
}

enum augd_progress augd_wait(augd_result *result, int timeout_ms, struct augd_error *error) {
    return advance(result, timeout_ms, NULL, error);
}

enum augd_progress augd_next(augd_result *result, int timeout_ms, const struct augd_outcome **outcome,
                             struct augd_error *error) {
    return advance(result, timeout_ms, outcome, error);
}

static augd_result *create_result(augd_client *client, struct call call, size_t count,
                                  struct augd_error *error) {
    augd_result *result = calloc(1, sizeof *result + count * sizeof *result->seeds);
    if (!result || !outputs_create(&result->job.outputs, count)) {
        free(result);
        fail(error, AUGD_NO_MEMORY, "out of memory for a request");
        return NULL;
    }
    result->client = client;
    result->job.call = call;
    result->job.state = JOB_ENDED;
    pthread_mutex_lock(&client->lock);
    client->results++;
    pthread_mutex_unlock(&client->lock);
    return result;
}

void augd_free(augd_result *result) {
    if (!result)
        return;
    augd_client *client = result->client;
    pthread_mutex_lock(&client->lock);
    const struct block *memory = result->job.outputs.memory;
    bool prompt = memory && memory->region && memory->size >= PROMPT_RELEASE_BYTES;
    courier_drop(&client->courier, &result->job);
    if (prompt)
        courier_flush(&client->courier);
    client->results--;
    unlock_or_destroy(client);
}

// Frees the result unless `good`.
static augd_result *keep_if(bool good, augd_result *result) {
    if (good)
        return result;
    augd_free(result);
    return NULL;
}

// A signal may end the wait for a request to be written: its rest then goes out with the next call.
static augd_result *start(augd_result *result, bool until_sent, struct augd_error *error) {
    if (!result)
        return NULL;
    augd_client *client = result->client;
    struct courier *courier = &client->courier;
    pthread_mutex_lock(&client->lock);
    bool started = courier_prepare(courier, error);
    if (started)
        courier_start(courier, &result->job);
    if (started && until_sent)
        await(client, &result->job, UNTIL_SENT, -1);
    pthread_mutex_unlock(&client->lock);
    return keep_if(started, result);
}

static augd_result *run(augd_result *result, struct augd_error *error) {
    result = start(result, false, error);
    return keep_if(result && augd_wait(result, -1, error) == AUGD_FINISHED, result);
}

static bool choose_seeds(augd_result *result, const struct augd_request *request, struct augd_error *error) {
    size_t size = request->count * sizeof *result->seeds;
    if (request->seeds)
        memcpy(result->seeds, request->seeds, size);
    for (size_t done = 0; !request->seeds && done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((uint8_t *)result->seeds + done, size - done, 0));
        if (got < 0)
            return fail(error, AUGD_UNAVAILABLE, "cannot draw seeds: %s", strerror(errno));
        done += (size_t)got;
    }
    return true;
}

static bool reserve_inputs(augd_client *client, struct inputs *inputs, struct augd_error *error) {
    pthread_mutex_lock(&client->lock);
    // No one waits for cancelled requests, whose memory this one may be able to use.
    if (client->courier.abandoned_count && !client->has_reader)
        courier_step(&client->courier);
    bool reserved = inputs_reserve(inputs, &client->courier.blocks, error);
    pthread_mutex_unlock(&client->lock);
    return reserved;
}

static augd_result *copy_request(augd_client *client, enum call_kind kind, const struct augd_request *request,
                                 struct augd_error *error) {
    if (request->count > LIMIT_SAMPLES) {
        fail(error, AUGD_OVER_LIMIT, "%zu samples are over the limit of %d in one request", request->count,
             LIMIT_SAMPLES);
        return NULL;
    }
    augd_result *result = create_result(client, (struct call){.kind = kind}, request->count, error);
    if (!result)
        return NULL;
    struct job *job = &result->job;
    if (request->deadline_ms > 0)
        job->deadline_ns = clock_ns() + (int64_t)request->deadline_ms * 1000000;
    bool copied = choose_seeds(result, request, error) &&
                  inputs_describe(&job->inputs, request, result->seeds, error) &&
                  reserve_inputs(client, &job->inputs, error) && inputs_fill(&job->inputs, error);
    job->call.request.asked = job->inputs.request;
    return keep_if(copied, result);
}

augd_result *augd_submit(augd_client *client, const struct augd_request *request, struct augd_error *error) {
    return start(copy_request(client, CALL_AUGMENT, request, error), true, error);
}

augd_result *augd_augment(augd_client *client, const struct augd_request *request, struct augd_error *error) {
    return run(copy_request(client, CALL_AUGMENT, request, error), error);
}

size_t augd_count(const augd_result *result) {
    return result->job.outputs.count;
}

const uint64_t *augd_seeds(const augd_result *result) {
    return result->seeds;
}

const struct augd_outcome *augd_outcomes(const augd_result *result) {
    return result->job.outputs.outcomes;
}

const struct augd_outcome *augd_outcome(const augd_result *result, size_t index) {
    return index < augd_count(result) ? &augd_outcomes(result)[index] : NULL;
}

size_t augd_batch(augd_result *result, int32_t view, bool masks, struct augd_tensor *first) {
    return outputs_batch(&result->job.outputs, view, masks, first);
}

static augd_result *ask(augd_client *client, struct call call, struct augd_error *error) {
    return run(create_result(client, call, 0, error), error);
}

static char *take_json(augd_result *result, struct augd_error *error) {
    char *json = result ? strdup(result->job.reply.json) : NULL;
    if (result && !json)
        fail(error, AUGD_NO_MEMORY, "out of memory for a reply");
    augd_free(result);
    return json;
}

char *augd_explain(augd_client *client, const struct augd_request *request, struct augd_error *error) {
    augd_result *result = run(copy_request(client, CALL_EXPLAIN, request, error), error);
    const struct augd_error *refusals = result ? result->job.inputs.refusals : NULL;
    for (size_t i = 0; refusals && i < request->count; i++) {
        if (refusals[i].status) {
            *error = refusals[i];
            augd_free(result);
            return NULL;
        }
    }
    return take_json(result, error);
}

char *augd_stats(augd_client *client, struct augd_error *error) {
    return take_json(ask(client, (struct call){.kind = CALL_STATS}, error), error);
}

char *augd_ops(augd_client *client, struct augd_error *error) {
    return take_json(ask(client, (struct call){.kind = CALL_OPS}, error), error);
}

char *augd_presets(augd_client *client, struct augd_error *error) {
    return take_json(ask(client, (struct call){.kind = CALL_PRESETS}, error), error);
}

bool augd_peak_angles(augd_client *client, const float *histograms, size_t rows, size_t bins, float *angles,
                      struct augd_error *error) {
    if (bins && rows > LIMIT_FRAME_BYTES / sizeof(float) / bins)
        return fail(error, AUGD_OVER_LIMIT, "the histograms are over the frame size limit of %d bytes",
                    LIMIT_FRAME_BYTES);
    augd_result *result =
        ask(client, (struct call){CALL_PEAK_ANGLES, .histograms = {histograms, rows, bins}}, error);
    bool answered = result && (result->job.reply.angles.count == rows ||
                               fail(error, AUGD_BAD_REQUEST, "the server sent the wrong number of angles"));
    if (answered && rows)
        memcpy(angles, result->job.reply.angles.values, rows * sizeof *angles);
    augd_free(result);
    return answered;
}

void *augd_alloc(augd_client *client, size_t size, struct augd_error *error) {
    augd_result *result = create_result(client, (struct call){.kind = CALL_REGION}, 0, error);
    if (!result)
        return NULL;
    pthread_mutex_lock(&client->lock);
    struct block *block = result->job.inputs.block =
        blocks_obtain(&client->courier.blocks, BLOCK_ALLOCATION, size);
    if (block)
        block->users++;
    else
        fail(error, AUGD_NO_MEMORY, "out of memory for %zu bytes", size);
    pthread_mutex_unlock(&client->lock);
    result = run(keep_if(block, result), error);
    if (block && !result)
        augd_dealloc(client, block->bytes);
    augd_free(result);
    return block && result ? block->bytes : NULL;
}

void augd_dealloc(augd_client *client, void *memory) {
    pthread_mutex_lock(&client->lock);
    blocks_release(&client->courier.blocks, blocks_find_allocation(&client->courier.blocks, memory, 1));
    courier_flush(&client->courier);
    pthread_mutex_unlock(&client->lock);
}

augd_client *augd_connect(const struct augd_options *options, struct augd_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    augd_client *client = calloc(1, sizeof *client);
    if (!client) {
        fail(error, AUGD_NO_MEMORY, "out of memory for a client");
        return NULL;
    }
    pthread_mutex_init(&client->lock, NULL);
    bool opened = courier_open(&client->courier, options ? options : &(struct augd_options){0}, error);
    pthread_mutex_lock(&clients_lock);
    LIST_INSERT_HEAD(&clients, client, all);
    pthread_mutex_unlock(&clients_lock);
    augd_result *greeting = opened ? ask(client, (struct call){.kind = CALL_HELLO}, error) : NULL;
    if (!greeting) {
        augd_close(client);
        return NULL;
    }
    augd_free(greeting);
    return client;
}

void augd_close(augd_client *client) {
    if (!client)
        return;
    pthread_mutex_lock(&client->lock);
    courier_close(&client->courier);
    client->closed = true;
    unlock_or_destroy(client);
}

const char *augd_address(const augd_client *client) {
    return client->courier.address_text;
}

int augd_descriptor(augd_client *client) {
    struct augd_error ignored;
    pthread_mutex_lock(&client->lock);
    courier_prepare(&client->courier, &ignored);
    int events = client->courier.events;
    pthread_mutex_unlock(&client->lock);
    return events;
}

const char *augd_status_name(enum augd_status status) {
    return (unsigned)status < (unsigned)STATUS_NAMES.count ? STATUS_NAMES.text[status] : "unknown";
}

const char *augd_version(void) {
    return AUGD_VERSION;
}
