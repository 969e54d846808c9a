// The client's own copy of a request, kept until it is answered so that it can be sent again.
#pragma once

#include "client/blocks.h"

struct inputs {
    struct augd_request request; // its samples, texts and targets are one allocation
    struct augd_sample *samples;
    struct block *block; // the pixels and encoded bytes
    size_t used;
    struct block **pinned; // for each image and mask, the allocation that it is read from in place, or NULL
    size_t pinned_count;
    // NULL, or one a sample. A sample that cannot be sent goes as an empty file, to keep the others' indices,
    // and this replaces the server's complaint.
    struct augd_error *refusals;
};

// The steps of making one, in order. Only reserve and release need the lock on `blocks`, and they are quick.
// Checks the request and copies all but its pixels. `seeds` must outlive the copy.
bool inputs_describe(struct inputs *inputs, const struct augd_request *request, const uint64_t *seeds,
                     struct augd_error *error);
bool inputs_reserve(struct inputs *inputs, struct blocks *blocks, struct augd_error *error);
bool inputs_fill(struct inputs *inputs, struct augd_error *error);
// After any step. Keeps `refusals`, which the caller frees.
void inputs_release(struct inputs *inputs, struct blocks *blocks);
