// What the engine hands to the kernels, which are compiled once for each instruction set.
#pragma once

#include <stdalign.h>
#include <stdbool.h>

#include "server/cpu/blocks.h"
#include "server/plan/plan.h"

enum {
    TILE_WIDTH = 2048,   // wider passes are cut into columns
    STRIP_PIXELS = 1024, // narrower ones go several rows at a time; four lanes of this stay in the L1 cache
    // Room for whole vectors past the end; also keeps lanes from being a multiple of 4 KiB apart.
    LANE_PITCH = TILE_WIDTH + 80,
    ROW_CACHE_BYTES = 2 << 20,
};

// A few rows of a pass as planar floats. Rows follow each other with no gap.
struct strip {
    alignas(64) float lane[LANES][LANE_PITCH];
};

struct workspace {
    struct strip pixels, operand;
    alignas(64) float flat[LANES * LANE_PITCH];
    alignas(64) int32_t indices[LANE_PITCH];
    alignas(64) float by_byte[LANES][UINT8_MAX + 1];
    struct blocks blocks;
};

struct bound_surface {
    struct augd_tensor tensor;
    bool scratch; // so its values are flushed already and it has BLOCK_SLACK around it
    bool warped;
    int32_t last_pass;
};

struct kernels {
    // False when memory runs out.
    bool (*run_pass)(struct workspace *workspace, const struct pass *pass, union word *words,
                     const struct bound_surface *surfaces);
    bool (*value_range)(struct workspace *workspace, const struct augd_tensor *tensor, float *low,
                        float *high);
};

extern const struct kernels kernels_baseline, kernels_avx2, kernels_avx512;
