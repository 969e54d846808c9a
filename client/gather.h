// Packing a tensor of any strides.
#pragma once

#include <stdbool.h>

#include "proto/augd_types.h"

// The same shape packed at `data`, in the layout nearest to the tensor's own.
struct augd_tensor gather_form(const struct augd_tensor *tensor, void *data);
bool gather_is_packed(const struct augd_tensor *tensor);
// Copies the pixels to `data`, which starts a cache line, and returns their gather_form().
// `past_cache` is for memory that would be evicted before it is read.
struct augd_tensor gather(const struct augd_tensor *tensor, void *data, bool past_cache);
