// Element types and tensor views.
#pragma once

#include "proto/augd_types.h"

struct rect {
    int32_t x, y, width, height;
};

static inline size_t type_size(enum augd_type type) {
    switch (type) {
    case AUGD_UINT8: return 1;
    case AUGD_FLOAT16:
    case AUGD_BFLOAT16:
    case AUGD_UINT16: return 2;
    case AUGD_FLOAT64: return 8;
    default: return 4;
    }
}

static inline struct augd_tensor tensor_packed(void *data, enum augd_type type, int32_t height, int32_t width,
                                               int32_t channels, enum augd_layout layout) {
    ptrdiff_t size = (ptrdiff_t)type_size(type);
    ptrdiff_t pixel = layout == AUGD_HWC ? size * channels : size;
    ptrdiff_t channel = layout == AUGD_HWC ? size : size * height * width;
    return (struct augd_tensor){data, type, height, width, channels, pixel * width, pixel, channel};
}

// The size of the same pixels, packed.
static inline size_t tensor_bytes(const struct augd_tensor *tensor) {
    return type_size(tensor->type) * (size_t)tensor->height * (size_t)tensor->width *
           (size_t)tensor->channels;
}

static inline uint8_t *tensor_at(const struct augd_tensor *tensor, int32_t x, int32_t y, int32_t channel) {
    return (uint8_t *)tensor->data + y * tensor->row_stride + x * tensor->pixel_stride +
           channel * tensor->channel_stride;
}

static inline struct augd_tensor tensor_window(const struct augd_tensor *tensor, struct rect window) {
    struct augd_tensor view = *tensor;
    view.data = tensor_at(tensor, window.x, window.y, 0);
    view.width = window.width;
    view.height = window.height;
    return view;
}
