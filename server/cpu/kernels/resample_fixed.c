// READ_RESAMPLE_FIXED: the resize of uint8 images. Goes down the bytes as they lie, into a row of 16-bit
// sums, and hands that to across.c.
#include "server/cpu/kernels/across.h"
#include "shaders/convert.h"

enum { MOST_PAIRS = FIXED_MAX_TAPS / 2 };

// One output row's source rows and weights. An odd last tap repeats its row, with a weight of 0.
struct row_taps {
    const uint8_t *rows[2 * MOST_PAIRS];
    int32_t weights[MOST_PAIRS];
    int pairs;
};

static void down_plain(const struct row_taps *taps, ptrdiff_t offset, int count, int16_t *restrict to) {
    enum { CHUNK = 256 };
    for (int done = 0; done < count; done += CHUNK) {
        int length = lesser(CHUNK, count - done), sums[CHUNK] = {0};
        for (int pair = 0; pair < taps->pairs; pair++) {
            const uint8_t *upper = taps->rows[2 * pair] + offset + done,
                          *lower = taps->rows[2 * pair + 1] + offset + done;
            int16_t first = (int16_t)tap_weight(taps->weights[pair], 0),
                    second = (int16_t)tap_weight(taps->weights[pair], 1);
            for (int i = 0; i < length; i++)
                sums[i] += first * (int16_t)upper[i] + second * (int16_t)lower[i];
        }
        for (int i = 0; i < length; i++)
            to[done + i] = (int16_t)fixed_column(sums[i]);
    }
}

#if VECTOR == 4

#define down down_plain

#else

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

static void separate_planes(int step, const int16_t *pixels, int count, int16_t *to, int pitch) {
    if (step == 2)
        separate_as(sizeof *to, 2, 2, pixels, count, to, pitch);
    else if (step == 3)
        separate_as(sizeof *to, 3, 3, pixels, count, to, pitch);
    else
        separate_as(sizeof *to, 4, 4, pixels, count, to, pitch);
}

// Returns the row in the form that `across` wants: `sums` itself, or `spare`.
static const int16_t *sum_columns(const struct augd_tensor *source, const struct row_taps *taps,
                                  const struct across *across, int span, int16_t *sums, int16_t *spare) {
    int step = (int)source->pixel_stride, padded = (span + VECTOR_BYTES / 2 - 1) & -(VECTOR_BYTES / 2);
    if (step > 1)
        down(taps, 0, (span - 1) * step + source->channels, sums);
    for (int lane = 0; step == 1 && lane < source->channels; lane++)
        down(taps, lane * source->channel_stride, span, sums + lane * across->pitch);
    if (across->planar ? step == 1 : step == across->step)
        return sums;
    if (across->planar)
        separate_planes(step, sums, padded, spare, across->pitch);
    else
        interleave_planes(sums, across->pitch, padded, spare);
    return spare;
}

bool read_resample_fixed(struct run *run) {
    const struct pass *pass = run->pass;
    const struct augd_tensor *source = &run->source;
    bool interleaved = source->pixel_stride <= LANES && is_interleaved(source, (int)source->pixel_stride);
    if (!interleaved && !is_planar(source) && !repack_source(run))
        return false;

    const union word *starts = run->words + pass->columns_at + run->x;
    int first = starts[0].i, last = first;
    for (int x = 0; x < run->width; x++) {
        first = lesser(first, starts[x].i);
        last = greater(last, starts[x].i);
    }
    int span = last + pass->column_taps - first;
    struct across across = {
        .starts = starts,
        .weights = starts + pass->width,
        .table_width = pass->width,
        .width = run->width,
        .pairs = (pass->column_taps + 1) / 2,
        .lanes = pass->read_lanes,
        .first = first,
        .pitch = (span + 2 * VECTOR_BYTES) & -(VECTOR_BYTES / 2),
        .step = is_planar(source) && source->channels > 1 ? LANES : (int)source->pixel_stride,
    };
    size_t row_size = (size_t)across.pitch * LANES * sizeof(int16_t);
    int16_t *sums =
        blocks_take(&run->workspace->blocks, 2 * row_size + across_choose(&across) * sizeof(int32_t));
    if (!sums)
        return false;
    int16_t *spare = sums + across.pitch * LANES;
    across.tables = (int32_t *)(spare + across.pitch * LANES);
    across_prepare(&across);

    for (int y = 0; y < pass->height; y++) {
        struct row_taps taps;
        find_row_taps(run, first, y, &taps);
        prefetch_rows(run, first, span, y);
        across_row(&across, sum_columns(source, &taps, &across, span, sums, spare), next_row(run));
        row_done(run);
    }
    blocks_give(&run->workspace->blocks, sums);
    return true;
}
