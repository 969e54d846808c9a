// One pass on its way through the kernels. A reader fills a tile's rows in order and calls row_done()
// after each; whenever the strip is full it goes through the steps, the reduction and the store.
#pragma once

#include "server/cpu/kernels.h"
#include "server/cpu/kernels/simd.h"

// Each instruction set links its own copy of every kernel.
#define flush_strip AT_LEVEL(flush_strip)
#define read_gather AT_LEVEL(read_gather)
#define read_resample AT_LEVEL(read_resample)
#define read_resample_fixed AT_LEVEL(read_resample_fixed)
#define read_convolve AT_LEVEL(read_convolve)
#define read_warp AT_LEVEL(read_warp)
#define tabulate_steps AT_LEVEL(tabulate_steps)
#define run_steps AT_LEVEL(run_steps)
#define reduce_strip AT_LEVEL(reduce_strip)
#define load_row AT_LEVEL(load_row)
#define store_row AT_LEVEL(store_row)
#define repack_source AT_LEVEL(repack_source)
#define value_range AT_LEVEL(value_range)

struct destination {
    struct augd_tensor tensor;
    bool streamed; // stores bypass the cache
};

struct run {
    struct workspace *workspace;
    const struct pass *pass;
    union word *words;
    const struct bound_surface *surfaces;
    struct augd_tensor source; // the pass's rectangle and lanes
    bool source_is_scratch;
    void *repacked; // holds `source` if it had to be rearranged
    struct destination target;
    int used_lanes, tabulated_steps;
    int x, width;          // the tile
    int y, rows, capacity; // the strip: its first row, and how many it has and may have
};

void flush_strip(struct run *run);

// Lane 0 of the row to fill next; further lanes follow at LANE_PITCH. Writing a vector too far is harmless.
FUNCTION float *next_row(struct run *run) {
    return run->workspace->pixels.lane[0] + run->rows * run->width;
}

FUNCTION void row_done(struct run *run) {
    if (++run->rows == run->capacity)
        flush_strip(run);
}

FUNCTION void fill_floats(float *to, float value, int count) {
    for (int i = 0; i < count; i++)
        to[i] = value;
}

// Readers fill one tile; false when memory runs out.
bool read_gather(struct run *run);
bool read_resample(struct run *run);
bool read_resample_fixed(struct run *run);
bool read_convolve(struct run *run);
bool read_warp(struct run *run);

// Bytes have few values, so where the first steps are costly and treat each lane alone, runs them once a
// value.
void tabulate_steps(struct run *run);
void run_steps(struct run *run);
void reduce_strip(struct run *run);

// Move `count` pixels between (x, y) of a tensor and one plane a channel, `pitch` floats apart.
// They touch nothing else in either, and use the workspace's `flat` and `indices`.
void load_row(struct workspace *workspace, const struct augd_tensor *from, int x, int y, int count, float *to,
              ptrdiff_t pitch);
// `count` is at most TILE_WIDTH and may run on through following rows that have no gap between them.
void store_row(struct workspace *workspace, const float *from, const struct destination *to, int x, int y,
               int count);
// Replaces the run's source with a packed HWC copy, uint8 if it was and else float32.
bool repack_source(struct run *run);
bool value_range(struct workspace *workspace, const struct augd_tensor *tensor, float *low, float *high);

FUNCTION bool is_interleaved(const struct augd_tensor *tensor, int channels_a_pixel) {
    ptrdiff_t size = (ptrdiff_t)type_size(tensor->type);
    return tensor->pixel_stride == channels_a_pixel * size && tensor->channels <= channels_a_pixel &&
           (tensor->channel_stride == size || tensor->channels == 1);
}

FUNCTION bool is_planar(const struct augd_tensor *tensor) {
    return tensor->pixel_stride == (ptrdiff_t)type_size(tensor->type);
}

// Inputs are cold, and the rows of a crop are too short for the hardware to see coming.
enum { ROWS_AHEAD = 4 };

FUNCTION void prefetch_row(const struct augd_tensor *tensor, int x, int y, int count) {
    if (tensor->pixel_stride > CACHE_LINE)
        return;
    for (int plane = 0; plane < (is_planar(tensor) ? tensor->channels : 1); plane++)
        prefetch(tensor_at(tensor, x, y, plane), count * tensor->pixel_stride + CACHE_LINE - 1);
}

FUNCTION struct augd_tensor lanes_of(const struct augd_tensor *tensor, struct rect window, int channel,
                                     int lanes) {
    struct augd_tensor view = tensor_window(tensor, window);
    view.data = tensor_at(&view, 0, 0, channel);
    view.channels = lanes;
    return view;
}
