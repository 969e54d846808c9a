// Vectors as rows of 128-bit quarters: the cheap way to fetch short runs of words from scattered places.
#pragma once

#include "server/cpu/kernels/simd.h"

enum { QUARTERS = VECTOR / 4 };

typedef int32_t quarter __attribute__((vector_size(16)));
typedef int64_t two_halves __attribute__((vector_size(16)));

// The same shuffle in every quarter; 0 to 3 choose from `a`, VECTOR to VECTOR + 3 from `b`.
#define FOUR_FROM(at, i, j, k, l) (at) + (i), (at) + (j), (at) + (k), (at) + (l)
#if VECTOR == 16
#define SHUFFLE_QUARTERS(a, b, ...)                                                                          \
    __builtin_shufflevector(a, b, FOUR_FROM(0, __VA_ARGS__), FOUR_FROM(4, __VA_ARGS__),                      \
                            FOUR_FROM(8, __VA_ARGS__), FOUR_FROM(12, __VA_ARGS__))
#elif VECTOR == 8
#define SHUFFLE_QUARTERS(a, b, ...)                                                                          \
    __builtin_shufflevector(a, b, FOUR_FROM(0, __VA_ARGS__), FOUR_FROM(4, __VA_ARGS__))
#else
#define SHUFFLE_QUARTERS(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#endif

FUNCTION vint join_quarters(const quarter *parts) {
#if VECTOR == 16
    __m512i joined = _mm512_castsi128_si512((__m128i)parts[0]);
    joined = _mm512_inserti32x4(joined, (__m128i)parts[1], 1);
    joined = _mm512_inserti32x4(joined, (__m128i)parts[2], 2);
    return (vint)_mm512_inserti32x4(joined, (__m128i)parts[3], 3);
#elif VECTOR == 8
    return (vint)_mm256_set_m128i((__m128i)parts[1], (__m128i)parts[0]);
#else
    return parts[0];
#endif
}

// Each quarter of the four vectors is a 4x4 matrix.
FUNCTION void transpose_quarters(const vint *rows, vint *columns) {
    vint halves[4];
    for (int i = 0; i < 2; i++) {
        halves[i] = SHUFFLE_QUARTERS(rows[2 * i], rows[2 * i + 1], 0, VECTOR, 1, VECTOR + 1);
        halves[2 + i] = SHUFFLE_QUARTERS(rows[2 * i], rows[2 * i + 1], 2, VECTOR + 2, 3, VECTOR + 3);
    }
    for (int i = 0; i < 2; i++) {
        columns[2 * i] = SHUFFLE_QUARTERS(halves[2 * i], halves[2 * i + 1], 0, 1, VECTOR, VECTOR + 1);
        columns[2 * i + 1] = SHUFFLE_QUARTERS(halves[2 * i], halves[2 * i + 1], 2, 3, VECTOR + 2, VECTOR + 3);
    }
}

// One quarter: 4 / `words` runs of that many words, each at base + scale * its index.
FUNCTION quarter fetch_quarter(int words, const uint8_t *base, const int32_t *index, int scale) {
    if (words == 4) {
        quarter run;
        memcpy(&run, base + (ptrdiff_t)index[0] * scale, sizeof run);
        return run;
    }
    if (words == 2) {
        int64_t runs[2];
        for (int i = 0; i < 2; i++)
            memcpy(&runs[i], base + (ptrdiff_t)index[i] * scale, sizeof *runs);
        return (quarter)(two_halves){runs[0], runs[1]};
    }
    int32_t runs[4];
    for (int i = 0; i < 4; i++)
        memcpy(&runs[i], base + (ptrdiff_t)index[i] * scale, sizeof *runs);
    return (quarter){runs[0], runs[1], runs[2], runs[3]};
}

// Quarter q holds the runs from index[4 * q] on.
FUNCTION vint fetch_vector(int words, const uint8_t *base, const int32_t *index, int scale) {
    quarter parts[QUARTERS];
    UNROLLED
    for (int part = 0; part < QUARTERS; part++)
        parts[part] = fetch_quarter(words, base, index + 4 * part, scale);
    return join_quarters(parts);
}

// Element i of to[w] is word w of the run at base + scale * index[i]. `words` is 1, 2 or 4.
FUNCTION void fetch_runs(int words, const uint8_t *base, const int32_t *index, int scale, vint *to) {
    vint rows[4];
    UNROLLED
    for (int row = 0; row < words; row++) {
        rows[row] = fetch_vector(words, base, index + row * 4 / words, scale);
    }
    if (words == 4) {
        transpose_quarters(rows, to);
    } else if (words == 2) {
        to[0] = SHUFFLE_QUARTERS(rows[0], rows[1], 0, 2, VECTOR, VECTOR + 2);
        to[1] = SHUFFLE_QUARTERS(rows[0], rows[1], 1, 3, VECTOR + 1, VECTOR + 3);
    } else {
        to[0] = rows[0];
    }
}
