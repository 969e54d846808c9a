// SplitMix64, behind every random number. Stored seeds depend on it.
#pragma once

#include <stdint.h>

#define SPLITMIX_STRIDE 0x9e3779b97f4a7c15u

static inline uint64_t scrambled(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}
