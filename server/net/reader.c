#include "server/net/reader.h"

#include <string.h>

#include "proto/error.h"

enum {
    FRAMES_PER_TURN = 16,
    BYTES_PER_TURN = 1 << 20,
    UNRESERVED_FRAME_BYTES = 64, // so that cancel and stats get through when memory is full
    MOST_UNSENT_BYTES = 4 << 20, // of replies, beyond which a client may not ask for more
    MOST_UNSENT_DESCRIPTORS = 4, // likewise, since all clients draw on one table
};

static bool looks_like_tls(const uint8_t *header) {
    return header[0] == SSL3_RT_HANDSHAKE && header[1] == TLS1_VERSION_MAJOR;
}

static bool take_header(struct reader *reader, struct session *session, struct augd_error *error) {
    const uint8_t *header = reader->ahead + reader->start;
    size_t size, largest = sched_largest(session->hub->sched);
    if (!reader->frames_read && looks_like_tls(header))
        return fail(error, AUGD_DENIED, "this server has no key, so it does not speak TLS");
    if (!frame_size(header, &size, error))
        return false;
    if (size > largest)
        return fail(error, AUGD_OVER_LIMIT,
                    "a frame of %zu bytes is over the limit of %zu that the server's --memory allows; "
                    "send fewer images at a time",
                    size, largest);
    reader->start += FRAME_HEADER_BYTES;
    reader->frame = (struct frame){.size = size, .reserved = size > UNRESERVED_FRAME_BYTES ? size : 0};
    reader->stage = AT_ADMISSION;
    if (!reader->frame.reserved || sched_admit(session->client, size))
        session->admitted = true;
    return true;
}

static bool start_body(struct reader *reader, struct session *session, struct augd_error *error) {
    reader->stage = AT_BODY;
    reader->filled = 0;
    reader->frame.buffer = buffers_take(&session->seat->lane->buffers, reader->frame.size);
    return reader->frame.buffer.bytes || fail(error, AUGD_NO_MEMORY, "the server has no memory for a frame");
}

static bool body_is_complete(struct reader *reader) {
    size_t missing = reader->frame.size - reader->filled, ahead = reader->end - reader->start;
    size_t count = missing < ahead ? missing : ahead;
    memcpy(reader->frame.buffer.bytes + reader->filled, reader->ahead + reader->start, count);
    reader->start += count;
    reader->filled += count;
    return count == missing;
}

// Clears `readable` after a short read, which saves the system call that would only say so.
static ssize_t read_more(struct reader *reader, struct session *session, bool *readable) {
    struct transport *transport = session->outbox.transport;
    if (!*readable && !transport->tls)
        return TRANSPORT_WAIT;
    memmove(reader->ahead, reader->ahead + reader->start, reader->end - reader->start);
    reader->end -= reader->start;
    reader->start = 0;

    size_t missing = reader->stage == AT_BODY ? reader->frame.size - reader->filled : 0;
    bool direct = missing >= sizeof reader->ahead;
    size_t wanted =
        direct ? (missing < BYTES_PER_TURN ? missing : BYTES_PER_TURN) : sizeof reader->ahead - reader->end;
    ssize_t count = transport_read(
        transport, direct ? reader->frame.buffer.bytes + reader->filled : reader->ahead + reader->end,
        wanted);
    if (count > 0) {
        *(direct ? &reader->filled : &reader->end) += (size_t)count;
        reader->bytes_read += (size_t)count;
        session->hub->bytes_received += count;
        *readable = (size_t)count == wanted;
    }
    return count;
}

static bool is_backed_up(struct session *session) {
    struct outbox_state outbox = outbox_state(&session->outbox);
    return session->open_calls >= LIMIT_OPEN_CALLS || outbox.bytes_held > MOST_UNSENT_BYTES ||
           outbox.descriptors > MOST_UNSENT_DESCRIPTORS;
}

static enum reading refuse(struct session *session, const struct augd_error *error) {
    session_refuse(session, 0, error);
    return READING_REFUSED;
}

enum reading reader_run(struct reader *reader, struct session *session, bool readable) {
    struct augd_error error;
    uint64_t last_frame = reader->frames_read + FRAMES_PER_TURN,
             last_byte = reader->bytes_read + BYTES_PER_TURN;
    while (reader->frames_read < last_frame) {
        if (session->refused)
            return READING_REFUSED;
        if (session->unpacking)
            return READING_PAUSED;
        if (reader->stage == AT_HEADER && reader->end - reader->start >= FRAME_HEADER_BYTES) {
            if (is_backed_up(session))
                return READING_PAUSED;
            if (!take_header(reader, session, &error))
                return refuse(session, &error);
        }
        if (reader->stage == AT_ADMISSION) {
            if (!atomic_exchange(&session->admitted, false))
                return READING_PAUSED;
            if (!start_body(reader, session, &error))
                return refuse(session, &error);
        }
        if (reader->stage == AT_BODY && body_is_complete(reader)) {
            reader->stage = AT_HEADER;
            reader->frames_read++;
            session_receive(session, reader->frame);
            continue;
        }
        if (reader->bytes_read >= last_byte)
            return session->outbox.transport->tls ? READING_YIELDED : READING_WAITS;
        ssize_t count = read_more(reader, session, &readable);
        if (count <= 0)
            return count == TRANSPORT_WAIT ? READING_WAITS : READING_ENDED;
    }
    return READING_YIELDED;
}

bool reader_mid_frame(const struct reader *reader) {
    return reader->stage != AT_HEADER || reader->end > reader->start;
}

// A reservation that is still being waited for goes back with sched_leave().
void reader_abandon(struct reader *reader, struct session *session) {
    if (reader->stage == AT_BODY)
        session_discard(session, reader->frame);
    reader->stage = AT_HEADER;
}
