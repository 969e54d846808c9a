// From graph nodes to a plan. Nothing here blocks or changes the graph, so any number of threads may compile
// from one graph, each into its own arena. Results live in that arena.
//
// A plan depends on sizes, types and the drawn recipes alone, never on layout.
#pragma once

#include <stdio.h>

#include "server/plan/graph.h"
#include "server/plan/plan.h"

// Root i is the job's output i. It has node_shape(node).
struct root {
    node_ref node;
    enum augd_type type; // for a node from graph_mask(), that mask's type
};

struct value_range {
    float low, high;
};

// What is compiled together shares its work: one sample's views and masks, or two samples that mix.
struct unit {
    const struct root *roots;
    int32_t root_count;
    // By sample. Read only for float images and int32 masks, and then measured over the whole tensor.
    const struct value_range *image_ranges, *mask_ranges;
};

// Input i of the job is this window of a sample's image or mask, with all its channels.
struct plan_input {
    int32_t sample;
    bool mask;
    struct rect window;
};

struct compiled {
    struct plan plan;
    struct plan_input *inputs; // what no output shows is left out
    int32_t input_count;
    node_ref *angle_nodes; // the step behind each of the plan's angles
};

bool plan_compile(const struct unit *unit, struct arena *arena, struct compiled *compiled,
                  struct augd_error *error);

struct estimate {
    uint64_t work;          // in units of one simple step on one value, about a twentieth of a nanosecond
    uint64_t working_bytes; // scratch surfaces and tables; not inputs or outputs
};

// Far cheaper than compiling, and needs no ranges. False when memory runs out.
bool plan_estimate(const struct root *roots, int32_t root_count, struct arena *arena,
                   struct estimate *estimate);

// Input 0 is `rows` histograms as a one-channel image `bins` wide; output 0 is float32, 1 wide and `rows`
// high. False when memory runs out.
bool plan_peak_angles(int32_t rows, int32_t bins, enum augd_type type, struct arena *arena,
                      struct plan *plan);

// Lists the surfaces and passes as text.
void plan_print(const struct compiled *compiled, FILE *out);
