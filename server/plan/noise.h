// The keys of STEP_NOISE. A pixel's counter is y * width + x on the canvas of its noise node.
#pragma once

#include "proto/splitmix.h"

// The first key is the low half.
static inline uint64_t noise_key(uint64_t seed, int32_t channel) {
    return scrambled(scrambled(seed) + SPLITMIX_STRIDE * (channel + 1u));
}
