// What is left to do after a codec: EXIF turns and changes of channels. Tensors are HWC, uint8 or uint16.
#pragma once

#include <stdbool.h>

#include "proto/tensor.h"

// The part of a stored image that `window` of the upright one shows. The size given is the stored one.
struct rect stored_window(struct rect window, int32_t orientation, int32_t width, int32_t height);
// The same memory, read upright.
struct augd_tensor upright_view(struct augd_tensor stored, int32_t orientation);

// Copies between tensors of one size and type, changing channels by Pillow's rules. `to` is packed.
void convert_pixels(const struct augd_tensor *from, const struct augd_tensor *to);
// Turns a packed image of inverted CMYK into opaque RGBA.
void cmyk_to_rgba(const struct augd_tensor *image);
// Whether the colour channels agree at every pixel.
bool is_grey(const struct augd_tensor *image);
