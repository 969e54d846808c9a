// Cuts a pass into tiles and strips.
#include "server/cpu/kernels/run.h"
#include "shaders/reduce.h"

// A batch of outputs this large is out of the cache before its client reads it, so stores may as well bypass
// it.
enum { STREAMED_BYTES = 128 << 10 };

void flush_strip(struct run *run) {
    const struct pass *pass = run->pass;
    struct strip *pixels = &run->workspace->pixels;
    int count = run->rows * run->width;
    for (int lane = pass->read_lanes; lane < run->used_lanes; lane++)
        fill_floats(pixels->lane[lane], 0, whole_vectors(count));
    run_steps(run);
    if (pass->reduce != REDUCE_NONE)
        reduce_strip(run);
    if (pass->target != NO_SURFACE) {
        const struct augd_tensor *target = &run->target.tensor;
        int length = target->row_stride == run->width * target->pixel_stride ? count : run->width;
        for (int at = 0, y = run->y; at < count; at += length, y++)
            store_row(run->workspace, pixels->lane[0] + at, &run->target, run->x, y, length);
    }
    run->y += run->rows;
    run->rows = 0;
}

static bool read_fill(struct run *run) {
    for (int y = 0; y < run->pass->height; y++) {
        for (int lane = 0; lane < run->pass->read_lanes; lane++)
            fill_floats(next_row(run) + lane * LANE_PITCH, run->pass->fill[lane], whole_vectors(run->width));
        row_done(run);
    }
    return true;
}

static bool read_peak(struct run *run) {
    int bins = run->source.width;
    float *histogram = blocks_take(&run->workspace->blocks, (size_t)bins * sizeof(float));
    for (int y = 0; histogram && y < run->pass->height; y++) {
        load_row(run->workspace, &run->source, 0, y, bins, histogram, 0);
        int peak = 0;
        for (int bin = 1; bin < bins; bin++)
            peak = histogram[bin] > histogram[peak] ? bin : peak;
        *next_row(run) = peak_angle(peak, bins, histogram[(peak + bins - 1) % bins], histogram[peak],
                                    histogram[(peak + 1) % bins]);
        row_done(run);
    }
    blocks_give(&run->workspace->blocks, histogram);
    return histogram != NULL;
}

static int count_used_lanes(const struct pass *pass, const union word *words) {
    int used =
        greater(pass->target == NO_SURFACE ? 0 : pass->store_lanes, pass->reduce ? pass->reduce_lanes : 0);
    for (int i = 0; i < pass->step_count; i++) {
        const union word *step = words + pass->steps_at + i * STEP_WORDS;
        used = greater(used, step[0].i >= STEP_MATRIX && step[0].i <= STEP_LEVELS ? 3 : step[1].i);
    }
    return used;
}

static void bind_target(struct run *run) {
    const struct pass *pass = run->pass;
    const struct bound_surface *target = &run->surfaces[pass->target];
    struct rect window = {pass->target_x, pass->target_y, pass->width, pass->height};
    struct augd_tensor view = lanes_of(&target->tensor, window, pass->target_channel, pass->store_lanes);
    run->target = (struct destination){
        .tensor = view,
        .streamed = !target->scratch && tensor_bytes(&view) >= STREAMED_BYTES,
    };
}

static bool run_pass(struct workspace *workspace, const struct pass *pass, union word *words,
                     const struct bound_surface *surfaces) {
    static bool (*const readers[READ_KINDS])(struct run *) = {
        [READ_FILL] = read_fill,         [READ_GATHER] = read_gather,
        [READ_RESAMPLE] = read_resample, [READ_RESAMPLE_FIXED] = read_resample_fixed,
        [READ_CONVOLVE] = read_convolve, [READ_WARP] = read_warp,
        [READ_PEAK] = read_peak,
    };
    struct run run = {.workspace = workspace, .pass = pass, .surfaces = surfaces};
    run.words = words;
    run.used_lanes = count_used_lanes(pass, words);
    if (pass->read != READ_FILL) {
        struct rect window = {pass->source_x, pass->source_y, pass->source_width, pass->source_height};
        run.source = lanes_of(&surfaces[pass->source].tensor, window, pass->source_channel, pass->read_lanes);
        run.source_is_scratch = surfaces[pass->source].scratch;
    }
    if (pass->target != NO_SURFACE)
        bind_target(&run);
    tabulate_steps(&run);

    bool done = true;
    for (run.x = 0; done && run.x < pass->width; run.x += TILE_WIDTH) {
        run.width = lesser(TILE_WIDTH, pass->width - run.x);
        run.capacity = greater(1, STRIP_PIXELS / run.width);
        run.y = 0;
        done = readers[pass->read](&run);
        if (run.rows > 0)
            flush_strip(&run);
    }
    blocks_give(&workspace->blocks, run.repacked);
    return done;
}

const struct kernels AT_LEVEL(kernels) = {run_pass, value_range};
