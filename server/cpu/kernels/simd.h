// Vectors of the instruction set being compiled, and the few operations that C cannot spell.
#pragma once

#include <stddef.h>

#include "shaders/dialect.h"

#if defined(__AVX512BW__)
#define VECTOR 16
#define AT_LEVEL(name) name##_avx512
#elif defined(__AVX2__)
#define VECTOR 8
#define AT_LEVEL(name) name##_avx2
#else
#define VECTOR 4
#define AT_LEVEL(name) name##_baseline
#endif

#if VECTOR > 4
#include <immintrin.h>
#endif

enum { VECTOR_BYTES = 4 * VECTOR, CACHE_LINE = 64 };

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));

// Keeps small arrays of vectors in registers. Sanitizers' checks leave loops that cannot be unrolled.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 4")
#endif
// No pass of the loop that follows reads what another writes.
#if defined(__clang__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
// Loading a stored vector's elements is faster than the extractions that a compiler would put in its place.
#define FROM_MEMORY(array) __asm__("" : "+m"(array))

FUNCTION int whole_vectors(int count) {
    return (count + VECTOR - 1) & -VECTOR;
}

FUNCTION int lesser(int a, int b) {
    return a < b ? a : b;
}

FUNCTION int greater(int a, int b) {
    return a > b ? a : b;
}

FUNCTION vfloat load_floats(const void *from) {
    vfloat vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

FUNCTION vint load_ints(const void *from) {
    return (vint)load_floats(from);
}

FUNCTION void store_floats(void *to, vfloat vector) {
    memcpy(to, &vector, sizeof vector);
}

FUNCTION void store_ints(void *to, vint vector) {
    store_floats(to, (vfloat)vector);
}

FUNCTION bool any_negative(vint vector) {
#if VECTOR == 16
    return _mm512_movepi32_mask((__m512i)vector) != 0;
#elif VECTOR == 8
    return _mm256_movemask_ps((__m256)vector) != 0;
#else
    return (vector[0] | vector[1] | vector[2] | vector[3]) < 0;
#endif
}

// Each element of `mask` is all ones or all zeros.
FUNCTION vfloat fill_where(vint mask, float fill, vfloat values) {
    return (vfloat)(((vint)values & ~mask) | (mask & (int32_t)float_bits(fill)));
}

FUNCTION void prefetch(const uint8_t *start, ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < bytes; at += CACHE_LINE) {
        __builtin_prefetch(start + at);
        __asm__ volatile(""); // GCC drops a loop that only prefetches
    }
}

// Splits pixels of `step` elements of `size` bytes into `lanes` planes, `pitch` elements apart.
FUNCTION void separate_as(size_t size, int step, int lanes, const void *from, int count, void *to,
                          ptrdiff_t pitch) {
    INDEPENDENT
    for (ptrdiff_t i = 0; i < count; i++)
        for (int lane = 0; lane < lanes; lane++)
            memcpy((char *)to + (lane * pitch + i) * size, (const char *)from + (step * i + lane) * size,
                   size);
}

// Bypasses the cache where it can; `to` is aligned to a vector.
FUNCTION void stream_floats(void *to, vfloat vector) {
#if VECTOR == 16
    _mm512_stream_ps(to, vector);
#elif VECTOR == 8
    _mm256_stream_ps(to, vector);
#else
    store_floats(to, vector);
#endif
}

// Up to this reach, permuting whole vectors is several times faster than the gather instruction.
enum { PERMUTED_REACH = VECTOR == 16 ? 256 : 32 };

// from[index], where every index is below `reach`. May read all PERMUTED_REACH floats, whatever the indices.
FUNCTION vfloat pick(const float *from, vint index, int reach) {
#if VECTOR == 16
    __m512i at = (__m512i)index;
    if (reach <= 16)
        return _mm512_permutexvar_ps(at, load_floats(from));
    if (reach > PERMUTED_REACH)
        return _mm512_i32gather_ps(at, from, 4);
    __m512 picked = _mm512_permutex2var_ps(load_floats(from), at, load_floats(from + 16));
    for (int part = 32; part < reach; part += 32)
        picked = _mm512_mask_mov_ps(
            picked, _mm512_cmpge_epi32_mask(at, _mm512_set1_epi32(part)),
            _mm512_permutex2var_ps(load_floats(from + part), at, load_floats(from + part + 16)));
    return picked;
#else
#if VECTOR == 8
    if (reach <= PERMUTED_REACH) {
        __m256 picked = _mm256_permutevar8x32_ps(load_floats(from), (__m256i)index);
        for (int part = 8; part < reach; part += 8)
            picked =
                _mm256_blendv_ps(picked, _mm256_permutevar8x32_ps(load_floats(from + part), (__m256i)index),
                                 (__m256)(index >= part));
        return picked;
    }
#endif
    (void)reach;
    vfloat picked = {0};
    for (int i = 0; i < VECTOR; i++)
        picked[i] = from[index[i]];
    return picked;
#endif
}

// A vector of three-byte pixels, each widened to a word with a zero on top, and back.
#if VECTOR == 16
static const __mmask16 TRIPLE_WORDS = 0x0fff;

FUNCTION vint load_triples(const uint8_t *from) {
    __m512i spread =
        _mm512_permutexvar_epi32((__m512i)(vint){0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0},
                                 _mm512_maskz_loadu_epi32(TRIPLE_WORDS, from));
    __m128i widen = _mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1);
    return (vint)_mm512_shuffle_epi8(spread, _mm512_broadcast_i32x4(widen));
}

FUNCTION void store_triples(uint8_t *to, vint pixels) {
    __m128i narrow = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    __m512i packed =
        _mm512_permutexvar_epi32((__m512i)(vint){0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0},
                                 _mm512_shuffle_epi8((__m512i)pixels, _mm512_broadcast_i32x4(narrow)));
    _mm512_mask_storeu_epi32(to, TRIPLE_WORDS, packed);
}
#elif VECTOR == 8
FUNCTION vint load_triples(const uint8_t *from) {
    __m256i halves = _mm256_loadu2_m128i((const void *)(from + 8), (const void *)from);
    return (vint)_mm256_shuffle_epi8(halves,
                                     _mm256_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1, 4,
                                                      5, 6, -1, 7, 8, 9, -1, 10, 11, 12, -1, 13, 14, 15, -1));
}

FUNCTION void store_triples(uint8_t *to, vint pixels) {
    __m128i narrow = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    __m256i packed =
        _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8((__m256i)pixels, _mm256_set_m128i(narrow, narrow)),
                                    (__m256i)(vint){0, 1, 2, 4, 5, 6, 0, 0});
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(packed));
    _mm_storeu_si64(to + 16, _mm256_extracti128_si256(packed, 1));
}
#else
FUNCTION vint load_triples(const uint8_t *from) {
    vint pixels = {0};
    for (int i = 0; i < VECTOR; i++)
        pixels[i] = from[3 * i] | from[3 * i + 1] << 8 | from[3 * i + 2] << 16;
    return pixels;
}

FUNCTION void store_triples(uint8_t *to, vint pixels) {
    for (int i = 0; i < VECTOR; i++)
        memcpy(to + 3 * i, &(int32_t){pixels[i]}, 3);
}
#endif
