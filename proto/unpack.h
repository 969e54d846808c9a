// Reading checked values out of an unpacked frame. Only call.c and reply.c need these.
// The first failure is kept; after it the readers return zeros, so a caller checks `failed` once.
#pragma once

#include <msgpack.h>

#include "proto/frame.h"
#include "proto/names.h"

struct reader {
    msgpack_zone *zone;
    size_t bytes; // taken from the zone
    struct augd_error *error;
    bool strict; // an unknown key is an error
    bool failed;
};

// A value and its key. An absent or nil value is NULL, and reads as zero.
struct field {
    const msgpack_object *value;
    const char *name;
};

// Scans and unpacks a body into a new zone, which the caller frees even on failure.
struct field read_frame(struct reader *reader, const uint8_t *body, size_t size, msgpack_object *root);
void reader_fail(struct reader *reader, enum augd_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Zeroed, and NULL only on failure.
void *reader_alloc(struct reader *reader, size_t count, size_t size);

// Fills one field for each key.
void read_map(struct reader *reader, struct field map, const struct names *keys, struct field *fields);
struct field read_required(struct reader *reader, struct field field);
// The number of items in an array.
size_t read_count(struct reader *reader, struct field field, size_t most);
static inline struct field item(struct field array, size_t index) {
    return (struct field){&array.value->via.array.ptr[index], array.name};
}

bool read_bool(struct reader *reader, struct field field);
uint64_t read_uint(struct reader *reader, struct field field, uint64_t most);
int32_t read_int32(struct reader *reader, struct field field);
int read_name(struct reader *reader, struct field field, const struct names *names, int absent);
// A copy that ends with a zero byte.
const char *read_text(struct reader *reader, struct field field);
// Inside the frame, unaligned.
const void *read_bytes(struct reader *reader, struct field field, size_t *size);
// An aligned copy of whole rows. With `rows` NULL there must be exactly one.
const void *read_rows(struct reader *reader, struct field field, size_t row_bytes, int32_t *rows);

// A packed tensor with no data yet, whose size in bytes does not overflow.
struct augd_tensor read_tensor_form(struct reader *reader, struct field dtype, struct field layout,
                                    struct field shape);
const float *read_keypoints(struct reader *reader, struct field values, struct field shape, int32_t *sets,
                            int32_t *per_set);
