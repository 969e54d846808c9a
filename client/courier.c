#include "client/courier.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/augd.h"
#include "proto/clock.h"
#include "proto/error.h"

#define MS ((int64_t)1000000)

enum {
    DEFAULT_PATIENCE_MS = 60000,
    GREETING_MS = 30000, // a daemon that its socket has just started first tests its GPUs
    FIRST_RETRY_MS = 2,
    RETRY_DOUBLINGS = 7,
    MOST_SENDS = 16,             // so that a request that brings down every server it reaches is given up
    SMALL_INPUT_BYTES = 8 << 10, // cheaper through the socket than in a region
};

// Jobs.

static void free_job(struct courier *courier, struct job *job) {
    inputs_release(&job->inputs, &courier->blocks);
    outputs_free(&job->outputs, &courier->blocks);
    reply_free(&job->reply);
    free(job->inputs.refusals);
    free(job);
}

static void end_job(struct courier *courier, struct job *job, const struct augd_error *error) {
    struct job **link = &courier->jobs;
    while (*link != job)
        link = &(*link)->next;
    if (!(*link = job->next))
        courier->jobs_end = link;
    job->state = JOB_ENDED;
    if (error)
        job->error = *error;
    inputs_release(&job->inputs, &courier->blocks);
    outputs_finish(&job->outputs, &courier->blocks);
    if (job->abandoned) {
        courier->abandoned_count--;
        free_job(courier, job);
    }
}

static void end_all_jobs(struct courier *courier, const struct augd_error *error) {
    while (courier->jobs)
        end_job(courier, courier->jobs, error);
}

// Writing.

static enum augd_status queue(struct courier *courier, const struct call *call) {
    struct region_map regions = blocks_region_map(&courier->blocks);
    return outgoing_add(&courier->outgoing, call, &regions, courier->frame_bytes);
}

static void queue_releases(struct courier *courier) {
    struct region_ids *reuse = &courier->blocks.reuse, *drop = &courier->blocks.drop;
    struct call call = {CALL_RELEASE, .release = {{reuse->ids, reuse->count}, {drop->ids, drop->count}}};
    if ((reuse->count || drop->count) && queue(courier, &call) == AUGD_OK)
        reuse->count = drop->count = 0;
}

static void queue_job(struct courier *courier, struct job *job, const struct call *call,
                      enum job_state state) {
    queue_releases(courier);
    enum augd_status status = queue(courier, call);
    job->state = state;
    job->frame_end = courier->outgoing.queued;
    if (!status)
        return;
    struct augd_error error;
    if (status == AUGD_OVER_LIMIT)
        fail(&error, status,
             "the request is over the server's frame size limit of %zu bytes, which its --memory sets: send "
             "fewer images at a time",
             courier->frame_bytes);
    else
        fail(&error, status, "out of memory for a request");
    end_job(courier, job, &error);
}

static void send_call(struct courier *courier, struct job *job) {
    if (job->call.kind == CALL_HELLO || job->call.kind == CALL_REGION || job->abandoned) {
        end_job(courier, job, NULL);
        return;
    }
    if (job->deadline_ns) {
        int64_t left_ms = (job->deadline_ns - clock_ns() + MS - 1) / MS;
        job->call.request.asked.deadline_ms = left_ms > 1 ? (int32_t)left_ms : 1;
    }
    queue_job(courier, job, &job->call, JOB_SENT);
}

// A block that is not yet a region first becomes one, and is then reused as such.
static void send_job(struct courier *courier, struct job *job) {
    const struct block *block = job->inputs.block;
    bool worth_sharing = job->call.kind == CALL_REGION || job->inputs.used > SMALL_INPUT_BYTES;
    job->sends++;
    if (worth_sharing && !block->region && courier->quota.regions && block->size <= courier->quota.bytes)
        queue_job(courier, job, &(struct call){CALL_REGION, job->call.id, .region_size = block->size},
                  JOB_SHARING);
    else
        send_call(courier, job);
}

static void watch(struct courier *courier, int change) {
    courier->watching_room = courier->link.blocked;
    struct epoll_event event = {.events = EPOLLIN | (courier->watching_room ? EPOLLOUT : 0)};
    epoll_ctl(courier->events, change, courier->link.socket, &event);
}

// After a failed write the socket is readable, and courier_step() first reads the server's last words.
void courier_flush(struct courier *courier) {
    if (courier->link.socket < 0)
        return;
    queue_releases(courier);
    if (!courier->write_error.status)
        outgoing_write(&courier->outgoing, &courier->link, &courier->write_error);
    if (courier->watching_room != courier->link.blocked)
        watch(courier, EPOLL_CTL_MOD);
}

// Connecting.

// Also wakes for the first deadline, which no server is there to enforce.
static void wake_at(struct courier *courier, int64_t when_ns) {
    courier->wake_ns = when_ns;
    for (const struct job *job = courier->jobs; job && when_ns; job = job->next)
        if (job->deadline_ns && job->deadline_ns < when_ns)
            when_ns = job->deadline_ns;
    struct itimerspec when = {.it_value = {when_ns / (1000 * MS), when_ns % (1000 * MS)}};
    timerfd_settime(courier->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void disconnect(struct courier *courier) {
    link_close(&courier->link);
    blocks_forget_regions(&courier->blocks);
    outgoing_reset(&courier->outgoing);
    courier->greeted = false;
    courier->write_error.status = AUGD_OK;
    courier->incoming.used = 0;
}

static void prepare_resends(struct courier *courier, const struct augd_error *error) {
    for (struct job *job = courier->jobs, *next; job; job = next) {
        next = job->next;
        job->state = JOB_WAITING;
        if (job->abandoned || job->sends >= MOST_SENDS || !outputs_restart(&job->outputs, &courier->blocks))
            end_job(courier, job, error);
    }
}

// Only a server that is unavailable is worth waiting for: any other cause would come again.
static void lose(struct courier *courier, const struct augd_error *cause) {
    bool was_up = courier->greeted;
    struct augd_error error;
    fail(&error, cause->status, "%s augd at %s: %s", was_up ? "lost" : "cannot reach", courier->address_text,
         cause->message);
    // A process started meanwhile may hold the socket open, and so keep it in the set.
    epoll_ctl(courier->events, EPOLL_CTL_DEL, courier->link.socket, NULL);
    disconnect(courier);

    int64_t now = clock_ns();
    if (!courier->give_up_ns)
        courier->give_up_ns = now + (courier->was_greeted ? courier->patience_ns : 0);
    bool other_address = !was_up && courier->attempt < courier->choices;
    if (cause->status == AUGD_UNAVAILABLE && (now < courier->give_up_ns || other_address))
        prepare_resends(courier, &error);
    else
        end_all_jobs(courier, &error);
    int doublings = courier->attempt < RETRY_DOUBLINGS ? (int)courier->attempt : RETRY_DOUBLINGS;
    wake_at(courier,
            courier->jobs ? now + (was_up || other_address ? 0 : FIRST_RETRY_MS * MS << doublings) : 0);
}

static void connect_again(struct courier *courier) {
    struct augd_error error;
    struct call hello = {CALL_HELLO, .hello = {PROTOCOL_VERSION, courier->wants_shared}};
    if (!link_open(&courier->link, &courier->address, courier->tls, courier->attempt++, &courier->choices,
                   &error)) {
        lose(courier, &error);
        return;
    }
    watch(courier, EPOLL_CTL_ADD);
    wake_at(courier, clock_ns() + GREETING_MS * MS);
    queue(courier, &hello);
}

static void check_times(struct courier *courier) {
    int64_t now = clock_ns();
    struct augd_error error;
    for (struct job *job = courier->jobs, *next; job; job = next) {
        next = job->next;
        if (job->deadline_ns && now >= job->deadline_ns) {
            fail(&error, AUGD_TIMED_OUT, "the deadline passed while augd at %s was unavailable",
                 courier->address_text);
            end_job(courier, job, &error);
        }
    }
    if (!courier->wake_ns || now < courier->wake_ns) {
        wake_at(courier, courier->wake_ns);
    } else if (courier->link.socket >= 0) {
        fail(&error, AUGD_UNAVAILABLE, "no answer in %d seconds", GREETING_MS / 1000);
        lose(courier, &error);
    } else if (courier->jobs) {
        connect_again(courier);
    } else {
        wake_at(courier, 0);
    }
}

// Reading. A failure here ends the connection.

static bool on_hello(struct courier *courier, const struct reply *reply, struct augd_error *error) {
    if (courier->tls && !tls_used_key(courier->link.tls))
        return fail(error, AUGD_DENIED, "the server does not have the key");
    if (reply->hello.version != PROTOCOL_VERSION)
        return fail(error, AUGD_BAD_REQUEST, "it speaks protocol %u, not %d", reply->hello.version,
                    PROTOCOL_VERSION);
    courier->quota =
        (struct quota){courier->wants_shared ? reply->hello.regions : 0, reply->hello.region_bytes};
    courier->frame_bytes = reply->hello.frame_bytes;
    courier->greeted = courier->was_greeted = true;
    courier->attempt = 0;
    courier->give_up_ns = 0;
    wake_at(courier, 0);
    for (struct job *job = courier->jobs, *next; job; job = next) {
        next = job->next;
        send_job(courier, job);
    }
    return true;
}

static bool on_region(struct courier *courier, struct job *job, const struct reply *reply,
                      struct augd_error *error) {
    int file = link_take_descriptor(&courier->link);
    uint32_t id = reply->region.id;
    bool mapped = file >= 0 && id &&
                  (job ? blocks_share(&courier->blocks, job->inputs.block, job->inputs.used, id, file)
                       : blocks_add_region(&courier->blocks, id, reply->region.size, file));
    if (file >= 0)
        close(file);
    if (mapped)
        return true;
    // Out of descriptors or mappings, most likely. The socket alone still works.
    courier->wants_shared = false;
    return fail(error, AUGD_UNAVAILABLE, "cannot map its shared memory");
}

static bool on_answer(struct courier *courier, struct job *job, struct reply *reply,
                      struct augd_error *error) {
    enum call_kind kind = job->call.kind;
    enum reply_kind expected = job->state == JOB_SHARING  ? REPLY_REGION
                               : kind == CALL_AUGMENT     ? REPLY_RESULTS
                               : kind == CALL_PEAK_ANGLES ? REPLY_ANGLES
                                                          : REPLY_JSON;
    if (reply->kind != expected && reply->kind != REPLY_ERROR)
        return fail(error, AUGD_BAD_REQUEST, "it sent the wrong kind of reply");
    if (job->state == JOB_SHARING) {
        if (reply->kind == REPLY_REGION && !on_region(courier, job, reply, error))
            return false;
        send_call(courier, job);
    } else if (reply->kind == REPLY_ERROR && reply->error.status == AUGD_UNAVAILABLE) {
        // The server is shutting down, and its successor gets the call.
        *error = reply->error;
        return false;
    } else if (reply->kind == REPLY_ERROR) {
        end_job(courier, job, &reply->error);
    } else if (reply->kind == REPLY_RESULTS) {
        if (!outputs_add(&job->outputs, reply, job->inputs.refusals, &courier->blocks, courier->quota, error))
            return false;
        if (reply->results.done)
            end_job(courier, job, NULL);
    } else {
        job->reply = *reply;
        reply->zone = NULL;
        end_job(courier, job, NULL);
    }
    return true;
}

static bool on_reply(void *context, struct reply *reply, struct augd_error *error) {
    struct courier *courier = context;
    if (reply->kind == REPLY_ERROR && !reply->id) {
        *error = reply->error;
        return false;
    }
    if (courier->greeted == (reply->kind == REPLY_HELLO))
        return fail(error, AUGD_BAD_REQUEST, "it did not greet once and first");
    if (reply->kind == REPLY_HELLO)
        return on_hello(courier, reply, error);
    if (reply->kind == REPLY_REGION && !reply->id)
        return on_region(courier, NULL, reply, error);
    if (reply->kind == REPLY_RETIRE) {
        blocks_retire(&courier->blocks, reply->region.id);
        return true;
    }
    struct job *job = courier->jobs;
    while (job && job->call.id != reply->id)
        job = job->next;
    // A job's pixels are borrowed until they are written.
    if (!job || job->frame_end > courier->outgoing.written)
        return fail(error, AUGD_BAD_REQUEST, "it answered a call that was not made");
    return on_answer(courier, job, reply, error);
}

void courier_step(struct courier *courier) {
    if (courier->link.socket >= 0) {
        struct augd_error error;
        bool received =
            incoming_read(&courier->incoming, &courier->link, courier->write_error.status, &error);
        // A connection that fails to open says why only once, to the write if that comes first. A server
        // that hung up at once may still have left its own reason.
        if (courier->write_error.status &&
            (received || (!courier->outgoing.written && error.status == AUGD_UNAVAILABLE)))
            error = courier->write_error;
        if (!received || courier->write_error.status)
            lose(courier, &error);
    }
    if (!courier->greeted)
        check_times(courier);
    courier_flush(courier);
}

// The courier's own life.

void courier_start(struct courier *courier, struct job *job) {
    bool idle = !courier->jobs;
    job->call.id = ++courier->last_id;
    job->state = JOB_WAITING;
    *courier->jobs_end = job;
    courier->jobs_end = &job->next;
    blocks_count_call(&courier->blocks);
    if (courier->greeted) {
        send_job(courier, job);
        courier_flush(courier);
        return;
    }
    if (idle) {
        courier->attempt = 0;
        courier->give_up_ns = 0;
    }
    wake_at(courier, idle && courier->link.socket < 0 ? clock_ns() : courier->wake_ns);
}

void courier_drop(struct courier *courier, struct job *job) {
    if (job->state == JOB_ENDED) {
        free_job(courier, job);
        return;
    }
    job->abandoned = true;
    courier->abandoned_count++;
    if (job->state == JOB_WAITING)
        end_job(courier, job, NULL);
    else if (job->state == JOB_SENT)
        queue(courier, &(struct call){.kind = CALL_CANCEL, .id = job->call.id});
    courier_flush(courier);
}

bool courier_has_sent(const struct courier *courier, const struct job *job) {
    if (job->state == JOB_WAITING)
        return courier->link.socket < 0 && courier->attempt;
    return job->state == JOB_ENDED || (job->state == JOB_SENT && job->frame_end <= courier->outgoing.written);
}

static void close_events(struct courier *courier) {
    if (courier->events >= 0)
        close(courier->events);
    if (courier->timer >= 0)
        close(courier->timer);
    courier->events = courier->timer = -1;
    courier->wake_ns = 0;
}

bool courier_prepare(struct courier *courier, struct augd_error *error) {
    if (courier->events >= 0)
        return true;
    courier->events = epoll_create1(EPOLL_CLOEXEC);
    courier->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (courier->events >= 0 && courier->timer >= 0 &&
        epoll_ctl(courier->events, EPOLL_CTL_ADD, courier->timer, &(struct epoll_event){.events = EPOLLIN}) ==
            0)
        return true;
    fail(error, AUGD_UNAVAILABLE, "cannot make the client's descriptors: %s", strerror(errno));
    close_events(courier);
    return false;
}

static const char *setting(const char *given, const char *variable, const char *otherwise) {
    const char *value = given ? given : secure_getenv(variable);
    return value && *value ? value : otherwise;
}

bool courier_open(struct courier *courier, const struct augd_options *options, struct augd_error *error) {
    *courier = (struct courier){.events = -1,
                                .timer = -1,
                                .link.socket = -1,
                                .jobs_end = &courier->jobs,
                                .frame_bytes = LIMIT_FRAME_BYTES,
                                .incoming = {.handle = on_reply, .context = courier}};
    courier->patience_ns = (options->reconnect_ms ? options->reconnect_ms : DEFAULT_PATIENCE_MS) * MS;
    if (!(courier->address_text = strdup(setting(options->address, "AUGD_ADDRESS", SYSTEM_ADDRESS))))
        return fail(error, AUGD_NO_MEMORY, "out of memory for a client");
    if (!address_parse(&courier->address, courier->address_text, error))
        return false;
    courier->wants_shared = !courier->address.tcp && !options->no_shared_memory;
    const char *key_file = setting(options->key_file, "AUGD_KEY_FILE", NULL);
    return !courier->address.tcp || !key_file || (courier->tls = tls_context(key_file, false, error));
}

static void stop(struct courier *courier, const char *reason) {
    struct augd_error error;
    fail(&error, AUGD_CANCELLED, "%s", reason);
    disconnect(courier);
    end_all_jobs(courier, &error);
    close_events(courier);
}

void courier_leave_parent(struct courier *courier) {
    stop(courier, "the request belongs to the parent of this forked process");
}

void courier_close(struct courier *courier) {
    stop(courier, "the client was closed");
    blocks_clear(&courier->blocks);
    packer_free(&courier->outgoing.packer);
    SSL_CTX_free(courier->tls);
    free(courier->incoming.bytes);
    free(courier->address_text);
}
