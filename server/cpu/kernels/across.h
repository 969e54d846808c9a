// The second half of READ_RESAMPLE_FIXED: from a row of 16-bit column sums to planar floats.
#pragma once

#include "server/cpu/kernels/run.h"

#define across_choose AT_LEVEL(across_choose)
#define across_prepare AT_LEVEL(across_prepare)
#define across_row AT_LEVEL(across_row)

struct across {
    const union word *starts, *weights; // the plan's, from the tile's first column
    int table_width, width, pairs, lanes;
    int first; // the source column at which the row begins
    // The row has a plane for each lane, `pitch` entries apart, or else pixels of `step` entries.
    bool planar;
    int pitch, step;
    int reach; // planar: above the distance between any two starts of one vector
    int32_t *tables;
};

// Sets `planar`, and returns how many words of `tables` the caller must provide.
size_t across_choose(struct across *across);
void across_prepare(const struct across *across);
// May read two vectors past the row.
void across_row(const struct across *across, const int16_t *row, float *to);

FUNCTION int tap_weight(int32_t pair, int tap) {
    return (int16_t)(pair >> 16 * (tap & 1));
}

#if VECTOR == 16
typedef __m512i vraw;
#define INTRINSIC(name) _mm512_##name
#elif VECTOR == 8
typedef __m256i vraw;
#define INTRINSIC(name) _mm256_##name
#endif

#if VECTOR > 4
// Each word is the sum of the products of its two halves.
FUNCTION vint multiply_pairs(vraw values, vint weights) {
    return (vint)INTRINSIC(madd_epi16)(values, (vraw)weights);
}
#endif
