// Memory for incoming frames. Large buffers are kept for a moment, because faulting in fresh pages costs
// more than filling them. A frame is overwritten whole before it is read, so buffers may pass between
// clients. Everything runs on one loop, except where noted.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

enum { MOST_SPARE_BUFFERS = 8 };

struct buffer {
    uint8_t *bytes;
    size_t capacity;
};

struct buffers {
    struct buffer spares[MOST_SPARE_BUFFERS]; // oldest first
    int count;
    size_t spare_bytes, most_spare_bytes;
    uv_timer_t expiry;
};

void buffers_init(struct buffers *buffers, uv_loop_t *loop, size_t most_spare_bytes);
void buffers_close(struct buffers *buffers);
// Its `bytes` are NULL when memory runs out.
struct buffer buffers_take(struct buffers *buffers, size_t size);
void buffers_give(struct buffers *buffers, struct buffer buffer);

// Whole pages, and up to an eighth more, so that a mapping also fits the next request of about this size.
size_t mapping_size(size_t size);
// Whether a mapping is large enough for `size` without wasting most of itself.
bool mapping_suits(size_t capacity, size_t size);
// Unmapping takes milliseconds, so a loop passes itself to have it done elsewhere; other threads pass NULL.
// With `erase`, shared pages are freed even if another process still maps them.
void mapping_discard(uv_loop_t *loop, struct buffer mapping, bool erase);
