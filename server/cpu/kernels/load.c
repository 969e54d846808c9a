// From tensors of any type and strides to planar floats.
#include <float.h>

#include "server/cpu/kernels/run.h"
#include "shaders/convert.h"

FUNCTION uint32_t word_at(const uint8_t *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

FUNCTION uint32_t half_word_at(const uint8_t *from) {
    uint16_t half;
    memcpy(&half, from, sizeof half);
    return half;
}

FUNCTION float element_at(const uint8_t *from, enum augd_type type) {
    switch (type) {
    case AUGD_UINT8: return *from;
    case AUGD_UINT16: return (float)(int32_t)half_word_at(from);
    case AUGD_INT32: return (float)(int32_t)word_at(from);
    case AUGD_FLOAT16: return from_float16(half_word_at(from));
    case AUGD_BFLOAT16: return from_bfloat16(half_word_at(from));
    case AUGD_FLOAT64: return from_float64(word_at(from), word_at(from + 4));
    default: return from_float32(word_at(from));
    }
}

FUNCTION void widen_as(enum augd_type type, const uint8_t *restrict from, ptrdiff_t stride, int count,
                       float *restrict to) {
    ptrdiff_t size = (ptrdiff_t)type_size(type);
    if (stride == size)
        for (int i = 0; i < count; i++)
            to[i] = element_at(from + i * size, type);
    else
        for (int i = 0; i < count; i++)
            to[i] = element_at(from + i * stride, type);
}

static void widen(enum augd_type type, const uint8_t *from, ptrdiff_t stride, int count, float *to) {
    switch (type) {
    case AUGD_UINT8: widen_as(AUGD_UINT8, from, stride, count, to); break;
    case AUGD_UINT16: widen_as(AUGD_UINT16, from, stride, count, to); break;
    case AUGD_INT32: widen_as(AUGD_INT32, from, stride, count, to); break;
    case AUGD_FLOAT16: widen_as(AUGD_FLOAT16, from, stride, count, to); break;
    case AUGD_BFLOAT16: widen_as(AUGD_BFLOAT16, from, stride, count, to); break;
    case AUGD_FLOAT32: widen_as(AUGD_FLOAT32, from, stride, count, to); break;
    case AUGD_FLOAT64: widen_as(AUGD_FLOAT64, from, stride, count, to); break;
    }
}

static void separate(int step, int lanes, const float *from, int count, float *to, ptrdiff_t pitch) {
    if (step == 3 && lanes == 3)
        separate_as(sizeof *to, 3, 3, from, count, to, pitch);
    else if (step == 4 && lanes == 4)
        separate_as(sizeof *to, 4, 4, from, count, to, pitch);
    else if (step == 2 && lanes == 2)
        separate_as(sizeof *to, 2, 2, from, count, to, pitch);
    else
        for (int lane = 0; lane < lanes; lane++)
            separate_as(sizeof *to, step, 1, from + lane, count, to + lane * pitch, pitch);
}

// The last vector overlaps the one before it, so `count` is at least VECTOR.
FUNCTION void load_byte_pixels(int lanes, const uint8_t *from, int count, float *to, ptrdiff_t pitch) {
    for (int next = 0; next < count; next += VECTOR) {
        int i = lesser(next, count - VECTOR);
        vint pixels = lanes == 3 ? load_triples(from + 3 * i) : load_ints(from + 4 * i);
        for (int lane = 0; lane < lanes; lane++)
            store_floats(to + lane * pitch + i, __builtin_convertvector(pixels >> 8 * lane & 255, vfloat));
    }
}

static int interleaved_step(const struct augd_tensor *tensor) {
    for (int step = 2; step <= LANES; step++)
        if (is_interleaved(tensor, step))
            return step;
    return 0;
}

void load_row(struct workspace *workspace, const struct augd_tensor *from, int x, int y, int count, float *to,
              ptrdiff_t pitch) {
    const uint8_t *start = tensor_at(from, x, y, 0);
    int lanes = from->channels, step = interleaved_step(from);
    bool byte_pixels = from->type == AUGD_UINT8 && step == lanes && count >= VECTOR;
    if (byte_pixels && lanes == 3) {
        load_byte_pixels(3, start, count, to, pitch);
    } else if (byte_pixels && lanes == 4) {
        load_byte_pixels(4, start, count, to, pitch);
    } else if (step) {
        for (int done = 0; done < count; done += STRIP_PIXELS) {
            int length = lesser(count - done, STRIP_PIXELS);
            widen(from->type, start + done * from->pixel_stride, (ptrdiff_t)type_size(from->type),
                  (length - 1) * step + lanes, workspace->flat);
            separate(step, lanes, workspace->flat, length, to + done, pitch);
        }
    } else {
        for (int lane = 0; lane < lanes; lane++)
            widen(from->type, start + lane * from->channel_stride, from->pixel_stride, count,
                  to + lane * pitch);
    }
}

bool repack_source(struct run *run) {
    const struct augd_tensor *from = &run->source;
    struct workspace *workspace = run->workspace;
    enum augd_type type = from->type == AUGD_UINT8 ? AUGD_UINT8 : AUGD_FLOAT32;
    struct destination to = {
        .tensor = tensor_packed(NULL, type, from->height, from->width, from->channels, AUGD_HWC)};
    to.tensor.data = run->repacked = blocks_take(&workspace->blocks, tensor_bytes(&to.tensor));
    if (!run->repacked)
        return false;
    for (int y = 0; y < from->height; y++) {
        prefetch_row(from, 0, lesser(y + ROWS_AHEAD, from->height - 1), from->width);
        if (type == AUGD_UINT8 && is_interleaved(from, from->channels)) {
            memcpy(tensor_at(&to.tensor, 0, y, 0), tensor_at(from, 0, y, 0), (size_t)to.tensor.row_stride);
            continue;
        }
        for (int x = 0; x < from->width; x += TILE_WIDTH) {
            int count = lesser(TILE_WIDTH, from->width - x);
            load_row(workspace, from, x, y, count, workspace->operand.lane[0], LANE_PITCH);
            store_row(workspace, workspace->operand.lane[0], &to, x, y, count);
        }
    }
    run->source = to.tensor;
    run->source_is_scratch = true;
    return true;
}

// Compared as integers, so that NaN and infinity sort beyond every number instead of being skipped.
FUNCTION int32_t ordered(int32_t bits) {
    return bits ^ (bits >> 31 & INT32_MAX);
}

bool value_range(struct workspace *workspace, const struct augd_tensor *tensor, float *low, float *high) {
    struct augd_tensor view = *tensor;
    if (is_interleaved(tensor, tensor->channels)) {
        view.width *= view.channels;
        view.channels = 1;
        view.pixel_stride = (ptrdiff_t)type_size(view.type);
    }
    int32_t least = INT32_MAX, greatest = INT32_MIN;
    for (int channel = 0; channel < view.channels; channel++) {
        for (int y = 0; y < view.height; y++) {
            for (int x = 0; x < view.width; x += TILE_WIDTH) {
                int count = lesser(TILE_WIDTH, view.width - x);
                widen(view.type, tensor_at(&view, x, y, channel), view.pixel_stride, count, workspace->flat);
                for (int i = 0; i < count; i++) {
                    int32_t key = ordered((int32_t)float_bits(workspace->flat[i]));
                    least = lesser(least, key);
                    greatest = greater(greatest, key);
                }
            }
        }
    }
    *low = bits_float((uint)ordered(least));
    *high = bits_float((uint)ordered(greatest));
    return *low >= -FLT_MAX && *high <= FLT_MAX;
}
