// Plain data shared by the server and its clients. Installed beside <augd.h>.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum augd_type {
    AUGD_FLOAT32,
    AUGD_FLOAT16,
    AUGD_BFLOAT16,
    AUGD_UINT8,
    AUGD_UINT16,
    AUGD_INT32,   // masks only
    AUGD_FLOAT64, // input only
};

enum augd_layout { AUGD_CHW, AUGD_HWC };

// A view of pixels that it does not own. Strides are in bytes, of any sign; `data` needs no alignment.
struct augd_tensor {
    void *data;
    enum augd_type type;
    int32_t height, width, channels;
    ptrdiff_t row_stride, pixel_stride, channel_stride;
};

enum augd_status {
    AUGD_OK,
    AUGD_BAD_REQUEST,
    AUGD_BAD_RECIPE,
    AUGD_BAD_SAMPLE,
    AUGD_OVER_LIMIT,
    AUGD_NO_MEMORY,
    AUGD_TIMED_OUT,
    AUGD_CANCELLED,
    AUGD_UNAVAILABLE,
    AUGD_DENIED,
    AUGD_INTERRUPTED,
};

struct augd_error {
    enum augd_status status;
    char message[380];
};
