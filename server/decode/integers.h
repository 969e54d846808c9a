// Integers in files that may be changing. Each byte is read once, so a value that passed a check is the value
// used.
#pragma once

#include <stdint.h>

static inline uint32_t big_endian(const volatile uint8_t *bytes, int count) {
    uint32_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint32_t little_endian(const volatile uint8_t *bytes, int count) {
    uint32_t value = 0;
    for (int i = count - 1; i >= 0; i--)
        value = value << 8 | bytes[i];
    return value;
}
