// Between stored elements and lanes. Every load of a float type and every store flushes tiny values.
#ifndef AUGD_CONVERT_H
#define AUGD_CONVERT_H

#include "shaders/maths.h"

#define LARGEST_LABEL 16777216.0f // floats hold every integer up to here

FUNCTION real from_float32(uint bits) {
    return flush_tiny(bits_float(bits));
}

FUNCTION real from_bfloat16(uint bits) {
    return from_float32(bits << 16);
}

FUNCTION real from_float16(uint bits) {
    uint size = bits & 0x7fffu;
    real normal = bits_float((size << 13) + (size >= 0x7c00u ? 0x70000000u : 0x38000000u));
    real subnormal = to_float(to_int(size)) * 5.96046448e-8f;
    return from_float32(float_bits(size < 0x400u ? subnormal : normal) | ((bits & 0x8000u) << 16));
}

// Rounds to nearest, ties to even; what float32 cannot hold becomes infinity.
FUNCTION real from_float64(uint low, uint high) {
    uint size = high & 0x7fffffffu;
    uint cut = ((size - 0x38000000u) << 3) | (low >> 29);
    uint rounded = cut + (((low & 0x1fffffffu) + 0x0fffffffu + (cut & 1u)) >> 29);
    uint bits = size < 0x38100000u ? 0u : (size >= 0x47f00000u ? 0x7f800000u : rounded);
    return from_float32(bits | (high & 0x80000000u));
}

// Flushes NaN too: plans keep it from arising, but its bits would differ between machines.
FUNCTION uint to_float32(float value) {
    return magnitude(value) >= TINY ? float_bits(value) : 0u;
}

FUNCTION uint to_bfloat16(float value) {
    uint bits = to_float32(value);
    return (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

// Rounds to nearest, ties to even; overflows to infinity.
FUNCTION uint to_float16(float value) {
    uint bits = to_float32(value);
    uint size = bits & 0x7fffffffu;
    uint normal = (size - 0x38000000u + 0xfffu + ((size >> 13) & 1u)) >> 13;
    // Beside 0.5 a float's last place is float16's smallest step.
    real aligned = bits_float(size) + 0.5f;
    uint rounded =
        size < 0x38800000u ? float_bits(aligned) - 0x3f000000u : (normal > 0x7c00u ? 0x7c00u : normal);
    return rounded == 0u ? 0u : rounded | ((bits >> 16) & 0x8000u);
}

FUNCTION uint to_unsigned(float value, float largest) {
    real lifted = clamp_to(value, 0.0f, largest) + 0.5f;
    return to_uint(to_int(lifted));
}

FUNCTION uint to_uint8(float value) {
    return to_unsigned(value, 255.0f);
}

FUNCTION uint to_uint16(float value) {
    return to_unsigned(value, 65535.0f);
}

FUNCTION uint to_int32(float value) {
    return to_uint(to_int(clamp_to(value, -LARGEST_LABEL, LARGEST_LABEL)));
}

// READ_RESAMPLE_FIXED keeps six fraction bits between its two directions, which fits int16 with overshoot.
#define FIXED_COLUMN_SHIFT 8
#define FIXED_RESULT_SHIFT 6

FUNCTION int fixed_column(int sum) {
    return (sum + (1 << (FIXED_COLUMN_SHIFT - 1))) >> FIXED_COLUMN_SHIFT;
}

// The shift leaves under 24 bits, so the conversion is exact.
FUNCTION real fixed_result(int sum) {
    return to_float(sum >> FIXED_RESULT_SHIFT);
}

#endif
