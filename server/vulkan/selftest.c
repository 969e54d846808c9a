// Checks a device against the reference before it gets any work.
//
// One plan has a pass for each case below, each with an output of its own. Sizes are odd, so that tiles and
// words are partial, and inputs are pseudo-random, so that a single rounding difference shows.
#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "server/vulkan/batch.h"

enum { WIDTH = 37, HEIGHT = 11, CHANNELS = 3, TAPS = 3, ELEMENTS = WIDTH * HEIGHT * CHANNELS };
enum { NO_STEP = -1, MAX_WORDS = 1 << 14 };

// A case with a reduction has a second pass, in the next stage, that uses the result.
static const struct check {
    const char *name;
    int read, sampling, step, reduce;
    enum augd_type source, target;
} checks[] = {
    {"noise", READ_FILL, 0, STEP_NOISE, REDUCE_NONE, AUGD_FLOAT32, AUGD_FLOAT32},
    {"scaling", READ_GATHER, 0, STEP_SCALE, REDUCE_NONE, AUGD_FLOAT32, AUGD_FLOAT32},
    {"clamping", READ_GATHER, 0, STEP_CLAMP, REDUCE_NONE, AUGD_FLOAT32, AUGD_UINT16},
    {"HSV", READ_GATHER, 0, STEP_HSV, REDUCE_NONE, AUGD_FLOAT64, AUGD_FLOAT32},
    {"levels", READ_GATHER, 0, STEP_LEVELS, REDUCE_NONE, AUGD_FLOAT16, AUGD_FLOAT16},
    {"powers", READ_GATHER, 0, STEP_POWER, REDUCE_NONE, AUGD_BFLOAT16, AUGD_FLOAT32},
    {"colour matrices", READ_GATHER, 0, STEP_MATRIX, REDUCE_NONE, AUGD_UINT16, AUGD_BFLOAT16},
    {"thresholds", READ_GATHER, 0, STEP_THRESHOLD, REDUCE_NONE, AUGD_UINT8, AUGD_UINT8},
    {"resampling", READ_RESAMPLE, 0, NO_STEP, REDUCE_NONE, AUGD_FLOAT32, AUGD_FLOAT32},
    {"integer resampling", READ_RESAMPLE_FIXED, 0, NO_STEP, REDUCE_NONE, AUGD_UINT8, AUGD_FLOAT32},
    {"convolution", READ_CONVOLVE, 0, NO_STEP, REDUCE_NONE, AUGD_FLOAT32, AUGD_FLOAT32},
    {"nearest warps", READ_WARP, FILTER_NEAREST, STEP_FLOOR, REDUCE_NONE, AUGD_UINT16, AUGD_INT32},
    {"bilinear warps", READ_WARP, FILTER_BILINEAR, NO_STEP, REDUCE_NONE, AUGD_UINT8, AUGD_FLOAT32},
    {"bicubic warps", READ_WARP, FILTER_BICUBIC, NO_STEP, REDUCE_NONE, AUGD_FLOAT32, AUGD_FLOAT32},
    {"peaks", READ_PEAK, 0, NO_STEP, REDUCE_NONE, AUGD_FLOAT32, AUGD_FLOAT32},
    {"means", READ_GATHER, 0, STEP_SCALE, REDUCE_MEAN, AUGD_FLOAT32, AUGD_FLOAT32},
    {"ranges", READ_GATHER, 0, STEP_SCALE, REDUCE_RANGE, AUGD_FLOAT32, AUGD_FLOAT32},
    {"histograms", READ_GATHER, 0, STEP_TABLE, REDUCE_HISTOGRAM, AUGD_FLOAT32, AUGD_FLOAT32},
    {"orientations", READ_WARP, FILTER_BILINEAR, NO_STEP, REDUCE_ORIENTATION, AUGD_FLOAT32, AUGD_FLOAT32},
};
enum { CHECKS = sizeof checks / sizeof *checks };

struct trial {
    uint32_t random;
    struct plan plan;
    struct surface surfaces[2 * CHECKS];
    struct pass passes[2 * CHECKS];
    union word words[MAX_WORDS];
    struct augd_tensor inputs[CHECKS], outputs[CHECKS], expected[CHECKS];
    uint64_t input_bytes[CHECKS][ELEMENTS];
    uint32_t output_bytes[CHECKS][ELEMENTS], expected_bytes[CHECKS][ELEMENTS];
};

static uint32_t random_bits(struct trial *trial) {
    trial->random = trial->random * 1664525u + 1013904223u;
    return trial->random >> 8;
}

static float random_float(struct trial *trial) {
    return (float)random_bits(trial) * 0x1p-24f;
}

// Returns where these words begin. They hold zeros.
static int take_words(struct trial *trial, int count) {
    trial->plan.word_count += count;
    return trial->plan.word_count - count;
}

static int random_words(struct trial *trial, int count) {
    int at = take_words(trial, count);
    for (int i = 0; i < count; i++)
        trial->words[at + i].f = random_float(trial);
    return at;
}

static void fill_input(struct trial *trial, const struct augd_tensor *input) {
    for (int i = 0; i < ELEMENTS; i++) {
        uint32_t bits = random_bits(trial);
        switch (input->type) {
        case AUGD_FLOAT32: ((float *)input->data)[i] = random_float(trial); break;
        case AUGD_FLOAT64: ((double *)input->data)[i] = bits / 16777259.0; break;
        case AUGD_UINT8: ((uint8_t *)input->data)[i] = (uint8_t)bits; break;
        default: ((uint16_t *)input->data)[i] = (uint16_t)(bits & 0x3fff); break; // below 2 as either float
        }
    }
}

static int axis_table(struct trial *trial, int read, int size) {
    if (read == READ_CONVOLVE)
        return random_words(trial, TAPS);
    int at = take_words(trial, size);
    for (int i = 0; i < size; i++)
        trial->words[at + i].i = read == READ_GATHER ? size - 2 - i : i * (size - TAPS) / size;
    if (read == READ_RESAMPLE)
        random_words(trial, TAPS * size);
    if (read == READ_RESAMPLE_FIXED) {
        union word *pairs = trial->words + take_words(trial, 2 * size);
        for (int i = 0; i < size; i++) {
            uint32_t first = random_bits(trial) % (FIXED_ONE / 2),
                     second = random_bits(trial) % (FIXED_ONE / 2);
            pairs[i].u = first | second << 16;
            pairs[size + i].u = FIXED_ONE - first - second;
        }
    }
    return at;
}

static int warp_matrix(struct trial *trial) {
    static const float matrix[9] = {0.93f, -0.21f, 1.7f, 0.17f, 1.04f, -2.3f, 0.003f, -0.002f, 0.98f};
    int at = take_words(trial, 9);
    memcpy(trial->words + at, matrix, sizeof matrix);
    return at;
}

static void set_step(struct trial *trial, struct pass *pass, int kind, int arguments_at) {
    pass->step_count = 1;
    pass->steps_at = take_words(trial, STEP_WORDS);
    trial->words[pass->steps_at].i = kind;
    trial->words[pass->steps_at + 1].i = CHANNELS;
    trial->words[pass->steps_at + 2].i = arguments_at;
}

// Adds the pass that reduces, and points `pass` at its result.
static void add_reduction(struct trial *trial, struct pass *pass, int reduce) {
    struct pass *first = &trial->passes[trial->plan.pass_count++];
    *first = *pass;
    first->stage = first->step_count = first->store_lanes = 0;
    first->target = NO_SURFACE;
    first->reduce = reduce;
    first->reduce_lanes = reduce == REDUCE_ORIENTATION ? 2 : CHANNELS;
    first->totals_at = take_words(trial, LANES * 256);
    first->finish_at = random_words(trial, LANES);
    random_words(trial, LANES); // gains, for a mean's offsets to follow
    first->result_at = take_words(trial, LANES * 256);
    if (reduce == REDUCE_ORIENTATION)
        pass->matrix_at = first->result_at + 1;
    else
        trial->words[pass->steps_at + 2].i = first->result_at - (reduce == REDUCE_MEAN ? LANES : 0);
}

static void add_surfaces(struct trial *trial, int index, int width, int channels) {
    const struct check *check = &checks[index];
    enum augd_layout layout = index % 2 ? AUGD_HWC : AUGD_CHW;
    trial->surfaces[2 * index] =
        (struct surface){SURFACE_INPUT, index, check->source, WIDTH, HEIGHT, CHANNELS};
    trial->surfaces[2 * index + 1] =
        (struct surface){SURFACE_OUTPUT, index, check->target, width, HEIGHT, channels};
    trial->inputs[index] =
        tensor_packed(trial->input_bytes[index], check->source, HEIGHT, WIDTH, CHANNELS, layout);
    trial->outputs[index] =
        tensor_packed(trial->output_bytes[index], check->target, HEIGHT, width, channels, layout);
    trial->expected[index] = trial->outputs[index];
    trial->expected[index].data = trial->expected_bytes[index];
    fill_input(trial, &trial->inputs[index]);
}

static struct pass build_check(struct trial *trial, int index) {
    const struct check *check = &checks[index];
    int width = check->read == READ_PEAK ? 1 : WIDTH, lanes = check->read == READ_PEAK ? 1 : CHANNELS;
    add_surfaces(trial, index, width, lanes);
    struct pass pass = {.stage = 1,
                        .read = check->read,
                        .read_lanes = lanes,
                        .source = 2 * index,
                        .source_width = WIDTH,
                        .source_height = HEIGHT,
                        .column_taps = TAPS,
                        .row_taps = TAPS,
                        .perspective = 1,
                        .sampling = check->sampling,
                        .displacement = NO_SURFACE,
                        .border = check->sampling == FILTER_BILINEAR ? BORDER_FILL : BORDER_REFLECT,
                        .centre_gain = 0.3f,
                        .fill = {0.1f, 0.5f, 0.9f},
                        .target = 2 * index + 1,
                        .width = width,
                        .height = HEIGHT,
                        .store_lanes = lanes};
    pass.columns_at = axis_table(trial, check->read, WIDTH);
    pass.rows_at = axis_table(trial, check->read, HEIGHT);
    pass.matrix_at = warp_matrix(trial);
    if (check->step != NO_STEP)
        set_step(trial, &pass, check->step,
                 random_words(trial, 4 + 2 * LANES)); // noise has the most arguments
    if (check->reduce != REDUCE_NONE)
        add_reduction(trial, &pass, check->reduce);
    return pass;
}

static void build_plan(struct trial *trial) {
    trial->plan = (struct plan){.surfaces = trial->surfaces,
                                .passes = trial->passes,
                                .words = trial->words,
                                .surface_count = 2 * CHECKS};
    struct pass last_stage[CHECKS];
    for (int i = 0; i < CHECKS; i++)
        last_stage[i] = build_check(trial, i);
    memcpy(trial->passes + trial->plan.pass_count, last_stage, sizeof last_stage);
    trial->plan.pass_count += CHECKS;
}

static bool run_trial(struct trial *trial, struct device *device, struct batch *batch,
                      const struct vulkan_options *options, struct augd_error *error) {
    build_plan(trial);
    struct vulkan_task task = {
        .job = {.plan = &trial->plan, .inputs = trial->inputs, .outputs = trial->outputs}};
    if (!measure_plan(&trial->plan, &task.size) || !batch_reserve(batch, &task))
        return fail(error, AUGD_UNAVAILABLE, "the self-test does not fit the device");
    pack_task(&task);
    if (!batch_submit(device, batch, error) || !batch_wait(device, batch, error))
        return false;
    unpack_task(&task);

    task.job.outputs = trial->expected;
    if (!options->reference(options->context, &task.job))
        return fail(error, AUGD_NO_MEMORY, "the CPU engine could not run the self-test");
    for (int i = 0; i < CHECKS; i++)
        if (memcmp(trial->outputs[i].data, trial->expected[i].data, tensor_bytes(&trial->outputs[i])) != 0)
            return fail(error, AUGD_UNAVAILABLE, "the self-test failed: the device and the CPU differ on %s",
                        checks[i].name);
    return true;
}

bool self_test(struct device *device, struct batch *batch, const struct vulkan_options *options,
               struct augd_error *error) {
    struct trial *trial = calloc(1, sizeof *trial);
    bool passed = trial ? run_trial(trial, device, batch, options, error)
                        : fail(error, AUGD_NO_MEMORY, "out of memory");
    free(trial);
    return passed;
}
