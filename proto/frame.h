// Frames: a four-byte big-endian length, then one msgpack map. No I/O.
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "proto/augd_types.h"

enum { PROTOCOL_VERSION = 1, FRAME_HEADER_BYTES = 4 };

// The size of the body after a header. Fails past LIMIT_FRAME_BYTES.
bool frame_size(const uint8_t header[FRAME_HEADER_BYTES], size_t *size, struct augd_error *error);

// Checks, without allocating, that `body` is exactly one value of bounded depth and count.
bool frame_scan(const uint8_t *body, size_t size, size_t *values, struct augd_error *error);

// Whether frame_scan() would count more than `most` values. Its time is in proportion to `most` at worst.
bool frame_has_more_values(const uint8_t *body, size_t size, size_t most);

// Collects whole frames to be written. Zeroed is empty. Large arrays are borrowed, not copied: they must stay
// as they are until the pieces have been written. Once `failure` is set, the contents are useless.
struct packer {
    uint8_t *bytes;
    size_t size, capacity;
    struct borrowed *borrowed;
    size_t borrowed_count, borrowed_capacity, borrowed_bytes;
    size_t frame_start, frame_borrowed_count, frame_borrowed_bytes;
    enum augd_status failure; // AUGD_NO_MEMORY, or AUGD_OVER_LIMIT for a frame past LIMIT_FRAME_BYTES
};

// The bytes to write are pieces 0 to packer_pieces() - 1, in order; some may be empty.
size_t packer_pieces(const struct packer *packer);
struct iovec packer_piece(const struct packer *packer, size_t index);
static inline size_t packer_total(const struct packer *packer) {
    return packer->size + packer->borrowed_bytes;
}
// Takes back the last frame, and forgets a failure in it.
void packer_undo(struct packer *packer);
// Empties it and forgets a failure, keeping its memory.
void packer_reset(struct packer *packer);
void packer_free(struct packer *packer);
