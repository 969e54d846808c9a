// Runs the per-pixel steps of shaders/pixel.h over a strip, in loops that the compiler vectorises.
#include "server/cpu/kernels/run.h"
#include "shaders/pixel.h"

// table[level]. On AVX-512 each of a level's top three bits halves the candidates.
FUNCTION vfloat pick_level(const float *table, vint level) {
#if VECTOR == 16
    vfloat candidates[8];
    for (int i = 0; i < 8; i++)
        candidates[i] = pick(table + 32 * i, level, 32);
    for (int left = 4, bit = 32; left > 0; left /= 2, bit *= 2) {
        __mmask16 upper = _mm512_test_epi32_mask((__m512i)level, _mm512_set1_epi32(bit));
        for (int i = 0; i < left; i++)
            candidates[i] = _mm512_mask_mov_ps(candidates[2 * i], upper, candidates[2 * i + 1]);
    }
    return candidates[0];
#else
    return pick(table, level, LEVELS);
#endif
}

static void look_up(struct workspace *workspace, float *restrict values, const union word *table, int count) {
    int32_t *restrict levels = workspace->indices;
    for (int i = 0; i < count; i++)
        levels[i] = level_of(values[i]);
    for (int i = 0; i < count; i += VECTOR)
        store_floats(values + i, pick_level(&table->f, load_ints(levels + i)));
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

static void run_some_steps(struct run *run, int first, int end, int count) {
    struct strip *pixels = &run->workspace->pixels;
    const union word *step = run->words + run->pass->steps_at + first * STEP_WORDS;
    for (int left = end - first; left > 0; left--, step += STEP_WORDS) {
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

static bool reads_only_bytes(const struct run *run) {
    const struct pass *pass = run->pass;
    bool bytes = pass->read == READ_GATHER && run->source.type == AUGD_UINT8;
    for (int lane = 0; lane < pass->read_lanes; lane++)
        bytes = bytes && pass->fill[lane] == round_down(clamp_to(pass->fill[lane], 0, LEVELS - 1));
    return bytes && run->used_lanes <= pass->read_lanes;
}

void tabulate_steps(struct run *run) {
    const union word *step = run->words + run->pass->steps_at;
    int count = 0;
    bool costly = false;
    for (; count < run->pass->step_count && step->i <= STEP_TABLE; count++, step += STEP_WORDS)
        costly = costly || step->i == STEP_POWER || step->i == STEP_TABLE;
    if (!costly || !reads_only_bytes(run))
        return;
    struct workspace *workspace = run->workspace;
    for (int lane = 0; lane < LANES; lane++)
        for (int level = 0; level < LEVELS; level++)
            workspace->pixels.lane[lane][level] = (float)level;
    run_some_steps(run, 0, count, LEVELS);
    for (int lane = 0; lane < LANES; lane++)
        memcpy(workspace->by_byte[lane], workspace->pixels.lane[lane], sizeof workspace->by_byte[lane]);
    run->tabulated_steps = count;
}

void run_steps(struct run *run) {
    struct workspace *workspace = run->workspace;
    int count = run->rows * run->width;
    for (int lane = 0; run->tabulated_steps && lane < run->pass->read_lanes; lane++) {
        float *values = workspace->pixels.lane[lane];
        // The mask is for what lies past the last pixel.
        for (int i = 0; i < count; i += VECTOR)
            store_floats(values + i,
                         pick_level(workspace->by_byte[lane],
                                    __builtin_convertvector(load_floats(values + i), vint) & (LEVELS - 1)));
    }
    run_some_steps(run, run->tabulated_steps, run->pass->step_count, count);
}
