// READ_WARP. Positions are found a vector at a time; taps are then fetched a whole pixel at a time, which is
// several times faster than gathering each channel.
#include "shaders/warp.h"
#include "server/cpu/kernels/run.h"

enum {
    CHUNK = 256,
    MOST_TAPS = 4,
    OUTSIDE = INT32_MIN / 2
}; // a row plus a column is negative if either is OUTSIDE

// One axis of a chunk of output pixels.
struct axis {
    alignas(CACHE_LINE) float position[CHUNK];
    float weight[3][CHUNK];        // the fraction, or the three cubic weights
    int32_t tap[MOST_TAPS][CHUNK]; // in pixels from the source's first
};

static void find_positions(struct run *run, int left, int y, int count, float *restrict xs,
                           float *restrict ys) {
    const struct pass *pass = run->pass;
    float m[9], row = (float)y;
    memcpy(m, run->words + pass->matrix_at, sizeof m);
    for (int i = 0; i < whole_vectors(count); i++) {
        xs[i] = warp_row((float)(left + i), row, m[0], m[1], m[2]);
        ys[i] = warp_row((float)(left + i), row, m[3], m[4], m[5]);
    }
    for (int i = 0; i < (pass->perspective ? whole_vectors(count) : 0); i++) {
        float depth = warp_depth(warp_row((float)(left + i), row, m[6], m[7], m[8]));
        xs[i] *= depth;
        ys[i] *= depth;
    }
    if (pass->displacement == NO_SURFACE)
        return;
    struct augd_tensor field = run->surfaces[pass->displacement].tensor;
    field.channels = 2;
    struct strip *shifts = &run->workspace->operand;
    load_row(run->workspace, &field, left + pass->origin_x, y + pass->origin_y, count, shifts->lane[0],
             LANE_PITCH);
    for (int i = 0; i < whole_vectors(count); i++) {
        xs[i] += shifts->lane[0][i];
        ys[i] += shifts->lane[1][i];
    }
}

FUNCTION void find_taps_as(int taps, int border, struct axis *restrict axis, int size, int stride,
                           int count) {
    for (int i = 0; i < whole_vectors(count); i++) {
        float position = warp_hold(axis->position[i]), whole = round_down(position),
              fraction = position - whole;
        int first = taps == 1 ? warp_nearest(position) : (int)whole - (taps - 2) / 2;
        for (int k = 0; k < taps; k++) {
            int index = border_index(first + k, size, border);
            axis->tap[k][i] = index < 0 ? OUTSIDE : index * stride;
        }
        if (taps == 2)
            axis->weight[0][i] = fraction;
        if (taps == 4) {
            axis->weight[0][i] = cubic_weight(-1, fraction);
            axis->weight[1][i] = cubic_weight(1, fraction);
            axis->weight[2][i] = cubic_weight(2, fraction);
        }
    }
}

FUNCTION void find_taps(int taps, int border, struct axis *axis, int size, int stride, int count) {
    if (border == BORDER_FILL)
        find_taps_as(taps, BORDER_FILL, axis, size, stride, count);
    else if (border == BORDER_EDGE || size == 1)
        find_taps_as(taps, BORDER_EDGE, axis, size, stride, count);
    else if (border == BORDER_REFLECT)
        find_taps_as(taps, BORDER_REFLECT, axis, size, stride, count);
    else
        find_taps_as(taps, BORDER_SYMMETRIC, axis, size, stride, count);
}

FUNCTION float mix_taps(int taps, const float *tap, const struct axis *axis, int i) {
    if (taps == 4)
        return cubic_mix(tap[0], tap[1], tap[2], tap[3], axis->weight[0][i], axis->weight[1][i],
                         axis->weight[2][i]);
    return taps == 2 ? lerp(tap[0], tap[1], axis->weight[0][i]) : tap[0];
}

// Fetches each tap as a word, then unpacks and mixes whole vectors of them.
FUNCTION void sample_bytes(int taps, const struct run *run, const struct axis *restrict across,
                           const struct axis *restrict down, int count, float *restrict to) {
    alignas(CACHE_LINE) uint32_t fetched[MOST_TAPS][MOST_TAPS][CHUNK];
    const uint8_t *pixels = run->source.data;
    count = whole_vectors(count);
    for (int column = 0; column < taps; column++) {
        for (int row = 0; row < taps; row++) {
            uint32_t *words = fetched[column][row];
            for (int i = 0; i < count; i++)
                words[i] = (uint32_t)greater(across->tap[column][i] + down->tap[row][i], 0);
            for (int i = 0; i < count; i += 4)
                for (int j = i; j < i + 4; j++) {
                    memcpy(&words[j], pixels + (size_t)words[j] * LANES, LANES);
                    KEEP_SCALAR();
                }
        }
    }
    for (int lane = 0; lane < run->source.channels; lane++) {
        float fill = run->pass->fill[lane];
        for (int i = 0; i < count; i++) {
            float columns[MOST_TAPS];
            for (int column = 0; column < taps; column++) {
                float rows[MOST_TAPS];
                for (int row = 0; row < taps; row++) {
                    float value = (float)(int32_t)(fetched[column][row][i] >> 8 * lane & 255);
                    rows[row] = (across->tap[column][i] | down->tap[row][i]) < 0 ? fill : value;
                }
                columns[column] = mix_taps(taps, rows, down, i);
            }
            to[lane * LANE_PITCH + i] = mix_taps(taps, columns, across, i);
        }
    }
}

// Mixes one pixel at a time, its four lanes side by side. The fill lies just before the source's memory.
FUNCTION void sample_floats(int taps, const struct run *run, const float *restrict fill_pixel,
                            const struct axis *restrict across, const struct axis *restrict down, int count,
                            float *to) {
    alignas(CACHE_LINE) uint32_t at[MOST_TAPS][MOST_TAPS][CHUNK];
    alignas(CACHE_LINE) float mixed[CHUNK][LANES];
    int corner = (int)(((const float *)run->source.data - fill_pixel) / LANES);
    count = whole_vectors(count);
    for (int column = 0; column < taps; column++) {
        for (int row = 0; row < taps; row++) {
            for (int i = 0; i < count; i++) {
                int index = across->tap[column][i] + down->tap[row][i];
                at[column][row][i] = index < 0 ? 0 : (uint32_t)(index + corner) * LANES;
            }
        }
    }
    for (int i = 0; i < count; i++) {
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) {
            float columns[MOST_TAPS];
            for (int column = 0; column < taps; column++) {
                float rows[MOST_TAPS];
                for (int row = 0; row < taps; row++)
                    rows[row] = (fill_pixel + at[column][row][i])[lane];
                columns[column] = mix_taps(taps, rows, down, i);
            }
            mixed[i][lane] = mix_taps(taps, columns, across, i);
        }
    }
    separate(LANES, run->source.channels, mixed[0], count, to, LANE_PITCH);
}

FUNCTION void warp_tile(int taps, struct run *run, const float *fill_pixel) {
    const struct pass *pass = run->pass;
    int row_pixels = (int)(run->source.row_stride / run->source.pixel_stride);
    struct axis across, down;
    for (int y = 0; y < pass->height; y++) {
        for (int x = 0; x < run->width; x += CHUNK) {
            int count = lesser(CHUNK, run->width - x);
            find_positions(run, run->x + x, y, count, across.position, down.position);
            find_taps(taps, pass->border, &across, pass->source_width, 1, count);
            find_taps(taps, pass->border, &down, pass->source_height, row_pixels, count);
            if (run->source.type == AUGD_UINT8)
                sample_bytes(taps, run, &across, &down, count, next_row(run) + x);
            else
                sample_floats(taps, run, fill_pixel, &across, &down, count, next_row(run) + x);
        }
        row_done(run);
    }
}

bool read_warp(struct run *run) {
    const struct pass *pass = run->pass;
    enum augd_type type = run->source.type;
    bool ready = run->repacked ||
                 (run->source_is_scratch && pass->source_channel == 0 &&
                  is_interleaved(&run->source, LANES) && (type == AUGD_UINT8 || type == AUGD_FLOAT32));
    if (!ready && !repack_source(run))
        return false;
    float *fill_pixel =
        (float *)(run->repacked ? run->repacked : run->surfaces[pass->source].tensor.data) - LANES;
    memcpy(fill_pixel, pass->fill, sizeof pass->fill);

    if (pass->sampling == FILTER_NEAREST)
        warp_tile(1, run, fill_pixel);
    else if (pass->sampling == FILTER_BILINEAR)
        warp_tile(2, run, fill_pixel);
    else
        warp_tile(4, run, fill_pixel);
    return true;
}
