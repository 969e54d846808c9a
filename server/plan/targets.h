// Masks, boxes and keypoints, which follow their image's geometry. docs/targets.md has the rules.
#pragma once

#include "proto/augd_request.h"
#include "server/plan/compile.h"

struct annotations {
    const struct augd_sample *sample; // its mask_kind, boxes and keypoints; must outlive the graph
    struct shape mask_shape;          // instance masks may have no channels
    enum augd_type mask_type;
    bool has_mask_fill;
    int32_t mask_fill;
};

// These two build on the graph, so only its one thread may call them. Failures go to graph_error().
//
// Checks a sample's targets (finite, ordered, the mask's size and type) and ties them to its graph_input().
// Draw from the node returned, which is `input` for a sample without targets.
node_ref graph_annotate(struct graph *graph, node_ref input, const struct annotations *annotations);

struct mask {
    enum augd_mask_kind kind; // AUGD_NO_MASK if the image has none
    enum augd_type type;
    struct shape shape;
    node_ref node; // to compile as a root; NO_NODE without a mask or when no instance is left
};
// The mask that goes with the image at `root`.
bool graph_mask(struct graph *graph, node_ref root, struct mask *mask);

// A finished run of the unit that held a root.
struct finished {
    const struct compiled *compiled;
    const float *angles; // the job's
};

// Sets the output's boxes, keypoints, kept, kept_from, angles and their counts, and with `matrix` its matrix
// to the pixels of `sample`. Any thread; results live in the arena. Returns at once when none of these
// applies.
bool targets_finish(node_ref root, int32_t sample, bool matrix, const struct finished *finished,
                    struct arena *arena, struct augd_output *output, struct augd_error *error);
