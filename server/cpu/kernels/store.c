// From planar floats to tensors of any type and layout.
#include "server/cpu/kernels/run.h"
#include "shaders/convert.h"

FUNCTION void store_element(enum augd_type type, float value, uint8_t *to) {
    switch (type) {
    case AUGD_UINT8: *to = (uint8_t)to_uint8(value); break;
    case AUGD_UINT16: memcpy(to, &(uint16_t){(uint16_t)to_uint16(value)}, 2); break;
    case AUGD_FLOAT16: memcpy(to, &(uint16_t){(uint16_t)to_float16(value)}, 2); break;
    case AUGD_BFLOAT16: memcpy(to, &(uint16_t){(uint16_t)to_bfloat16(value)}, 2); break;
    case AUGD_INT32: memcpy(to, &(uint32_t){to_int32(value)}, 4); break;
    default: memcpy(to, &(uint32_t){to_float32(value)}, 4); break;
    }
}

FUNCTION void narrow_as(enum augd_type type, const float *restrict from, int count, uint8_t *restrict to,
                        ptrdiff_t stride) {
    ptrdiff_t size = (ptrdiff_t)type_size(type);
    if (stride == size)
        for (int i = 0; i < count; i++)
            store_element(type, from[i], to + i * size);
    else
        for (int i = 0; i < count; i++)
            store_element(type, from[i], to + i * stride);
}

static void narrow(enum augd_type type, const float *from, int count, uint8_t *to, ptrdiff_t stride) {
    switch (type) {
    case AUGD_UINT8: narrow_as(AUGD_UINT8, from, count, to, stride); break;
    case AUGD_UINT16: narrow_as(AUGD_UINT16, from, count, to, stride); break;
    case AUGD_INT32: narrow_as(AUGD_INT32, from, count, to, stride); break;
    case AUGD_FLOAT16: narrow_as(AUGD_FLOAT16, from, count, to, stride); break;
    case AUGD_BFLOAT16: narrow_as(AUGD_BFLOAT16, from, count, to, stride); break;
    default: narrow_as(AUGD_FLOAT32, from, count, to, stride); break;
    }
}

// Streams the whole cache lines and stores the ends, since a part of a line streams slowly.
FUNCTION void stream_as(enum augd_type type, const float *from, int count, uint8_t *to) {
    int size = (int)type_size(type), a_line = CACHE_LINE / size;
    int done = lesser(count, (int)(-(uintptr_t)to % CACHE_LINE) / size);
    if (done)
        narrow(type, from, done, to, size);
    for (; done + a_line <= count; done += a_line) {
        uint8_t line[CACHE_LINE];
#pragma GCC unroll 1
        for (int i = 0; i < a_line; i++)
            store_element(type, from[done + i], line + i * size);
        for (int at = 0; at < CACHE_LINE; at += VECTOR_BYTES)
            stream_floats(to + done * size + at, load_floats(line + at));
    }
    if (done < count)
        narrow(type, from + done, count - done, to + done * size, size);
}

static void store_packed(const struct destination *to, const float *from, int count, uint8_t *start) {
    enum augd_type type = to->tensor.type;
    bool streamed = to->streamed && (uintptr_t)start % type_size(type) == 0;
    if (streamed && type == AUGD_FLOAT32)
        stream_as(AUGD_FLOAT32, from, count, start);
    else if (streamed && type == AUGD_FLOAT16)
        stream_as(AUGD_FLOAT16, from, count, start);
    else if (streamed && type == AUGD_BFLOAT16)
        stream_as(AUGD_BFLOAT16, from, count, start);
    else
        narrow(type, from, count, start, (ptrdiff_t)type_size(type));
}

FUNCTION void interleave_as(int lanes, const float *restrict from, int count, float *restrict to) {
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < lanes; lane++)
            to[lanes * i + lane] = from[lane * LANE_PITCH + i];
}

static void interleave(int lanes, const float *from, int count, float *to) {
    if (lanes == 2)
        interleave_as(2, from, count, to);
    else if (lanes == 3)
        interleave_as(3, from, count, to);
    else
        interleave_as(4, from, count, to);
}

static void store_byte_triples(const float *restrict from, int count, uint32_t *restrict pixels,
                               uint8_t *to) {
    for (int i = 0; i < whole_vectors(count); i++)
        pixels[i] = to_uint8(from[i]) | to_uint8(from[LANE_PITCH + i]) << 8 |
                    to_uint8(from[2 * LANE_PITCH + i]) << 16;
    for (int next = 0; next < count; next += VECTOR) {
        int i = lesser(next, count - VECTOR);
        store_triples(to + 3 * i, load_ints(pixels + i));
    }
}

void store_row(struct workspace *workspace, const float *from, const struct destination *to, int x, int y,
               int count) {
    const struct augd_tensor *tensor = &to->tensor;
    uint8_t *start = tensor_at(tensor, x, y, 0);
    int lanes = tensor->channels;
    if (is_planar(tensor)) {
        for (int lane = 0; lane < lanes; lane++)
            store_packed(to, from + lane * LANE_PITCH, count, start + lane * tensor->channel_stride);
    } else if (!is_interleaved(tensor, lanes)) {
        for (int lane = 0; lane < lanes; lane++)
            narrow(tensor->type, from + lane * LANE_PITCH, count, start + lane * tensor->channel_stride,
                   tensor->pixel_stride);
    } else if (tensor->type == AUGD_UINT8 && lanes == 3 && count >= VECTOR) {
        store_byte_triples(from, count, (uint32_t *)workspace->indices, start);
    } else {
        interleave(lanes, from, whole_vectors(count), workspace->flat);
        store_packed(to, workspace->flat, count * lanes, start);
    }
}
