#include "tests/support/plain_pass.h"

#include "shaders/convert.h"
#include "shaders/reduce.h"
#include "shaders/warp.h"

struct place {
    const struct pass *pass;
    union word *words;
    const struct augd_tensor *surfaces;
    int x, y;
};

static float load(const struct augd_tensor *tensor, int x, int y, int channel) {
    uint32_t raw[2] = {0};
    memcpy(raw, tensor_at(tensor, x, y, channel), type_size(tensor->type));
    switch (tensor->type) {
    case AUGD_FLOAT32: return from_float32(raw[0]);
    case AUGD_FLOAT16: return from_float16(raw[0]);
    case AUGD_BFLOAT16: return from_bfloat16(raw[0]);
    case AUGD_FLOAT64: return from_float64(raw[0], raw[1]);
    default: return (float)(int32_t)raw[0];
    }
}

static void store(const struct augd_tensor *tensor, int x, int y, int channel, float value) {
    const uint32_t raw[] = {[AUGD_FLOAT32] = to_float32(value),   [AUGD_FLOAT16] = to_float16(value),
                            [AUGD_BFLOAT16] = to_bfloat16(value), [AUGD_UINT8] = to_uint8(value),
                            [AUGD_UINT16] = to_uint16(value),     [AUGD_INT32] = to_int32(value)};
    memcpy(tensor_at(tensor, x, y, channel), &raw[tensor->type], type_size(tensor->type));
}

static float source(const struct place *at, int x, int y, int lane) {
    const struct pass *pass = at->pass;
    if (x < 0 || y < 0)
        return pass->fill[lane];
    return load(&at->surfaces[pass->source], pass->source_x + x, pass->source_y + y,
                pass->source_channel + lane);
}

static float bordered(const struct place *at, int x, int y, int lane) {
    const struct pass *pass = at->pass;
    return source(at, border_index(x, pass->source_width, pass->border),
                  border_index(y, pass->source_height, pass->border), lane);
}

static float resample(const struct place *at, int lane) {
    const struct pass *pass = at->pass;
    const union word *across = at->words + pass->columns_at + at->x,
                     *down = at->words + pass->rows_at + at->y;
    float sum = 0;
    for (int i = 0; i < pass->column_taps; i++) {
        float column = 0;
        for (int j = 0; j < pass->row_taps; j++)
            column += down[(j + 1) * pass->height].f * source(at, across->i + i, down->i + j, lane);
        sum += across[(i + 1) * pass->width].f * column;
    }
    return sum;
}

static int fixed_weight(const union word *start, int outputs, int tap) {
    return (int16_t)(start[(tap / 2 + 1) * outputs].u >> (tap % 2 * 16));
}

static float resample_fixed(const struct place *at, int lane) {
    const struct pass *pass = at->pass;
    const union word *across = at->words + pass->columns_at + at->x,
                     *down = at->words + pass->rows_at + at->y;
    int sum = 0;
    for (int i = 0; i < pass->column_taps; i++) {
        int column = 0;
        for (int j = 0; j < pass->row_taps; j++)
            column += fixed_weight(down, pass->height, j) * (int)source(at, across->i + i, down->i + j, lane);
        sum += fixed_weight(across, pass->width, i) * fixed_column(column);
    }
    return fixed_result(sum);
}

static float convolve(const struct place *at, int lane) {
    const struct pass *pass = at->pass;
    int x = at->x + pass->origin_x, y = at->y + pass->origin_y;
    int left = x - pass->column_taps / 2, top = y - pass->row_taps / 2;
    if (pass->border == BORDER_KEEP &&
        (left < 0 || top < 0 || left + pass->column_taps > pass->source_width ||
         top + pass->row_taps > pass->source_height))
        return source(at, x, y, lane);
    float sum = 0;
    for (int i = 0; i < pass->column_taps; i++) {
        float column = 0;
        for (int j = 0; j < pass->row_taps; j++)
            column += at->words[pass->rows_at + j].f * bordered(at, left + i, top + j, lane);
        sum += at->words[pass->columns_at + i].f * column;
    }
    return sum + pass->centre_gain * source(at, x, y, lane);
}

static float warp_position(const struct place *at, int axis) {
    const struct pass *pass = at->pass;
    const union word *row = at->words + pass->matrix_at + 3 * axis, *last = at->words + pass->matrix_at + 6;
    float position = warp_row((float)at->x, (float)at->y, row[0].f, row[1].f, row[2].f);
    if (pass->perspective)
        position *= warp_depth(warp_row((float)at->x, (float)at->y, last[0].f, last[1].f, last[2].f));
    if (pass->displacement != NO_SURFACE)
        position +=
            load(&at->surfaces[pass->displacement], at->x + pass->origin_x, at->y + pass->origin_y, axis);
    return warp_hold(position);
}

// `taps` are those at -1 to 2.
static float interpolate(int sampling, const float taps[4], float position) {
    float fraction = position - round_down(position);
    if (sampling == FILTER_BILINEAR)
        return lerp(taps[1], taps[2], fraction);
    return cubic_mix(taps[0], taps[1], taps[2], taps[3], cubic_weight(-1, fraction),
                     cubic_weight(1, fraction), cubic_weight(2, fraction));
}

static float warp(const struct place *at, int lane) {
    float x = warp_position(at, 0), y = warp_position(at, 1), columns[4], rows[4];
    if (at->pass->sampling == FILTER_NEAREST)
        return bordered(at, warp_nearest(x), warp_nearest(y), lane);
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++)
            rows[j] = bordered(at, (int)round_down(x) - 1 + i, (int)round_down(y) - 1 + j, lane);
        columns[i] = interpolate(at->pass->sampling, rows, y);
    }
    return interpolate(at->pass->sampling, columns, x);
}

static float peak(const struct place *at) {
    int bins = at->pass->source_width, best = 0;
    for (int bin = 0; bin < bins; bin++)
        if (source(at, bin, at->y, 0) > source(at, best, at->y, 0))
            best = bin;
    return peak_angle(best, bins, source(at, best ? best - 1 : bins - 1, at->y, 0),
                      source(at, best, at->y, 0), source(at, best + 1 < bins ? best + 1 : 0, at->y, 0));
}

static float read_lane(const struct place *at, int lane) {
    const struct pass *pass = at->pass;
    switch (pass->read) {
    case READ_GATHER:
        return source(at, at->words[pass->columns_at + at->x].i, at->words[pass->rows_at + at->y].i, lane);
    case READ_RESAMPLE: return resample(at, lane);
    case READ_RESAMPLE_FIXED: return resample_fixed(at, lane);
    case READ_CONVOLVE: return convolve(at, lane);
    case READ_WARP: return warp(at, lane);
    case READ_PEAK: return peak(at);
    default: return pass->fill[lane];
    }
}

static float step_lane(const struct place *at, int kind, const union word *a, rgb colour, float value,
                       int lane) {

    switch (kind) {
    case STEP_SCALE: return step_scale(value, a[lane].f, a[LANES + lane].f);
    case STEP_CLAMP: return step_clamp(value, a[0].f, a[1].f);
    case STEP_FLOOR: return step_floor(value);
    case STEP_THRESHOLD: return step_threshold(value, a[0].f, a[1].f, a[2].f, a[3].f, a[4].f);
    case STEP_POWER: return step_power(value, a[0].f);
    case STEP_TABLE: return a[lane * LEVELS + level_of(value)].f;
    case STEP_MATRIX: return step_mix(colour, a[3 * lane].f, a[3 * lane + 1].f, a[3 * lane + 2].f);
    case STEP_NOISE:
        return step_noise(value, a[0].f, a[1].u + (uint)at->x * a[2].u + (uint)at->y * a[3].u,
                          a[4 + 2 * lane].u, a[5 + 2 * lane].u);
    case STEP_BLEND:
        return step_blend(value, a[0].f,
                          load(&at->surfaces[a[2].i], a[3].i + at->x, a[4].i + at->y, a[5].i + lane), a[1].f);
    default: break;
    }
    rgb changed = kind == STEP_HSV ? step_hsv(colour, a[0].f, a[1].f, a[2].f) : step_levels(colour, a[0].f);
    return lane == 0 ? changed.r : (lane == 1 ? changed.g : changed.b);
}

static void add_wide(union word *total, uint amount) {
    total[0].u += amount;
    total[1].u += total[0].u < amount;
}

static void raise_to(union word *total, uint key) {
    total->u = key > total->u ? key : total->u;
}

static void reduce(const struct place *at, const float *values) {
    const struct pass *pass = at->pass;
    union word *totals = at->words + pass->totals_at;
    if (pass->reduce == REDUCE_ORIENTATION) {
        vote cast = orientation_vote(values[0], values[1], at->x, at->y, pass->width, pass->height);
        add_wide(totals + 2 * cast.bin, cast.here);
        add_wide(totals + 2 * ((cast.bin + 1) % ORIENTATION_BINS), cast.next);
    }
    for (int lane = 0; lane < pass->reduce_lanes; lane++) {
        if (pass->reduce == REDUCE_MEAN)
            add_wide(totals + 2 * lane, mean_term(values[lane]));
        if (pass->reduce == REDUCE_HISTOGRAM)
            totals[lane * LEVELS + level_of(values[lane])].u++;
        if (pass->reduce == REDUCE_RANGE) {
            raise_to(totals + 2 * lane, range_key(-values[lane]));
            raise_to(totals + 2 * lane + 1, range_key(values[lane]));
        }
    }
}

void plain_pass(const struct pass *pass, union word *words, const struct augd_tensor *surfaces) {
    for (int i = 0; i < pass->width * pass->height; i++) {
        struct place at = {pass, words, surfaces, i % pass->width, i / pass->width};
        float values[LANES] = {0};
        for (int lane = 0; lane < pass->read_lanes; lane++)
            values[lane] = read_lane(&at, lane);
        for (int s = 0; s < pass->step_count; s++) {
            const union word *step = words + pass->steps_at + s * STEP_WORDS;
            rgb colour = {values[0], values[1], values[2]};
            for (int lane = 0; lane < step[1].i; lane++)
                values[lane] = step_lane(&at, step[0].i, words + step[2].i, colour, values[lane], lane);
        }
        if (pass->reduce != REDUCE_NONE)
            reduce(&at, values);
        for (int lane = 0; pass->target != NO_SURFACE && lane < pass->store_lanes; lane++)
            store(&surfaces[pass->target], pass->target_x + at.x, pass->target_y + at.y,
                  pass->target_channel + lane, values[lane]);
    }
    for (int lane = 0; pass->reduce != REDUCE_NONE && lane < pass->reduce_lanes; lane++)
        finish_reduction(words, pass->reduce, lane, pass->reduce_lanes, pass->totals_at, pass->finish_at,
                         pass->result_at, (uint)(pass->width * pass->height));
}
