// One sample's draw in progress, as ops see it. Every function that returns false has failed the sample.
#pragma once

#include <math.h>

#include "server/recipe/domains.h"

struct canvas {
    node_ref node;
    struct shape shape;
    bool in_range;          // it comes from integers and still lies in 0..1
    bool normalised;        // its units are no longer the input's
    const int32_t *sources; // the other samples mixed into it
    int32_t source_count;
    const double *letterbox; // as in struct drawn_sample
};

struct batch {
    struct graph *graph;
    struct arena *arena;
    struct draw *draws;
    int32_t count, frames;
    int64_t effort;  // against LIMIT_DRAWS
    size_t recorded; // about how many bytes the drawn recipes hold
};

struct draw {
    struct batch *batch;
    struct graph *graph;
    const struct draw_input *input;
    struct drawn_sample *sample;
    int32_t index;
    struct random random;

    struct canvas image;
    struct canvas offered; // to partners: the image before the current mixing step
    bool mixed;            // the current mixing step has read a partner

    struct draw *leader;        // the clip's first good frame, which draws before the others
    struct decision *decisions; // what a leader chose by looking at its boxes

    const struct step *step; // the one running
    int32_t next;            // among the recipe's own steps
    int32_t applied, depth;  // of the drawn recipe
    json_t *record;          // the list that applied ops join, when recording
};

bool draw_fail(struct draw *draw, enum augd_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define refuse_sample(draw, ...) draw_fail(draw, AUGD_BAD_SAMPLE, __VA_ARGS__)
void *draw_alloc(struct draw *draw, size_t size);
// Counts work towards LIMIT_DRAWS; recipe_draw() reports running out.
static inline bool spend(struct draw *draw, int64_t effort) {
    return (draw->batch->effort += effort) <= LIMIT_DRAWS;
}

// Draws a step's chance and parameters, and runs it.
bool run_step(struct draw *draw, const struct step *step);
// Records and lowers a fixed op. Give every argument that has a default, and any seed.
bool apply(struct draw *draw, const struct op *op, const struct argument in[MAX_PARAMETERS]);
#define APPLY(draw, op, ...) apply(draw, &op_##op, (const struct argument[MAX_PARAMETERS]){__VA_ARGS__})
// Adds a fixed op to the drawn recipe at `position`, without lowering it.
bool record_op(struct draw *draw, const struct op *op, const struct argument *in, size_t position);

// Runs `branch` `count` times, each from the current image, as the entries of the op recorded last.
typedef bool branch_function(struct draw *draw, int32_t index, const void *context);
bool run_branches(struct draw *draw, int32_t count, branch_function *branch, const void *context,
                  node_ref *results);
// Applies a weighted_sum whose entries `branch` draws.
bool apply_weighted_sum(struct draw *draw, struct argument weights, branch_function *branch,
                        const void *context);

// Makes `node` the current image.
bool put(struct draw *draw, node_ref node);
// These two change the first `channels` channels, and keep track of whether values may have left 0..1.
bool put_scaled(struct draw *draw, int32_t channels, double gain, double offset);
bool put_clamped(struct draw *draw, int32_t channels);
// For the result of a filter: bicubic overshoots, which an image from integers must not.
bool put_filtered(struct draw *draw, node_ref node, int filter);
bool put_resized(struct draw *draw, double width, double height, const struct argument *resizing);
// `border` holds the arguments of BORDER_PARAMETERS.
bool put_window(struct draw *draw, struct rect window, const struct argument *border);

// One value a channel from a number or a list.
bool colour_of(struct draw *draw, const char *name, struct argument values, struct colour *colour);
bool fill_of(struct draw *draw, struct argument fill, struct argument mask_fill, struct colour *colour);
// How many channels a colour op changes: all but alpha. 0 means that it failed.
int32_t colour_channels(struct draw *draw);

// From the arguments of WINDOW_PARAMETERS.
static inline struct rect window_of(const struct argument *in) {
    return (struct rect){(int32_t)in[1].number, (int32_t)in[0].number, (int32_t)in[3].number,
                         (int32_t)in[2].number};
}
#define WINDOW(window) number((window).y), number((window).x), number((window).height), number((window).width)

// A uniform draw from a [low, high] pair, or from a number's distance either side of `centre`.
static inline double draw_around(struct draw *draw, struct argument range, double centre) {
    if (range.count == 1)
        return random_uniform(&draw->random, centre - fabs(range.number), centre + fabs(range.number));
    return random_uniform(&draw->random, range.items[0], range.items[1]);
}

// Tries for a window with a share `areas` of the image's area and a width over height in `ratios`, at least
// `margin` pixels smaller than the image each way.
bool draw_window(struct draw *draw, struct argument areas, struct argument ratios, int32_t margin,
                 struct rect *window);
// Fails a sample whose region is not a box.
bool region_check(struct draw *draw);
