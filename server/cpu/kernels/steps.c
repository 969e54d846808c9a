// Runs the per-pixel steps of shaders/pixel.h over a strip, in loops that the compiler vectorises.
#include "server/cpu/kernels/run.h"
#include "shaders/pixel.h"

static void look_up(struct workspace *workspace, float *restrict values, const union word *table, int count) {
    int32_t *restrict levels = workspace->indices;
    for (int i = 0; i < count; i++)
        levels[i] = level_of(values[i]);
    for (int i = 0; i < count; i += VECTOR)
        store_floats(values + i, pick(&table->f, load_ints(levels + i), LEVELS));
}

static void run_lane_step(struct workspace *workspace, int kind, const union word *arguments, int lane,
                          int count) {
    float *restrict values = workspace->pixels.lane[lane];
    count = whole_vectors(count);
    switch (kind) {
    case STEP_SCALE: {
        float gain = arguments[lane].f, offset = arguments[LANES + lane].f;
        for (int i = 0; i < count; i++)
            values[i] = step_scale(values[i], gain, offset);
        break;
    }
    case STEP_CLAMP: {
        float low = arguments[0].f, high = arguments[1].f;
        for (int i = 0; i < count; i++)
            values[i] = step_clamp(values[i], low, high);
        break;
    }
    case STEP_FLOOR:
        for (int i = 0; i < count; i++)
            values[i] = step_floor(values[i]);
        break;
    case STEP_THRESHOLD: {
        float a[5];
        memcpy(a, arguments, sizeof a);
        for (int i = 0; i < count; i++)
            values[i] = step_threshold(values[i], a[0], a[1], a[2], a[3], a[4]);
        break;
    }
    case STEP_POWER: {
        float exponent = arguments[0].f;
        for (int i = 0; i < count; i++)
            values[i] = step_power(values[i], exponent);
        break;
    }
    default: look_up(workspace, values, arguments + lane * LEVELS, count); break;
    }
}

FUNCTION void run_colour_step(struct strip *pixels, int kind, const union word *arguments, int argument_count,
                              int count) {
    float a[9] = {0};
    memcpy(a, arguments, (size_t)argument_count * sizeof *a);
    for (int i = 0; i < whole_vectors(count); i++) {
        rgb in = {pixels->lane[0][i], pixels->lane[1][i], pixels->lane[2][i]}, out;
        if (kind == STEP_HSV)
            out = step_hsv(in, a[0], a[1], a[2]);
        else if (kind == STEP_LEVELS)
            out = step_levels(in, a[0]);
        else
            out = (rgb){step_mix(in, a[0], a[1], a[2]), step_mix(in, a[3], a[4], a[5]),
                        step_mix(in, a[6], a[7], a[8])};
        pixels->lane[0][i] = out.r;
        pixels->lane[1][i] = out.g;
        pixels->lane[2][i] = out.b;
    }
}

static void add_noise(struct run *run, const union word *arguments, int lanes) {
    uint *restrict counters = (uint *)run->workspace->indices;
    uint per_x = arguments[2].u, per_y = arguments[3].u;
    int width = run->width, count = whole_vectors(run->rows * width);
    for (int row = 0; row < run->rows; row++) {
        uint first = arguments[1].u + (uint)run->x * per_x + (uint)(run->y + row) * per_y;
        for (int x = 0; x < whole_vectors(width); x++)
            counters[row * width + x] = first + (uint)x * per_x;
    }
    float sigma = arguments[0].f;
    for (int lane = 0; lane < lanes; lane++) {
        float *restrict values = run->workspace->pixels.lane[lane];
        uint first_key = arguments[4 + 2 * lane].u, second_key = arguments[5 + 2 * lane].u;
        for (int i = 0; i < count; i++)
            values[i] = step_noise(values[i], sigma, counters[i], first_key, second_key);
    }
}

static void blend(struct run *run, const union word *arguments, int lanes) {
    struct workspace *workspace = run->workspace;
    struct rect window = {arguments[3].i + run->x, arguments[4].i + run->y, run->width, run->rows};
    struct augd_tensor other = lanes_of(&run->surfaces[arguments[2].i].tensor, window, arguments[5].i, lanes);
    for (int row = 0; row < run->rows; row++)
        load_row(workspace, &other, 0, row, run->width, workspace->operand.lane[0] + row * run->width,
                 LANE_PITCH);
    float gain = arguments[0].f, other_gain = arguments[1].f;
    int count = whole_vectors(run->rows * run->width);
    for (int lane = 0; lane < lanes; lane++)
        for (int i = 0; i < count; i++)
            workspace->pixels.lane[lane][i] = step_blend(workspace->pixels.lane[lane][i], gain,
                                                         workspace->operand.lane[lane][i], other_gain);
}

void run_steps(struct run *run) {
    struct strip *pixels = &run->workspace->pixels;
    int count = run->rows * run->width;
    const union word *step = run->words + run->pass->steps_at;
    for (int left = run->pass->step_count; left > 0; left--, step += STEP_WORDS) {
        int kind = step[0].i, lanes = step[1].i;
        const union word *arguments = run->words + step[2].i;
        switch (kind) {
        case STEP_MATRIX: run_colour_step(pixels, STEP_MATRIX, arguments, 9, count); break;
        case STEP_HSV: run_colour_step(pixels, STEP_HSV, arguments, 3, count); break;
        case STEP_LEVELS: run_colour_step(pixels, STEP_LEVELS, arguments, 1, count); break;
        case STEP_NOISE: add_noise(run, arguments, lanes); break;
        case STEP_BLEND: blend(run, arguments, lanes); break;
        default:
            for (int lane = 0; lane < lanes; lane++)
                run_lane_step(run->workspace, kind, arguments, lane, count);
        }
    }
}
