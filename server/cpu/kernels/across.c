// Three ways across. AVX-512 permutes a plane's neighbouring entries into place while a vector's outputs lie
// close together. Otherwise each quarter of a vector sums one whole pixel. The baseline is the plain twin.
#include "server/cpu/kernels/across.h"
#include "server/cpu/kernels/quarters.h"
#include "shaders/convert.h"

enum { ENTRIES = 2 * VECTOR }; // of the row, in one vector

// Outputs past the tile's end repeat its last.
FUNCTION int start_of(const struct across *across, int x) {
    return across->starts[lesser(x, across->width - 1)].i - across->first;
}

FUNCTION int32_t weights_of(const struct across *across, int pair, int x) {
    return across->weights[pair * across->table_width + lesser(x, across->width - 1)].i;
}

FUNCTION int least_start(const struct across *across, int x) {
    int least = start_of(across, x);
    for (int i = 1; i < VECTOR; i++)
        least = lesser(least, start_of(across, x + i));
    return least;
}

size_t across_choose(struct across *across) {
    across->reach = 0;
    for (int x = 0; VECTOR == 16 && x < across->width; x += VECTOR)
        for (int i = 0, least = least_start(across, x); i < VECTOR; i++)
            across->reach = greater(across->reach, start_of(across, x + i) - least + 1);
    across->planar = VECTOR == 16 && across->reach < 2 * ENTRIES;
    return (size_t)whole_vectors(across->width) * (2 + 4 * (size_t)across->pairs);
}

#if VECTOR == 4

void across_prepare(const struct across *across) {
    for (int x = 0; x < across->width; x++)
        across->tables[x] = start_of(across, x) * across->step;
}

void across_row(const struct across *across, const int16_t *row, float *to) {
    for (int x = 0; x < across->width; x++) {
        const int16_t *from = row + across->tables[x];
        int sums[LANES] = {0};
        for (int tap = 0; tap < 2 * across->pairs; tap++, from += across->step) {
            int weight = tap_weight(weights_of(across, tap / 2, x), tap);
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] += weight * from[lane];
        }
        for (int lane = 0; lane < across->lanes; lane++)
            to[lane * LANE_PITCH + x] = fixed_result(sums[lane]);
    }
}

#else

// The tables are an offset into the row for each output, then for each vector of outputs its vectors of
// constants: for planes the permutation and each pair's weights, for pixels four vectors of weights a pair.
void across_prepare(const struct across *across) {
    int width = whole_vectors(across->width);
    int32_t *offsets = across->tables, *to = offsets + width;
    for (int x = 0; x < width; x += VECTOR) {
        int least = across->planar ? least_start(across, x) : 0;
        for (int i = 0; i < VECTOR; i++) {
            offsets[x + i] = across->planar ? least : start_of(across, x + i) * across->step;
            if (across->planar)
                *to++ = (start_of(across, x + i) - least) * 0x10001 + 0x10000;
        }
        for (int pair = 0; pair < across->pairs; pair++) {
            for (int i = 0; across->planar && i < VECTOR; i++)
                *to++ = weights_of(across, pair, x + i);
            for (int i = 0; !across->planar && i < VECTOR; i++, to += 4)
                for (int lane = 0; lane < 4; lane++)
                    to[lane] = weights_of(across, pair, x + i / QUARTERS + i % QUARTERS * 4);
        }
    }
}

FUNCTION void store_sums(const vint *sums, int lanes, float *to) {
    for (int lane = 0; lane < lanes; lane++)
        store_floats(to + lane * LANE_PITCH,
                     __builtin_convertvector(sums[lane] >> FIXED_RESULT_SHIFT, vfloat));
}

#if VECTOR == 16
FUNCTION void across_planes(int pairs, int lanes, const struct across *restrict across, const int16_t *row,
                            float *restrict to) {
    const int32_t *constants = across->tables + whole_vectors(across->width);
    bool near = across->reach < ENTRIES;
    for (int x = 0; x < across->width; x += VECTOR, constants += (1 + pairs) * VECTOR) {
        vraw order = (vraw)load_ints(constants);
        vint sums[LANES] = {{0}};
        for (int pair = 0; pair < pairs; pair++) {
            UNROLLED
            for (int lane = 0; lane < lanes; lane++) {
                const int16_t *from = row + lane * across->pitch + across->tables[x] + 2 * pair;
                vraw first = (vraw)load_ints(from);
                vraw values = near ? _mm512_permutexvar_epi16(order, first)
                                   : _mm512_permutex2var_epi16(first, order, (vraw)load_ints(from + ENTRIES));
                sums[lane] += multiply_pairs(values, load_ints(constants + (1 + pair) * VECTOR));
            }
        }
        store_sums(sums, lanes, to + x);
    }
}
#endif

FUNCTION void across_pixels(int pairs, int lanes, const struct across *restrict across, const int16_t *row,
                            float *restrict to) {
    // Puts each of a pixel's lanes beside the same lane of the next pixel.
    vint order = {0};
    for (int i = 0; i < VECTOR; i++)
        order[i] = 0x01000100 + 0x02020202 * (i % 4) + 0x02020000 * across->step;
    const int32_t *weights = across->tables + whole_vectors(across->width);
    for (int x = 0; x < across->width; x += VECTOR) {
        vint sums[4] = {{0}}, planes[LANES];
        for (int pair = 0; pair < pairs; pair++) {
            const uint8_t *from = (const uint8_t *)(row + 2 * pair * across->step);
            UNROLLED
            for (int vector = 0; vector < 4; vector++, weights += VECTOR) {
                vint pixels = fetch_vector(4, from, across->tables + x + vector, sizeof *row);
                sums[vector] +=
                    multiply_pairs(INTRINSIC(shuffle_epi8)((vraw)pixels, (vraw)order), load_ints(weights));
            }
        }
        transpose_quarters(sums, planes);
        store_sums(planes, lanes, to + x);
    }
}

FUNCTION void across_as(int pairs, int lanes, const struct across *across, const int16_t *row, float *to) {
#if VECTOR == 16
    if (across->planar) {
        across_planes(pairs, lanes, across, row, to);
        return;
    }
#endif
    across_pixels(pairs, lanes, across, row, to);
}

void across_row(const struct across *across, const int16_t *row, float *to) {
    if (across->lanes == 1)
        across_as(across->pairs, 1, across, row, to);
    else if (across->lanes != 3)
        across_as(across->pairs, LANES, across, row, to);
    else if (across->pairs == 1)
        across_as(1, 3, across, row, to);
    else if (across->pairs == 2)
        across_as(2, 3, across, row, to);
    else
        across_as(across->pairs, 3, across, row, to);
}

#endif
