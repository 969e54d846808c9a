#include "server/net/outbox.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/bounds.h"
#include "proto/error.h"

enum {
    PIECES_PER_WRITE = 128,
    BYTES_PER_TURN = 4 << 20, // about a millisecond, after which others get the thread
};

struct message {
    struct packer packer;
    int descriptor;
    size_t piece, offset; // the next byte to write
    STAILQ_ENTRY(message) link;
};

static size_t message_bytes(const struct message *message) {
    return sizeof *message + message->packer.capacity;
}

static void close_descriptor(struct message *message) {
    if (message->descriptor >= 0)
        close(message->descriptor);
    message->descriptor = -1;
}

static void message_free(struct message *message) {
    close_descriptor(message);
    packer_free(&message->packer);
    free(message);
}

struct message *message_pack(const struct reply *reply, int descriptor, struct augd_error *error) {
    struct message packed = {.descriptor = descriptor};
    reply_pack(&packed.packer, reply);
    struct message *message = packed.packer.failure ? NULL : malloc(sizeof *message);
    if (message) {
        *message = packed;
        return message;
    }
    if (packed.packer.failure == AUGD_OVER_LIMIT)
        fail(error, AUGD_OVER_LIMIT, "a reply is over the frame limit of %d bytes", LIMIT_FRAME_BYTES);
    else
        fail(error, AUGD_NO_MEMORY, "the server has no memory for a reply");
    close_descriptor(&packed);
    packer_free(&packed.packer);
    return NULL;
}

void outbox_init(struct outbox *outbox, struct hub *hub, struct transport *transport, struct client *client) {
    *outbox = (struct outbox){hub, transport, client, .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&outbox->queue);
}

uint64_t outbox_post(struct outbox *outbox, struct message *message) {
    sched_charge(outbox->client, POOL_OUTPUT, message_bytes(message));
    pthread_mutex_lock(&outbox->lock);
    STAILQ_INSERT_TAIL(&outbox->queue, message, link);
    outbox->state.bytes_held += message_bytes(message);
    outbox->state.descriptors += message->descriptor >= 0;
    uint64_t number = ++outbox->state.posted;
    pthread_mutex_unlock(&outbox->lock);
    return number;
}

void outbox_reply(struct outbox *outbox, const struct reply *reply, int descriptor) {
    struct augd_error error;
    struct message *message = message_pack(reply, descriptor, &error);
    if (message)
        outbox_post(outbox, message);
    else
        outbox_break(outbox);
}

// A descriptor must ride on the first byte of its frame, so such a message always starts a write.
static size_t gather(const struct message *first, struct iovec pieces[PIECES_PER_WRITE]) {
    size_t count = 0;
    for (const struct message *message = first; message && (message == first || message->descriptor < 0);
         message = STAILQ_NEXT(message, link)) {
        size_t skip = message->offset;
        for (size_t i = message->piece; i < packer_pieces(&message->packer); i++, skip = 0) {
            struct iovec piece = packer_piece(&message->packer, i);
            if (piece.iov_len > skip)
                pieces[count++] = (struct iovec){(uint8_t *)piece.iov_base + skip, piece.iov_len - skip};
            if (count == PIECES_PER_WRITE)
                return count;
        }
    }
    return count;
}

// Takes this message's part of `written`, and returns whether that completes it.
static bool advance(struct message *message, size_t *written) {
    for (; message->piece < packer_pieces(&message->packer); message->piece++, message->offset = 0) {
        size_t left = packer_piece(&message->packer, message->piece).iov_len - message->offset;
        if (left > *written) {
            message->offset += *written;
            return false;
        }
        *written -= left;
    }
    return true;
}

static void finish_first(struct outbox *outbox, struct message_queue *finished) {
    struct message *message = STAILQ_FIRST(&outbox->queue);
    outbox->state.descriptors -= message->descriptor >= 0;
    STAILQ_REMOVE_HEAD(&outbox->queue, link);
    STAILQ_INSERT_TAIL(finished, message, link);
    outbox->state.bytes_held -= message_bytes(message);
    outbox->state.finished++;
}

// Called with the lock, which it lets go of for the system call. With nothing queued, it flushes.
static ssize_t write_once(struct outbox *outbox, struct message_queue *finished) {
    struct iovec pieces[PIECES_PER_WRITE];
    struct message *first = STAILQ_FIRST(&outbox->queue);
    size_t count = gather(first, pieces);
    int descriptor = first ? first->descriptor : -1;
    pthread_mutex_unlock(&outbox->lock);
    ssize_t result = first ? transport_write(outbox->transport, pieces, count, descriptor)
                           : transport_flush(outbox->transport);
    pthread_mutex_lock(&outbox->lock);
    if (first && result > 0) {
        size_t written = (size_t)result;
        outbox->state.bytes_sent += written;
        outbox->hub->bytes_sent += result;
        outbox->state.descriptors -= descriptor >= 0;
        close_descriptor(first);
        while (!STAILQ_EMPTY(&outbox->queue) && advance(STAILQ_FIRST(&outbox->queue), &written))
            finish_first(outbox, finished);
    }
    return result;
}

static void write_queue(struct outbox *outbox, struct message_queue *finished) {
    struct outbox_state *state = &outbox->state;
    uint64_t turn_ends = state->bytes_sent + BYTES_PER_TURN;
    for (bool flushed = false;
         !state->broken && !state->blocked && !(flushed && STAILQ_EMPTY(&outbox->queue));) {
        flushed = STAILQ_EMPTY(&outbox->queue);
        ssize_t result = write_once(outbox, finished);
        state->broken |= result == TRANSPORT_ENDED;
        state->blocked = result == TRANSPORT_WAIT || state->bytes_sent >= turn_ends;
    }
    while (state->broken && !STAILQ_EMPTY(&outbox->queue))
        finish_first(outbox, finished);
}

// Returns whether it did anything but send a single message.
static bool take_turn(struct outbox *outbox, bool writable) {
    struct message_queue finished = STAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&outbox->lock);
    bool eventful = false;
    if (!outbox->writing) {
        uint64_t before = outbox->state.finished;
        bool was_blocked = outbox->state.blocked &= !writable;
        outbox->writing = true;
        write_queue(outbox, &finished);
        outbox->writing = false;
        eventful = outbox->state.blocked != was_blocked || outbox->state.broken ||
                   outbox->state.finished > before + 1;
    }
    pthread_mutex_unlock(&outbox->lock);

    size_t bytes = 0;
    for (struct message *message = STAILQ_FIRST(&finished), *next; message; message = next) {
        next = STAILQ_NEXT(message, link);
        bytes += message_bytes(message);
        message_free(message);
    }
    if (bytes)
        sched_release(outbox->client, POOL_OUTPUT, bytes);
    return eventful;
}

bool outbox_write_early(struct outbox *outbox) {
    return outbox->transport->tls || take_turn(outbox, false);
}

void outbox_write(struct outbox *outbox, bool writable) {
    take_turn(outbox, writable);
}

void outbox_break(struct outbox *outbox) {
    pthread_mutex_lock(&outbox->lock);
    outbox->state.broken = true;
    pthread_mutex_unlock(&outbox->lock);
}

struct outbox_state outbox_state(struct outbox *outbox) {
    pthread_mutex_lock(&outbox->lock);
    struct outbox_state state = outbox->state;
    pthread_mutex_unlock(&outbox->lock);
    return state;
}
