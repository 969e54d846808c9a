// The keys of STEP_NOISE. A pixel's counter is y * width + x on the canvas of its noise node.
#pragma once

#include <stdint.h>

// SplitMix64's output function.
static inline uint64_t scrambled(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

// The first key is the low half.
static inline uint64_t noise_key(uint64_t seed, int32_t channel) {
    return scrambled(scrambled(seed) + 0x9e3779b97f4a7c15u * (channel + 1u));
}
