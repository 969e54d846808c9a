// Packing a tensor of any strides.
#pragma once

#include <stdbool.h>

#include "proto/augd_types.h"

// The same shape packed at `data`, in the layout nearest to the tensor's own.
struct augd_tensor gather_form(const struct augd_tensor *tensor, void *data);
bool gather_is_packed(const struct augd_tensor *tensor);
// Copies the pixels to `data`, and returns their gather_form().
struct augd_tensor gather(const struct augd_tensor *tensor, void *data);
