// READ_WARP. Taps are fetched a whole pixel at a time (for bytes, a whole row of taps) from an interleaved
// source, which is several times faster than gathering each channel.
#include "shaders/warp.h"
#include "server/cpu/kernels/quarters.h"
#include "server/cpu/kernels/run.h"

// A row's offset plus a column's is negative if either is OUTSIDE.
enum { CHUNK = 256, MOST_TAPS = 4, OUTSIDE = INT32_MIN / 2 };

// A piece of an output row. Index 0 is across and 1 is down.
struct chunk {
    alignas(CACHE_LINE) float position[2][CHUNK];
    float weight[2][3][CHUNK]; // the fraction, or the three cubic weights
    int32_t first[2][CHUNK];   // the first tap
    int32_t offset[CHUNK];     // of that tap, in elements; negative if any tap is outside
};

// What the kernels are specialised on, and then what they only read.
struct sampler {
    int taps, lanes, step; // step: elements a pixel
    bool bytes;
    const uint8_t *pixels;
    int row_step, size[2], border;
    const float *fill;
};

static void find_positions(struct run *run, int left, int y, int count, float *restrict xs,
                           float *restrict ys) {
    const struct pass *pass = run->pass;
    int whole = whole_vectors(count);
    float m[9], row = (float)y;
    memcpy(m, run->words + pass->matrix_at, sizeof m);
    for (int i = 0; i < whole; i++) {
        xs[i] = warp_row((float)(left + i), row, m[0], m[1], m[2]);
        ys[i] = warp_row((float)(left + i), row, m[3], m[4], m[5]);
    }
    if (pass->perspective) {
        for (int i = 0; i < whole; i++) {
            float depth = warp_depth(warp_row((float)(left + i), row, m[6], m[7], m[8]));
            xs[i] *= depth;
            ys[i] *= depth;
        }
    }
    if (pass->displacement == NO_SURFACE)
        return;
    struct augd_tensor field = run->surfaces[pass->displacement].tensor;
    field.channels = 2;
    struct strip *shifts = &run->workspace->operand;
    load_row(run->workspace, &field, left + pass->origin_x, y + pass->origin_y, count, shifts->lane[0],
             LANE_PITCH);
    for (int i = 0; i < whole; i++) {
        xs[i] += shifts->lane[0][i];
        ys[i] += shifts->lane[1][i];
    }
}

FUNCTION int find_first_tap(int taps, struct chunk *chunk, int axis, int i) {
    float position = warp_hold(chunk->position[axis][i]), fraction = position - round_down(position);
    if (taps == 2)
        chunk->weight[axis][0][i] = fraction;
    if (taps == 4) {
        chunk->weight[axis][0][i] = cubic_weight(-1, fraction);
        chunk->weight[axis][1][i] = cubic_weight(1, fraction);
        chunk->weight[axis][2][i] = cubic_weight(2, fraction);
    }
    return chunk->first[axis][i] =
               taps == 1 ? warp_nearest(position) : floor_to_int(position) - (taps - 2) / 2;
}

FUNCTION void find_taps(struct sampler from, struct chunk *restrict chunk, int count) {
    uint columns = (uint)greater(from.size[0] - from.taps + 1, 0),
         rows = (uint)greater(from.size[1] - from.taps + 1, 0);
    for (int i = 0; i < count; i++) {
        uint x = (uint)find_first_tap(from.taps, chunk, 0, i),
             y = (uint)find_first_tap(from.taps, chunk, 1, i);
        chunk->offset[i] =
            ((x < columns) & (y < rows)) ? (int32_t)(y * (uint)from.row_step + x * (uint)from.step) : -1;
    }
}

FUNCTION vfloat mix(int taps, const vfloat *tap, const struct chunk *chunk, int axis, int i) {
    const float(*weight)[CHUNK] = chunk->weight[axis];
    if (taps == 4)
        return CUBIC_MIX(tap[0], tap[1], tap[2], tap[3], load_floats(weight[0] + i),
                         load_floats(weight[1] + i), load_floats(weight[2] + i));
    return taps == 2 ? LERP(tap[0], tap[1], load_floats(weight[0] + i)) : tap[0];
}

FUNCTION vfloat byte_of(const vint *words, int byte) {
    return __builtin_convertvector(words[byte / 4] >> byte % 4 * 8 & 255, vfloat);
}

FUNCTION void fetch_pixel(struct sampler from, int shift, const int32_t *offset, vfloat *lanes) {
    vint words[4];
    int size = from.bytes ? 1 : sizeof(float);
    fetch_runs(from.bytes ? 1 : 4, from.pixels + (ptrdiff_t)shift * size, offset, size, words);
    UNROLLED
    for (int lane = 0; lane < from.lanes; lane++)
        lanes[lane] = from.bytes ? byte_of(words, lane) : (vfloat)words[lane];
}

FUNCTION void mix_column(struct sampler from, vfloat taps[][LANES], const struct chunk *chunk, int i,
                         int column, vfloat mixed[][MOST_TAPS]) {
    UNROLLED
    for (int lane = 0; lane < from.lanes; lane++) {
        vfloat rows[MOST_TAPS];
        UNROLLED
        for (int row = 0; row < from.taps; row++)
            rows[row] = taps[row][lane];
        mixed[lane][column] = mix(from.taps, rows, chunk, 1, i);
    }
}

FUNCTION void sample_inside(struct sampler from, const struct chunk *chunk, int i,
                            vfloat mixed[][MOST_TAPS]) {
    vint words[MOST_TAPS][4];
    if (from.bytes) {
        UNROLLED
        for (int row = 0; row < from.taps; row++)
            fetch_runs(from.taps, from.pixels + (ptrdiff_t)row * from.row_step, chunk->offset + i, 1,
                       words[row]);
    }
    UNROLLED
    for (int column = 0; column < from.taps; column++) {
        vfloat taps[MOST_TAPS][LANES];
        UNROLLED
        for (int row = 0; row < from.taps; row++) {
            if (!from.bytes) {
                fetch_pixel(from, row * from.row_step + column * from.step, chunk->offset + i, taps[row]);
                continue;
            }
            UNROLLED
            for (int lane = 0; lane < from.lanes; lane++)
                taps[row][lane] = byte_of(words[row], column * from.step + lane);
        }
        mix_column(from, taps, chunk, i, column, mixed);
    }
}

FUNCTION void border_offsets_as(int border, const int32_t *restrict first, int tap, int size, int step,
                                int32_t *restrict offsets) {
#pragma GCC unroll 1
    for (int i = 0; i < VECTOR; i++) {
        int index = border_index(first[i] + tap, size, border);
        offsets[i] = index < 0 ? OUTSIDE : index * step;
    }
}

static vint border_offsets(int border, const int32_t *first, int tap, int size, int step) {
    int32_t offsets[VECTOR];
    if (border == BORDER_FILL)
        border_offsets_as(BORDER_FILL, first, tap, size, step, offsets);
    else if (border == BORDER_EDGE || size == 1)
        border_offsets_as(BORDER_EDGE, first, tap, size, step, offsets);
    else if (border == BORDER_REFLECT)
        border_offsets_as(BORDER_REFLECT, first, tap, size, step, offsets);
    else
        border_offsets_as(BORDER_SYMMETRIC, first, tap, size, step, offsets);
    return load_ints(offsets);
}

FUNCTION void sample_border(struct sampler from, const struct chunk *chunk, int i,
                            vfloat mixed[][MOST_TAPS]) {
    vint rows[MOST_TAPS];
    for (int row = 0; row < from.taps; row++)
        rows[row] = border_offsets(from.border, chunk->first[1] + i, row, from.size[1], from.row_step);
    for (int column = 0; column < from.taps; column++) {
        vint across = border_offsets(from.border, chunk->first[0] + i, column, from.size[0], from.step);
        vfloat taps[MOST_TAPS][LANES] = {{{0}}};
        for (int row = 0; row < from.taps; row++) {
            vint outside = across + rows[row] < 0;
            int32_t offset[VECTOR];
            store_ints(offset, (across + rows[row]) & ~outside);
            FROM_MEMORY(offset);
            if (any_negative(~outside))
                fetch_pixel(from, 0, offset, taps[row]);
            for (int lane = 0; lane < from.lanes; lane++)
                taps[row][lane] = fill_where(outside, from.fill[lane], taps[row][lane]);
        }
        mix_column(from, taps, chunk, i, column, mixed);
    }
}

FUNCTION void warp_tile(struct sampler from, struct run *run) {
    struct chunk chunk;
    for (int y = 0; y < run->pass->height; y++) {
        for (int x = 0; x < run->width; x += CHUNK) {
            int count = lesser(CHUNK, run->width - x);
            find_positions(run, run->x + x, y, count, chunk.position[0], chunk.position[1]);
            find_taps(from, &chunk, whole_vectors(count));
            float *to = next_row(run) + x;
            for (int i = 0; i < count; i += VECTOR) {
                vfloat mixed[LANES][MOST_TAPS];
                if (any_negative(load_ints(chunk.offset + i)))
                    sample_border(from, &chunk, i, mixed);
                else
                    sample_inside(from, &chunk, i, mixed);
                UNROLLED
                for (int lane = 0; lane < from.lanes; lane++)
                    store_floats(to + lane * LANE_PITCH + i, mix(from.taps, mixed[lane], &chunk, 0, i));
            }
        }
        row_done(run);
    }
}

FUNCTION void warp_as(bool bytes, int lanes, int step, struct run *run) {
    const struct pass *pass = run->pass;
    struct sampler from = {.lanes = lanes,
                           .step = step,
                           .bytes = bytes,
                           .pixels = run->source.data,
                           .row_step = (int)(run->source.row_stride / (bytes ? 1 : (int)sizeof(float))),
                           .size = {pass->source_width, pass->source_height},
                           .border = pass->border,
                           .fill = pass->fill};
    if (pass->sampling == FILTER_NEAREST) {
        from.taps = 1;
        warp_tile(from, run);
    } else if (pass->sampling == FILTER_BILINEAR) {
        from.taps = 2;
        warp_tile(from, run);
    } else {
        from.taps = 4;
        warp_tile(from, run);
    }
}

bool read_warp(struct run *run) {
    const struct augd_tensor *source = &run->source;
    bool bytes = source->type == AUGD_UINT8;
    // Fetches run a little past a pixel, which only scratch memory allows.
    bool ready = run->source_is_scratch && (bytes || source->type == AUGD_FLOAT32) &&
                 is_interleaved(source, source->channels);
    if (!ready && !repack_source(run))
        return false;
    // Spare lanes cost little and are never used.
    int step = source->channels;
    if (bytes && step == 1)
        warp_as(true, 1, 1, run);
    else if (bytes && step == 3)
        warp_as(true, 3, 3, run);
    else if (bytes)
        warp_as(true, LANES, step, run);
    else if (step < LANES)
        warp_as(false, 3, step, run);
    else
        warp_as(false, LANES, LANES, run);
    return true;
}
