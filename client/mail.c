#include "client/mail.h"

#include <stdlib.h>
#include <string.h>

#include "proto/error.h"

enum { WRITE_PIECES = 256, READ_BYTES = 64 << 10, KEPT_READ_BYTES = 64 << 20 };

enum augd_status outgoing_add(struct outgoing *outgoing, const struct call *call,
                              const struct region_map *regions, size_t most_bytes) {
    struct packer *packer = &outgoing->packer;
    size_t before = packer_total(packer);
    call_pack(packer, call, regions);
    size_t size = packer_total(packer) - before;
    enum augd_status status = size > FRAME_HEADER_BYTES + most_bytes ? AUGD_OVER_LIMIT : packer->failure;
    if (status)
        packer_undo(packer);
    else
        outgoing->queued += size;
    return status;
}

static size_t unwritten_pieces(const struct outgoing *outgoing, struct iovec pieces[WRITE_PIECES]) {
    size_t count = 0, skip = outgoing->piece_offset;
    for (size_t i = outgoing->piece; i < packer_pieces(&outgoing->packer) && count < WRITE_PIECES;
         i++, skip = 0) {
        struct iovec piece = packer_piece(&outgoing->packer, i);
        if (piece.iov_len > skip)
            pieces[count++] = (struct iovec){(uint8_t *)piece.iov_base + skip, piece.iov_len - skip};
    }
    return count;
}

static void empty(struct outgoing *outgoing) {
    packer_reset(&outgoing->packer);
    outgoing->piece = outgoing->piece_offset = 0;
}

static void advance(struct outgoing *outgoing, size_t sent) {
    outgoing->written += sent;
    outgoing->piece_offset += sent;
    if (outgoing->written == outgoing->queued) {
        empty(outgoing);
        return;
    }
    while (outgoing->piece_offset >= packer_piece(&outgoing->packer, outgoing->piece).iov_len)
        outgoing->piece_offset -= packer_piece(&outgoing->packer, outgoing->piece++).iov_len;
}

void outgoing_write(struct outgoing *outgoing, struct link *link, struct augd_error *error) {
    while (outgoing->written < outgoing->queued) {
        struct iovec pieces[WRITE_PIECES];
        ssize_t sent = link_write(link, pieces, unwritten_pieces(outgoing, pieces), error);
        if (sent <= 0)
            return;
        advance(outgoing, (size_t)sent);
    }
}

void outgoing_reset(struct outgoing *outgoing) {
    empty(outgoing);
    outgoing->written = outgoing->queued = 0;
}

static bool resize(struct incoming *incoming, size_t size, struct augd_error *error) {
    uint8_t *bytes = realloc(incoming->bytes, size);
    if (!bytes)
        return fail(error, AUGD_NO_MEMORY, "out of memory for a reply of %zu bytes", size);
    incoming->bytes = bytes;
    incoming->size = size;
    return true;
}

// Handles the whole frames, and makes room for the rest of the next.
static bool take_frames(struct incoming *incoming, struct augd_error *error) {
    size_t at = 0, size = 0;
    for (; incoming->used - at >= FRAME_HEADER_BYTES; at += FRAME_HEADER_BYTES + size, size = 0) {
        if (!frame_size(incoming->bytes + at, &size, error))
            return false;
        if (incoming->used - at - FRAME_HEADER_BYTES < size)
            break;
        struct reply reply;
        if (!reply_unpack(&reply, incoming->bytes + at + FRAME_HEADER_BYTES, size, error))
            return false;
        bool handled = incoming->handle(incoming->context, &reply, error);
        reply_free(&reply);
        if (!handled)
            return false;
    }
    incoming->used -= at;
    if (at)
        memmove(incoming->bytes, incoming->bytes + at, incoming->used);
    if (FRAME_HEADER_BYTES + size > incoming->size)
        return resize(incoming, size + READ_BYTES, error);
    return incoming->used || incoming->size <= KEPT_READ_BYTES || resize(incoming, READ_BYTES, error);
}

bool incoming_read(struct incoming *incoming, struct link *link, bool to_the_end, struct augd_error *error) {
    if (!incoming->bytes && !resize(incoming, READ_BYTES, error))
        return false;
    for (;;) {
        size_t room = incoming->size - incoming->used;
        ssize_t size = link_read(link, incoming->bytes + incoming->used, room, error);
        if (size <= 0)
            return size == 0;
        incoming->used += (size_t)size;
        if (!take_frames(incoming, error))
            return false;
        // Whatever a short read leaves in a socket shows in a poll, unlike what TLS holds.
        if ((size_t)size < room && !link->tls && !to_the_end && !incoming->used)
            return true;
    }
}
