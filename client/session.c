#include "client/session.h"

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
    MOST_SENDS = 16, // so that a request that brings down every server it reaches is given up
    INBOX_BYTES = 256 << 10,
    KEPT_INBOX_BYTES = 64 << 20,
    WRITE_PIECES = 256,
    SMALL_INPUT_BYTES = 8 << 10, // cheaper through the socket than in a region
};

// Jobs.

static void free_job(struct session *session, struct job *job) {
    inputs_release(&job->inputs, &session->blocks);
    outputs_free(&job->outputs, &session->blocks);
    reply_free(&job->reply);
    free(job->inputs.refusals);
    free(job);
}

static void end_job(struct session *session, struct job *job, const struct augd_error *error) {
    struct job **link = &session->jobs;
    while (*link != job)
        link = &(*link)->next;
    if (!(*link = job->next))
        session->jobs_end = link;
    job->state = JOB_ENDED;
    if (error)
        job->error = *error;
    inputs_release(&job->inputs, &session->blocks);
    outputs_finish(&job->outputs, &session->blocks);
    if (job->abandoned) {
        session->abandoned_count--;
        free_job(session, job);
    }
}

static void end_all_jobs(struct session *session, const struct augd_error *error) {
    while (session->jobs)
        end_job(session, session->jobs, error);
}

// Writing.

static enum augd_status queue(struct session *session, const struct call *call) {
    struct region_map regions = blocks_region_map(&session->blocks);
    size_t before = packer_total(&session->outbox);
    call_pack(&session->outbox, call, &regions);
    enum augd_status status = session->outbox.failure;
    if (session->greeted &&
        packer_total(&session->outbox) - before > FRAME_HEADER_BYTES + session->frame_bytes)
        status = AUGD_OVER_LIMIT;
    if (status)
        packer_undo(&session->outbox);
    session->queued += packer_total(&session->outbox) - before;
    return status;
}

static void queue_releases(struct session *session) {
    struct region_ids *reuse = &session->blocks.reuse, *drop = &session->blocks.drop;
    struct call call = {CALL_RELEASE, .release = {{reuse->ids, reuse->count}, {drop->ids, drop->count}}};
    if ((reuse->count || drop->count) && queue(session, &call) == AUGD_OK)
        reuse->count = drop->count = 0;
}

static void queue_job(struct session *session, struct job *job, const struct call *call,
                      enum job_state state) {
    queue_releases(session);
    enum augd_status status = queue(session, call);
    job->state = state;
    job->frame_end = session->queued;
    if (!status)
        return;
    struct augd_error error;
    if (status == AUGD_OVER_LIMIT)
        fail(&error, status,
             "the request is over the server's frame size limit of %zu bytes, which its --memory sets: send "
             "fewer images at a time",
             session->frame_bytes);
    else
        fail(&error, status, "out of memory for a request");
    end_job(session, job, &error);
}

static void send_call(struct session *session, struct job *job) {
    if (job->call.kind == CALL_HELLO || job->call.kind == CALL_REGION || job->abandoned) {
        end_job(session, job, NULL);
        return;
    }
    if (job->deadline_ns) {
        int64_t left_ms = (job->deadline_ns - clock_ns() + MS - 1) / MS;
        job->call.request.asked.deadline_ms = left_ms > 1 ? (int32_t)left_ms : 1;
    }
    queue_job(session, job, &job->call, JOB_SENT);
}

// A block that is not yet a region first becomes one, and is then reused as such.
static void send_job(struct session *session, struct job *job) {
    const struct block *block = job->inputs.block;
    bool worth_sharing = job->call.kind == CALL_REGION || job->inputs.used > SMALL_INPUT_BYTES;
    job->sends++;
    if (worth_sharing && !block->region && session->quota.regions && block->size <= session->quota.bytes)
        queue_job(session, job, &(struct call){CALL_REGION, job->call.id, .region_size = block->size},
                  JOB_SHARING);
    else
        send_call(session, job);
}

static void watch(struct session *session, int change) {
    session->watching_room = session->link.blocked;
    struct epoll_event event = {.events = EPOLLIN | (session->watching_room ? EPOLLOUT : 0)};
    epoll_ctl(session->events, change, session->link.socket, &event);
}

static size_t unwritten_pieces(const struct session *session, struct iovec pieces[WRITE_PIECES]) {
    size_t count = 0, skip = session->piece_offset;
    for (size_t i = session->piece; i < packer_pieces(&session->outbox) && count < WRITE_PIECES;
         i++, skip = 0) {
        struct iovec piece = packer_piece(&session->outbox, i);
        if (piece.iov_len > skip)
            pieces[count++] = (struct iovec){(uint8_t *)piece.iov_base + skip, piece.iov_len - skip};
    }
    return count;
}

static void advance(struct session *session, size_t sent) {
    session->written += sent;
    session->piece_offset += sent;
    if (session->written == session->queued) {
        packer_reset(&session->outbox);
        session->piece = session->piece_offset = 0;
        return;
    }
    for (size_t size;
         session->piece_offset >= (size = packer_piece(&session->outbox, session->piece).iov_len);
         session->piece++)
        session->piece_offset -= size;
}

// After a failed write the socket is readable, and session_step() first reads the server's last words.
void session_flush(struct session *session) {
    if (session->link.socket < 0)
        return;
    queue_releases(session);
    while (session->written < session->queued && !session->write_error.status) {
        struct iovec pieces[WRITE_PIECES];
        ssize_t sent =
            link_write(&session->link, pieces, unwritten_pieces(session, pieces), &session->write_error);
        if (sent <= 0)
            break;
        advance(session, (size_t)sent);
    }
    if (session->watching_room != session->link.blocked)
        watch(session, EPOLL_CTL_MOD);
}

// Connecting.

// Also wakes for the first deadline, which no server is there to enforce.
static void wake_at(struct session *session, int64_t when_ns) {
    session->wake_ns = when_ns;
    for (const struct job *job = session->jobs; job && when_ns; job = job->next)
        if (job->deadline_ns && job->deadline_ns < when_ns)
            when_ns = job->deadline_ns;
    struct itimerspec when = {.it_value = {when_ns / (1000 * MS), when_ns % (1000 * MS)}};
    timerfd_settime(session->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void disconnect(struct session *session) {
    link_close(&session->link);
    blocks_forget_regions(&session->blocks);
    packer_reset(&session->outbox);
    session->greeted = false;
    session->write_error.status = AUGD_OK;
    session->piece = session->piece_offset = session->inbox_used = 0;
    session->written = session->queued = 0;
}

static void prepare_resends(struct session *session, const struct augd_error *error) {
    for (struct job *job = session->jobs, *next; job; job = next) {
        next = job->next;
        job->state = JOB_WAITING;
        if (job->abandoned || job->sends >= MOST_SENDS || !outputs_restart(&job->outputs, &session->blocks))
            end_job(session, job, error);
    }
}

// Only a server that is unavailable is worth waiting for: any other cause would come again.
static void lose(struct session *session, const struct augd_error *cause) {
    bool was_up = session->greeted;
    struct augd_error error;
    fail(&error, cause->status, "%s augd at %s: %s", was_up ? "lost" : "cannot reach", session->address_text,
         cause->message);
    // A process started meanwhile may hold the socket open, and so keep it in the set.
    epoll_ctl(session->events, EPOLL_CTL_DEL, session->link.socket, NULL);
    disconnect(session);

    int64_t now = clock_ns();
    if (!session->give_up_ns)
        session->give_up_ns = now + (session->was_greeted ? session->patience_ns : 0);
    bool other_address = !was_up && session->attempt < session->choices;
    if (cause->status == AUGD_UNAVAILABLE && (now < session->give_up_ns || other_address))
        prepare_resends(session, &error);
    else
        end_all_jobs(session, &error);
    int doublings = session->attempt < RETRY_DOUBLINGS ? (int)session->attempt : RETRY_DOUBLINGS;
    wake_at(session,
            session->jobs ? now + (was_up || other_address ? 0 : FIRST_RETRY_MS * MS << doublings) : 0);
}

static void connect_again(struct session *session) {
    struct augd_error error;
    struct call hello = {CALL_HELLO, .hello = {PROTOCOL_VERSION, session->wants_shared}};
    if (!link_open(&session->link, &session->address, session->tls, session->attempt++, &session->choices,
                   &error)) {
        lose(session, &error);
        return;
    }
    watch(session, EPOLL_CTL_ADD);
    wake_at(session, clock_ns() + GREETING_MS * MS);
    queue(session, &hello);
}

static void check_times(struct session *session) {
    int64_t now = clock_ns();
    struct augd_error error;
    for (struct job *job = session->jobs, *next; job; job = next) {
        next = job->next;
        if (job->deadline_ns && now >= job->deadline_ns) {
            fail(&error, AUGD_TIMED_OUT, "the deadline passed while augd at %s was unavailable",
                 session->address_text);
            end_job(session, job, &error);
        }
    }
    if (!session->wake_ns || now < session->wake_ns) {
        wake_at(session, session->wake_ns);
    } else if (session->link.socket >= 0) {
        fail(&error, AUGD_UNAVAILABLE, "no answer in %d seconds", GREETING_MS / 1000);
        lose(session, &error);
    } else if (session->jobs) {
        connect_again(session);
    } else {
        wake_at(session, 0);
    }
}

// Reading. A failure here ends the connection.

static bool on_hello(struct session *session, const struct reply *reply, struct augd_error *error) {
    if (session->tls && !tls_used_key(session->link.tls))
        return fail(error, AUGD_DENIED, "the server does not have the key");
    if (reply->hello.version != PROTOCOL_VERSION)
        return fail(error, AUGD_BAD_REQUEST, "it speaks protocol %u, not %d", reply->hello.version,
                    PROTOCOL_VERSION);
    session->quota =
        (struct quota){session->wants_shared ? reply->hello.regions : 0, reply->hello.region_bytes};
    session->frame_bytes = reply->hello.frame_bytes;
    session->greeted = session->was_greeted = true;
    session->attempt = 0;
    session->give_up_ns = 0;
    wake_at(session, 0);
    for (struct job *job = session->jobs, *next; job; job = next) {
        next = job->next;
        send_job(session, job);
    }
    return true;
}

static bool on_region(struct session *session, struct job *job, const struct reply *reply,
                      struct augd_error *error) {
    int file = link_take_descriptor(&session->link);
    uint32_t id = reply->region.id;
    bool mapped = file >= 0 && id &&
                  (job ? blocks_share(&session->blocks, job->inputs.block, job->inputs.used, id, file)
                       : blocks_add_region(&session->blocks, id, reply->region.size, file));
    if (file >= 0)
        close(file);
    if (mapped)
        return true;
    // Out of descriptors or mappings, most likely. The socket alone still works.
    session->wants_shared = false;
    return fail(error, AUGD_UNAVAILABLE, "cannot map its shared memory");
}

static bool on_answer(struct session *session, struct job *job, struct reply *reply,
                      struct augd_error *error) {
    enum call_kind kind = job->call.kind;
    enum reply_kind expected = job->state == JOB_SHARING  ? REPLY_REGION
                               : kind == CALL_AUGMENT     ? REPLY_RESULTS
                               : kind == CALL_PEAK_ANGLES ? REPLY_ANGLES
                                                          : REPLY_JSON;
    if (reply->kind != expected && reply->kind != REPLY_ERROR)
        return fail(error, AUGD_BAD_REQUEST, "it sent the wrong kind of reply");
    if (job->state == JOB_SHARING) {
        if (reply->kind == REPLY_REGION && !on_region(session, job, reply, error))
            return false;
        send_call(session, job);
    } else if (reply->kind == REPLY_ERROR && reply->error.status == AUGD_UNAVAILABLE) {
        // The server is shutting down, and its successor gets the call.
        *error = reply->error;
        return false;
    } else if (reply->kind == REPLY_ERROR) {
        end_job(session, job, &reply->error);
    } else if (reply->kind == REPLY_RESULTS) {
        if (!outputs_add(&job->outputs, reply, job->inputs.refusals, &session->blocks, session->quota, error))
            return false;
        if (reply->results.done)
            end_job(session, job, NULL);
    } else {
        job->reply = *reply;
        reply->zone = NULL;
        end_job(session, job, NULL);
    }
    return true;
}

static bool on_reply(struct session *session, struct reply *reply, struct augd_error *error) {
    if (reply->kind == REPLY_ERROR && !reply->id) {
        *error = reply->error;
        return false;
    }
    if (session->greeted == (reply->kind == REPLY_HELLO))
        return fail(error, AUGD_BAD_REQUEST, "it did not greet once and first");
    if (reply->kind == REPLY_HELLO)
        return on_hello(session, reply, error);
    if (reply->kind == REPLY_REGION && !reply->id)
        return on_region(session, NULL, reply, error);
    if (reply->kind == REPLY_RETIRE) {
        blocks_retire(&session->blocks, reply->region.id);
        return true;
    }
    struct job *job = session->jobs;
    while (job && job->call.id != reply->id)
        job = job->next;
    // The outbox borrows a job's pixels until they are written.
    if (!job || job->frame_end > session->written)
        return fail(error, AUGD_BAD_REQUEST, "it answered a call that was not made");
    return on_answer(session, job, reply, error);
}

static bool resize_inbox(struct session *session, size_t size, struct augd_error *error) {
    uint8_t *inbox = realloc(session->inbox, size);
    if (!inbox)
        return fail(error, AUGD_NO_MEMORY, "out of memory for a reply of %zu bytes", size);
    session->inbox = inbox;
    session->inbox_size = size;
    return true;
}

// Handles the whole frames in the inbox, and makes room for the rest of the next.
static bool take_frames(struct session *session, struct augd_error *error) {
    size_t at = 0, size = 0;
    for (; session->inbox_used - at >= FRAME_HEADER_BYTES; at += FRAME_HEADER_BYTES + size, size = 0) {
        if (!frame_size(session->inbox + at, &size, error))
            return false;
        if (session->inbox_used - at - FRAME_HEADER_BYTES < size)
            break;
        struct reply reply;
        if (!reply_unpack(&reply, session->inbox + at + FRAME_HEADER_BYTES, size, error))
            return false;
        bool handled = on_reply(session, &reply, error);
        reply_free(&reply);
        if (!handled)
            return false;
    }
    session->inbox_used -= at;
    if (at)
        memmove(session->inbox, session->inbox + at, session->inbox_used);
    if (FRAME_HEADER_BYTES + size > session->inbox_size)
        return resize_inbox(session, size + INBOX_BYTES, error);
    return session->inbox_used || session->inbox_size <= KEPT_INBOX_BYTES ||
           resize_inbox(session, INBOX_BYTES, error);
}

static bool receive(struct session *session, struct augd_error *error) {
    for (;;) {
        size_t room = session->inbox_size - session->inbox_used;
        ssize_t size = link_read(&session->link, session->inbox + session->inbox_used, room, error);
        if (size <= 0)
            return size == 0;
        session->inbox_used += (size_t)size;
        if (!take_frames(session, error))
            return false;
        // A short read has emptied the socket, unless TLS holds more or a descriptor cut it short.
        if ((size_t)size < room && !session->tls && !session->write_error.status && !session->inbox_used)
            return true;
    }
}

void session_step(struct session *session) {
    if (session->link.socket >= 0) {
        struct augd_error error;
        bool received = receive(session, &error);
        // A connection that fails to open says why only once, to the write if that comes first.
        if (session->write_error.status && (received || !session->written))
            error = session->write_error;
        if (!received || session->write_error.status)
            lose(session, &error);
    }
    if (!session->greeted)
        check_times(session);
    session_flush(session);
}

// The session's own life.

void session_start(struct session *session, struct job *job) {
    bool idle = !session->jobs;
    job->call.id = ++session->last_id;
    job->state = JOB_WAITING;
    *session->jobs_end = job;
    session->jobs_end = &job->next;
    blocks_count_call(&session->blocks);
    if (session->greeted) {
        send_job(session, job);
        session_flush(session);
        return;
    }
    if (idle) {
        session->attempt = 0;
        session->give_up_ns = 0;
    }
    wake_at(session, idle && session->link.socket < 0 ? clock_ns() : session->wake_ns);
}

void session_drop(struct session *session, struct job *job) {
    if (job->state == JOB_WAITING)
        end_job(session, job, NULL);
    if (job->state == JOB_ENDED) {
        free_job(session, job);
        return;
    }
    job->abandoned = true;
    session->abandoned_count++;
    if (job->state == JOB_SENT)
        queue(session, &(struct call){.kind = CALL_CANCEL, .id = job->call.id});
    session_flush(session);
}

bool session_has_sent(const struct session *session, const struct job *job) {
    if (job->state == JOB_WAITING)
        return session->link.socket < 0 && session->attempt;
    return job->state == JOB_ENDED || (job->state == JOB_SENT && job->frame_end <= session->written);
}

static void close_events(struct session *session) {
    if (session->events >= 0)
        close(session->events);
    if (session->timer >= 0)
        close(session->timer);
    session->events = session->timer = -1;
    session->wake_ns = 0;
}

bool session_prepare(struct session *session, struct augd_error *error) {
    if (session->events >= 0)
        return true;
    session->events = epoll_create1(EPOLL_CLOEXEC);
    session->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (session->events >= 0 && session->timer >= 0 &&
        epoll_ctl(session->events, EPOLL_CTL_ADD, session->timer, &(struct epoll_event){.events = EPOLLIN}) ==
            0)
        return true;
    fail(error, AUGD_UNAVAILABLE, "cannot make the client's descriptors: %s", strerror(errno));
    close_events(session);
    return false;
}

static const char *setting(const char *given, const char *variable, const char *otherwise) {
    const char *value = given ? given : secure_getenv(variable);
    return value && *value ? value : otherwise;
}

bool session_open(struct session *session, const struct augd_options *options, struct augd_error *error) {
    *session = (struct session){.events = -1, .timer = -1, .link.socket = -1, .jobs_end = &session->jobs};
    session->patience_ns = (options->reconnect_ms ? options->reconnect_ms : DEFAULT_PATIENCE_MS) * MS;
    if (!(session->address_text = strdup(setting(options->address, "AUGD_ADDRESS", SYSTEM_ADDRESS))))
        return fail(error, AUGD_NO_MEMORY, "out of memory for a client");
    if (!address_parse(&session->address, session->address_text, error))
        return false;
    session->wants_shared = !session->address.tcp && !options->no_shared_memory;
    const char *key_file = setting(options->key_file, "AUGD_KEY_FILE", NULL);
    if (session->address.tcp && key_file && !(session->tls = tls_context(key_file, false, error)))
        return false;
    return resize_inbox(session, INBOX_BYTES, error);
}

static void stop(struct session *session, const char *reason) {
    struct augd_error error;
    fail(&error, AUGD_CANCELLED, "%s", reason);
    disconnect(session);
    end_all_jobs(session, &error);
    close_events(session);
}

void session_leave_parent(struct session *session) {
    stop(session, "the request belongs to the parent of this forked process");
}

void session_close(struct session *session) {
    stop(session, "the client was closed");
    blocks_clear(&session->blocks);
    packer_free(&session->outbox);
    SSL_CTX_free(session->tls);
    free(session->inbox);
    free(session->address_text);
}
