// Tensors as the bytes of files.
#pragma once

#include "client/cli/cli.h"

struct bytes {
    void *data;
    size_t size;
};

// Of uint8 HWC with one to four channels. Free the data.
struct bytes encode_png(const struct augd_tensor *picture, bool small);
struct bytes encode_npy(const struct augd_tensor *tensor, enum augd_layout layout);
