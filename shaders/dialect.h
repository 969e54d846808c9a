// The few words that let one header compile as both C and GLSL.
//
// Code in this dialect is exact: integers, and floats with only add, subtract, multiply, compare, floor and
// conversions that need no rounding. Every float result is declared `real`, which forbids contraction.
#ifndef AUGD_DIALECT_H
#define AUGD_DIALECT_H

#ifdef VULKAN

#define FUNCTION
#define real precise float
#define to_float(x) float(x)
#define to_int(x) int(x)
#define to_uint(x) uint(x)
#define float_bits(x) floatBitsToUint(x)
#define bits_float(x) uintBitsToFloat(x)
#define magnitude(x) abs(x)
#define round_down(x) floor(x)

// GLSL's own min() and max() may give either operand when one is NaN.
float minimum(float a, float b) {
    return a < b ? a : b;
}

float maximum(float a, float b) {
    return a > b ? a : b;
}

// A plan's words are a base index into a buffer. The shader defines these two.
#define words_ref int
uint word_uint(words_ref words, int at);
void set_word_uint(words_ref words, int at, uint value);

#else

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "shaders/records.h"

#define FUNCTION static inline __attribute__((always_inline))
typedef float real;
typedef unsigned int uint;
typedef union word *words_ref;
#define to_float(x) ((float)(x))
#define to_int(x) ((int)(x))
#define to_uint(x) ((uint)(x))
#define magnitude(x) __builtin_fabsf(x)

FUNCTION uint float_bits(float value) {
    uint bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

FUNCTION float bits_float(uint bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A NaN in `a` gives `b`, so a clamped index is safe even when a client rewrites its pixels mid-run.
FUNCTION float minimum(float a, float b) {
    return a < b ? a : b;
}

FUNCTION float maximum(float a, float b) {
    return a > b ? a : b;
}

FUNCTION float round_down(float value) {
#if defined(__x86_64__) && !defined(__SSE4_1__)
    // Without a floor instruction loops would stay scalar. Adding 2^23 rounds away the fraction.
    float shift = __builtin_copysignf(8388608.0f, value);
    float nearest = magnitude(value) < 8388608.0f ? (value + shift) - shift : value;
    return nearest - (nearest > value ? 1.0f : 0.0f);
#else
    return __builtin_floorf(value);
#endif
}

FUNCTION uint word_uint(const union word *words, int at) {
    return words[at].u;
}

FUNCTION void set_word_uint(words_ref words, int at, uint value) {
    words[at].u = value;
}

#endif

FUNCTION real word_float(words_ref words, int at) {
    return bits_float(word_uint(words, at));
}

FUNCTION void set_word_float(words_ref words, int at, float value) {
    set_word_uint(words, at, float_bits(value));
}

#endif
