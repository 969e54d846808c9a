#include "client/gather.h"

#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "proto/tensor.h"

#define INLINE static inline __attribute__((always_inline))

static bool is_interleaved(const struct augd_tensor *tensor) {
    return tensor->channels > 1 && labs(tensor->channel_stride) <= labs(tensor->pixel_stride);
}

struct augd_tensor gather_form(const struct augd_tensor *tensor, void *data) {
    return tensor_packed(data, tensor->type, tensor->height, tensor->width, tensor->channels,
                         is_interleaved(tensor) ? AUGD_HWC : AUGD_CHW);
}

bool gather_is_packed(const struct augd_tensor *tensor) {
    struct augd_tensor form = gather_form(tensor, NULL);
    return (tensor->height == 1 || tensor->row_stride == form.row_stride) &&
           (tensor->width == 1 || tensor->pixel_stride == form.pixel_stride) &&
           (tensor->channels == 1 || tensor->channel_stride == form.channel_stride);
}

// One row of one plane, or of all channels when they are interleaved.
struct row {
    ptrdiff_t width, channels, size, pixel_stride, channel_stride;
};

INLINE void copy_elements(uint8_t *restrict to, const uint8_t *restrict from, struct row row) {
    for (ptrdiff_t x = 0; x < row.width; x++)
        for (ptrdiff_t c = 0; c < row.channels; c++)
            memcpy(to + (x * row.channels + c) * row.size,
                   from + x * row.pixel_stride + c * row.channel_stride, (size_t)row.size);
}

// With constants for all but the width, the compiler unrolls the loop and shuffles whole vectors.
INLINE void copy_any_row(uint8_t *to, const uint8_t *from, struct row row) {
    ptrdiff_t width = row.width, pixel = row.pixel_stride, channel = row.channel_stride;
    bool rgb = row.size == 1 && row.channels == 3;
    if (rgb && pixel == 3 && channel == -1) // OpenCV's BGR, reversed
        copy_elements(to, from, (struct row){width, 3, 1, 3, -1});
    else if (rgb && pixel == 4 && channel == 1) // RGBA without its alpha
        copy_elements(to, from, (struct row){width, 3, 1, 4, 1});
    else if (rgb && channel == 1) // flipped, transposed or thinned out
        copy_elements(to, from, (struct row){width, 1, 3, pixel, 0});
    else if (rgb)
        copy_elements(to, from, (struct row){width, 3, 1, pixel, channel});
    else if (row.size == 4 && row.channels == 3)
        copy_elements(to, from, (struct row){width, 3, 4, pixel, channel});
    else if (row.size == 1 && row.channels == 1 && pixel == -1) // a flipped plane
        copy_elements(to, from, (struct row){width, 1, 1, -1, 0});
    else if (row.size == 1 && row.channels == 1)
        copy_elements(to, from, (struct row){width, 1, 1, pixel, 0});
    else if (row.size == 1)
        copy_elements(to, from, (struct row){width, row.channels, 1, pixel, channel});
    else if (row.size == 2)
        copy_elements(to, from, (struct row){width, row.channels, 2, pixel, channel});
    else if (row.size == 4)
        copy_elements(to, from, (struct row){width, row.channels, 4, pixel, channel});
    else
        copy_elements(to, from, (struct row){width, row.channels, 8, pixel, channel});
}

#ifdef __x86_64__
// Baseline x86-64 cannot shuffle bytes.
__attribute__((target("avx2"))) static void copy_row_avx2(uint8_t *to, const uint8_t *from, struct row row) {
    copy_any_row(to, from, row);
}

// Ordinary stores first read each line that they fill, which is a third of the traffic.
__attribute__((target("avx2"))) static size_t stream_avx2(uint8_t *to, const uint8_t *from, size_t size) {
    size_t done = 0;
    for (; done + sizeof(__m256i) <= size; done += sizeof(__m256i))
        _mm256_stream_si256((__m256i *)(to + done), _mm256_loadu_si256((const __m256i *)(from + done)));
    _mm_sfence();
    return done;
}
#endif

static void copy_packed(uint8_t *to, const uint8_t *from, size_t size, bool past_cache) {
    size_t done = 0;
#ifdef __x86_64__
    if (past_cache && __builtin_cpu_supports("avx2"))
        done = stream_avx2(to, from, size);
#endif
    (void)past_cache;
    memcpy(to + done, from + done, size - done);
}

static void copy_row(uint8_t *to, const uint8_t *from, struct row row) {
    if (row.pixel_stride == row.channels * row.size && (row.channels == 1 || row.channel_stride == row.size))
        memcpy(to, from, (size_t)(row.width * row.pixel_stride));
#ifdef __x86_64__
    else if (__builtin_cpu_supports("avx2"))
        copy_row_avx2(to, from, row);
#endif
    else
        copy_any_row(to, from, row);
}

struct augd_tensor gather(const struct augd_tensor *tensor, void *data, bool past_cache) {
    struct augd_tensor packed = gather_form(tensor, data);
    if (!tensor_bytes(tensor))
        return packed;
    if (gather_is_packed(tensor)) {
        copy_packed(data, tensor->data, tensor_bytes(tensor), past_cache);
        return packed;
    }
    int32_t planes = is_interleaved(tensor) ? 1 : tensor->channels;
    struct row row = {tensor->width, tensor->channels / planes, (ptrdiff_t)type_size(tensor->type),
                      tensor->pixel_stride, tensor->channel_stride};
    for (int32_t plane = 0; plane < planes; plane++)
        for (int32_t y = 0; y < tensor->height; y++)
            copy_row(tensor_at(&packed, 0, y, plane), tensor_at(tensor, 0, y, plane), row);
    return packed;
}
