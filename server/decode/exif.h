#pragma once

#include <stddef.h>
#include <stdint.h>

// The orientation tag, 1 to 8, in TIFF data with or without the "Exif" prefix. 1 if it is absent or
// unreadable.
int32_t exif_orientation(const uint8_t *bytes, size_t size);
