// Writing msgpack values into a packer. Only call.c and reply.c need these.
#pragma once

#include <msgpack.h>

#include "proto/frame.h"

// A map whose size is filled in as keys are added. All of ours fit the one-byte form.
struct map {
    struct packer *packer;
    size_t at;
};

// Starts a frame, with its type and, unless 0, its id.
struct map pack_frame(struct packer *packer, const char *type, uint64_t id);
void pack_frame_end(struct packer *packer);

struct map pack_map(struct packer *packer);
// Returns the packer, for the value: pack_uint(pack_key(map, "id"), 7).
struct packer *pack_key(struct map map, const char *name);

void pack_array(struct packer *packer, size_t count);
void pack_uint(struct packer *packer, uint64_t value);
void pack_int(struct packer *packer, int64_t value);
void pack_true(struct packer *packer);
void pack_text(struct packer *packer, const char *text);
// With '?' for bytes that are not UTF-8, which some msgpack libraries refuse.
void pack_valid_text(struct packer *packer, const char *text);
void pack_bytes(struct packer *packer, const void *data, size_t size);
// Borrows the bytes, unless they are few.
void pack_pixels(struct packer *packer, const void *data, size_t size);
void pack_object(struct packer *packer, const msgpack_object *object);

// Adds the dtype, shape and layout of a packed tensor.
void pack_tensor_form(struct map map, const struct augd_tensor *tensor);
// Adds boxes and keypoints, where they are not NULL.
void pack_targets(struct map map, const float *boxes, int32_t box_count, const float *keypoints, int32_t sets,
                  int32_t per_set);
