// Evaluates a graph one whole node at a time in float64, sharing nothing with the compiler.
#pragma once

#include "server/plan/targets.h"

struct picture {
    struct shape shape;
    double *values; // HWC; NaN where rounding could decide a step, such as a floor, either way
    double error;   // how far from these an engine's floats may be
};

// An element in the recipe's units: integers are scaled to 0..1 unless they are labels.
double naive_element(const struct augd_tensor *tensor, int32_t x, int32_t y, int32_t channel, bool labels);

// `images` is by sample. Orientation angles are taken from the run.
struct picture naive_evaluate(const struct graph *graph, node_ref root, const struct augd_tensor *images,
                              const struct finished *run, struct arena *arena);
