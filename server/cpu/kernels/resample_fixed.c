// READ_RESAMPLE_FIXED: the resize of uint8 images. Goes down the bytes as they lie, into a row of 16-bit
// interleaved pixels, and then across that row with a whole pixel in each quarter-vector.
#include "server/cpu/kernels/quarters.h"
#include "server/cpu/kernels/run.h"
#include "shaders/convert.h"

enum { MOST_PAIRS = FIXED_MAX_TAPS / 2 };

// One output row's source rows and weights. An odd last tap repeats its row, with a weight of 0.
struct row_taps {
    const uint8_t *rows[2 * MOST_PAIRS];
    int32_t weights[MOST_PAIRS];
    int pairs;
};

struct across {
    const union word *starts, *weights; // the plan's, from the tile's first column
    int table_width, width, pairs, lanes;
    int first, step; // the source column at which the 16-bit row begins, and its entries a pixel
    bool near;       // each vector's pixels come from one load
    int32_t *offsets, *spread;
};

FUNCTION int tap_weight(int32_t pair, int tap) {
    return (int16_t)(pair >> 16 * (tap & 1));
}

static void down_plain(const struct row_taps *taps, ptrdiff_t offset, int count, int16_t *restrict to) {
    enum { CHUNK = 256 };
    for (int done = 0; done < count; done += CHUNK) {
        int length = lesser(CHUNK, count - done), sums[CHUNK] = {0};
        for (int tap = 0; tap < 2 * taps->pairs; tap++) {
            int16_t weight = (int16_t)tap_weight(taps->weights[tap / 2], tap);
            for (int i = 0; i < length; i++)
                sums[i] += weight * (int16_t)taps->rows[tap][offset + done + i];
        }
        for (int i = 0; i < length; i++)
            to[done + i] = (int16_t)fixed_column(sums[i]);
    }
}

#if VECTOR == 4

#define down down_plain

static size_t across_words(const struct across *across) {
    (void)across;
    return 0;
}

static void prepare_across(struct across *across) {
    (void)across;
}

static void across_row(const struct across *across, const int16_t *row, float *to) {
    for (int x = 0; x < across->width; x++) {
        const int16_t *from = row + (across->starts[x].i - across->first) * across->step;
        int sums[LANES] = {0};
        for (int tap = 0; tap < 2 * across->pairs; tap++, from += across->step) {
            int weight = tap_weight(across->weights[tap / 2 * across->table_width + x].i, tap);
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] += weight * from[lane];
        }
        for (int lane = 0; lane < across->lanes; lane++)
            to[lane * LANE_PITCH + x] = fixed_result(sums[lane]);
    }
}

#else

#if VECTOR == 16
typedef __m512i vraw;
#define INTRINSIC(name) _mm512_##name
#else
typedef __m256i vraw;
#define INTRINSIC(name) _mm256_##name
#endif

FUNCTION vint multiply_pairs(vraw values, vint weights) {
    return (vint)INTRINSIC(madd_epi16)(values, (vraw)weights);
}

FUNCTION vraw narrow_columns(vint low, vint high) {
    return INTRINSIC(packs_epi32)((vraw)(low >> FIXED_COLUMN_SHIFT), (vraw)(high >> FIXED_COLUMN_SHIFT));
}

FUNCTION void down_vector(int pairs, const struct row_taps *taps, ptrdiff_t offset, int16_t *to) {
    vint half = (vint){0} + (1 << (FIXED_COLUMN_SHIFT - 1)), sums[4] = {half, half, half, half};
    vraw zero = {0};
    for (int pair = 0; pair < pairs; pair++) {
        vraw upper = (vraw)load_ints(taps->rows[2 * pair] + offset);
        vraw lower = (vraw)load_ints(taps->rows[2 * pair + 1] + offset);
        vraw left = INTRINSIC(unpacklo_epi8)(upper, lower), right = INTRINSIC(unpackhi_epi8)(upper, lower);
        vint weights = (vint){0} + taps->weights[pair];
        sums[0] += multiply_pairs(INTRINSIC(unpacklo_epi8)(left, zero), weights);
        sums[1] += multiply_pairs(INTRINSIC(unpackhi_epi8)(left, zero), weights);
        sums[2] += multiply_pairs(INTRINSIC(unpacklo_epi8)(right, zero), weights);
        sums[3] += multiply_pairs(INTRINSIC(unpackhi_epi8)(right, zero), weights);
    }
    // Unpacking works within 128 bits, so the halves are put back in order.
    vraw left = narrow_columns(sums[0], sums[1]), right = narrow_columns(sums[2], sums[3]);
#if VECTOR == 16
    store_ints(to, (vint)__builtin_shufflevector(left, right, 0, 1, 8, 9, 2, 3, 10, 11));
    store_ints(to + 2 * VECTOR, (vint)__builtin_shufflevector(left, right, 4, 5, 12, 13, 6, 7, 14, 15));
#else
    store_ints(to, (vint)__builtin_shufflevector(left, right, 0, 1, 4, 5));
    store_ints(to + 2 * VECTOR, (vint)__builtin_shufflevector(left, right, 2, 3, 6, 7));
#endif
}

// The last vector overlaps the one before it, so that nothing past the row is read.
FUNCTION void down_vectors(int pairs, const struct row_taps *restrict taps, ptrdiff_t offset, int count,
                           int16_t *restrict to) {
    for (int next = 0; next < count; next += VECTOR_BYTES) {
        int i = lesser(next, count - VECTOR_BYTES);
        down_vector(pairs, taps, offset + i, to + i);
    }
}

static void down(const struct row_taps *taps, ptrdiff_t offset, int count, int16_t *to) {
    if (count < VECTOR_BYTES)
        down_plain(taps, offset, count, to);
    else if (taps->pairs == 1)
        down_vectors(1, taps, offset, count, to);
    else if (taps->pairs == 2)
        down_vectors(2, taps, offset, count, to);
    else
        down_vectors(taps->pairs, taps, offset, count, to);
}

// VECTOR outputs are summed in four vectors; this is the output in a quarter of one of them.
FUNCTION int output_in(int vector, int part) {
    return VECTOR == 16 ? 4 * vector + part : vector + 4 * part;
}

static size_t across_words(const struct across *across) {
    return (size_t)whole_vectors(across->width) * (1 + 4 * (1 + (size_t)across->pairs));
}

// Lays out, for each vector of sums, its shuffle and then its weights, each pair repeated over a pixel's
// lanes.
static void prepare_across(struct across *across) {
    int width = whole_vectors(across->width), step = across->step;
    across->spread = across->offsets + width;
    for (int x = 0; x < width; x++)
        across->offsets[x] = (across->starts[lesser(x, across->width - 1)].i - across->first) * step;
    int spread = 0;
    for (int x = 0; x < width; x += 4) {
        const int32_t *four = across->offsets + x;
        spread = greater(spread, greater(greater(four[0], four[1]), greater(four[2], four[3])) -
                                     lesser(lesser(four[0], four[1]), lesser(four[2], four[3])));
    }
    across->near = VECTOR == 16 && spread + step + across->lanes <= 2 * VECTOR;

    int32_t *to = across->spread;
    for (int first = 0; first < width; first += VECTOR) {
        for (int vector = 0; vector < 4; vector++, to += (1 + across->pairs) * VECTOR) {
            int32_t *four = across->offsets + first + 4 * vector;
            int base = across->near ? lesser(lesser(four[0], four[1]), lesser(four[2], four[3])) : 0;
            for (int part = 0; part < QUARTERS; part++) {
                int x = first + output_in(vector, part);
                for (int lane = 0; across->near && lane < 4; lane++)
                    to[4 * part + lane] = (four[part] - base + lane) * 0x10001 + (step << 16);
                for (int pair = 0; pair < across->pairs; pair++) {
                    int32_t weights =
                        across->weights[pair * across->table_width + lesser(x, across->width - 1)].i;
                    for (int lane = 0; lane < 4; lane++)
                        to[(1 + pair) * VECTOR + 4 * part + lane] = weights;
                }
            }
            if (across->near)
                four[0] = base;
        }
    }
}

// Each quarter holds its pixel's lanes, each beside the same lane of the next pixel.
FUNCTION vraw load_pairs(bool near, const int16_t *row, const int32_t *offsets, int vector, vraw shuffle) {
#if VECTOR == 16
    const int32_t *four = offsets + 4 * vector;
    if (near)
        return _mm512_permutexvar_epi16(shuffle, (vraw)load_ints(row + four[0]));
    __m256i low = _mm256_loadu2_m128i((const void *)(row + four[1]), (const void *)(row + four[0]));
    __m256i high = _mm256_loadu2_m128i((const void *)(row + four[3]), (const void *)(row + four[2]));
    return _mm512_shuffle_epi8(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1), shuffle);
#else
    (void)near;
    return _mm256_shuffle_epi8(
        _mm256_loadu2_m128i((const void *)(row + offsets[vector + 4]), (const void *)(row + offsets[vector])),
        shuffle);
#endif
}

FUNCTION void store_lanes(const vint sums[4], int lanes, float *to) {
    vint planes[LANES];
#if VECTOR == 16
    vint first_two[2], last_two[2];
    for (int i = 0; i < 2; i++) {
        first_two[i] = __builtin_shufflevector(sums[2 * i], sums[2 * i + 1], 0, 4, 8, 12, 16, 20, 24, 28, 1,
                                               5, 9, 13, 17, 21, 25, 29);
        last_two[i] = __builtin_shufflevector(sums[2 * i], sums[2 * i + 1], 2, 6, 10, 14, 18, 22, 26, 30, 3,
                                              7, 11, 15, 19, 23, 27, 31);
    }
    for (int i = 0; i < 2; i++) {
        const vint *two = i ? last_two : first_two;
        planes[2 * i] = (vint)_mm512_shuffle_i64x2((vraw)two[0], (vraw)two[1], 0x44);
        planes[2 * i + 1] = (vint)_mm512_shuffle_i64x2((vraw)two[0], (vraw)two[1], 0xee);
    }
#else
    transpose_quarters(sums, planes);
#endif
    for (int lane = 0; lane < lanes; lane++)
        store_floats(to + lane * LANE_PITCH,
                     __builtin_convertvector(planes[lane] >> FIXED_RESULT_SHIFT, vfloat));
}

FUNCTION void across_vectors(bool near, int pairs, int lanes, const struct across *restrict across,
                             const int16_t *row, float *restrict to) {
    vint within = {0};
    for (int i = 0; i < VECTOR; i++)
        within[i] = 0x01000100 + 0x02020202 * (i % 4) + 0x02020000 * across->step;
    const int32_t *spread = across->spread;
    for (int x = 0; x < across->width; x += VECTOR) {
        vint sums[4] = {{0}};
        UNROLLED
        for (int vector = 0; vector < 4; vector++, spread += (1 + pairs) * VECTOR) {
            vraw shuffle = (vraw)(near ? load_ints(spread) : within);
            for (int pair = 0; pair < pairs; pair++) {
                vraw values =
                    load_pairs(near, row + 2 * pair * across->step, across->offsets + x, vector, shuffle);
                sums[vector] += multiply_pairs(values, load_ints(spread + (1 + pair) * VECTOR));
            }
        }
        store_lanes(sums, lanes, to + x);
    }
}

FUNCTION void across_by_pairs(bool near, const struct across *across, const int16_t *row, float *to) {
    if (across->lanes > 3)
        across_vectors(near, across->pairs, 4, across, row, to);
    else if (across->pairs == 1)
        across_vectors(near, 1, 3, across, row, to);
    else if (across->pairs == 2)
        across_vectors(near, 2, 3, across, row, to);
    else if (across->pairs == 3)
        across_vectors(near, 3, 3, across, row, to);
    else
        across_vectors(near, across->pairs, 3, across, row, to);
}

static void across_row(const struct across *across, const int16_t *row, float *to) {
    if (VECTOR == 16 && across->near)
        across_by_pairs(true, across, row, to);
    else
        across_by_pairs(false, across, row, to);
}

#endif

static void find_row_taps(const struct run *run, int first, int y, struct row_taps *taps) {
    const struct pass *pass = run->pass;
    const union word *table = run->words + pass->rows_at + y;
    const uint8_t *top = tensor_at(&run->source, first, table->i, 0);
    taps->pairs = (pass->row_taps + 1) / 2;
    for (int pair = 0; pair < taps->pairs; pair++) {
        taps->weights[pair] = table[(pair + 1) * pass->height].i;
        taps->rows[2 * pair] = top + 2 * pair * run->source.row_stride;
        taps->rows[2 * pair + 1] = top + lesser(2 * pair + 1, pass->row_taps - 1) * run->source.row_stride;
    }
}

static void prefetch_rows(const struct run *run, int first, int span, int y) {
    const struct pass *pass = run->pass;
    if (y + ROWS_AHEAD >= pass->height)
        return;
    const union word *starts = run->words + pass->rows_at + y + ROWS_AHEAD;
    int advance = starts[0].i - starts[-1].i,
        fresh = lesser(advance < 0 ? -advance : advance, pass->row_taps);
    int top = starts[0].i + (advance > 0 ? pass->row_taps - fresh : 0);
    for (int row = top; row < top + fresh; row++)
        prefetch_row(&run->source, first, row, span);
}

static void interleave_planes(const int16_t *restrict planes, int pitch, int count, int16_t *restrict to) {
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < LANES; lane++)
            to[LANES * i + lane] = planes[lane * pitch + i];
}

bool read_resample_fixed(struct run *run) {
    const struct pass *pass = run->pass;
    const struct augd_tensor *source = &run->source;
    bool interleaved = source->pixel_stride <= LANES && is_interleaved(source, (int)source->pixel_stride);
    bool planar = !interleaved && is_planar(source);
    if (!interleaved && !planar && !repack_source(run))
        return false;

    const union word *starts = run->words + pass->columns_at + run->x;
    int first = starts[0].i, last = first;
    for (int x = 0; x < run->width; x++) {
        first = lesser(first, starts[x].i);
        last = greater(last, starts[x].i);
    }
    struct across across = {.starts = starts,
                            .weights = starts + pass->width,
                            .table_width = pass->width,
                            .width = run->width,
                            .pairs = (pass->column_taps + 1) / 2,
                            .lanes = pass->read_lanes,
                            .first = first,
                            .step = planar ? LANES : (int)source->pixel_stride};
    int span = last + pass->column_taps - first, pitch = whole_vectors(span) + VECTOR_BYTES;
    int bytes = planar ? span : (span - 1) * across.step + source->channels;
    size_t row_size = (size_t)pitch * LANES * sizeof(int16_t);
    int16_t *row =
        blocks_take(&run->workspace->blocks, 2 * row_size + across_words(&across) * sizeof(int32_t));
    if (!row)
        return false;
    int16_t *planes = row + pitch * LANES;
    across.offsets = (int32_t *)(planes + pitch * LANES);
    prepare_across(&across);

    for (int y = 0; y < pass->height; y++) {
        struct row_taps taps;
        find_row_taps(run, first, y, &taps);
        prefetch_rows(run, first, span, y);
        if (planar) {
            for (int lane = 0; lane < source->channels; lane++)
                down(&taps, lane * source->channel_stride, bytes, planes + lane * pitch);
            interleave_planes(planes, pitch, whole_vectors(span), row);
        } else {
            down(&taps, 0, bytes, row);
        }
        across_row(&across, row, next_row(run));
        row_done(run);
    }
    blocks_give(&run->workspace->blocks, row);
    return true;
}
