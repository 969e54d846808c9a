// The server's side of a request, as plain data with nothing of msgpack in it.
#pragma once

#include "proto/augd_request.h"

// A recipe as it arrived. Text is JSON or a preset's name, and is followed by a zero byte.
struct recipe_source {
    const char *bytes; // NULL when there is none
    size_t size;
    bool packed; // one msgpack array, not text
};

// Every tensor is packed and lies inside its memory, but its sides may be zero or past the limits, its type
// unfit, and boxes and keypoints not finite: those fail one sample, so they are left to the scheduler.
// No image has a `path`. `seeds` is never NULL, and `frames` is at least 1 and divides `count`.
struct request {
    struct augd_request asked;           // its `recipe` and the samples' `drawn` are NULL: see `recipes`
    const struct recipe_source *recipes; // one a sample, equal `bytes` for those that share the request's
    bool shared_inputs;                  // the client can rewrite some inputs while they are being read
    struct recipe_source recipe;         // the request's own
};

// Where a request's output tensors lie: each is reported by its offset from `base`.
struct output_memory {
    uint8_t *base;
    size_t size;
    uint32_t region; // 0 when the client cannot map it, so that pixels travel inline
};

struct histograms {
    const float *values; // rows x bins, aligned; not checked for NaN
    size_t rows, bins;
};
