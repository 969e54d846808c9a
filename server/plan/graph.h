// A request's drawn recipes, lowered naively to a graph of a few primitives. Ops build it; compile.h
// optimises parts of it into plans. Building does no pixel work and takes constant time a node.
//
// Values are in the recipe's units (integers scaled to 0..1). Positions are pixel indices. A failure
// (memory, a limit) gives NO_NODE, and graph_error() has the latest cause; every builder passes NO_NODE on.
// One thread builds a graph; after that any number may read it.
#pragma once

#include <stdbool.h>

#include "proto/bounds.h"
#include "proto/tensor.h"
#include "server/base/arena.h"
#include "shaders/records.h"

typedef const struct node *node_ref;
#define NO_NODE ((node_ref)0)

struct shape {
    int32_t width, height, channels;
};

struct colour {
    float channel[LIMIT_CHANNELS];
    int32_t label; // as a fill: what a mask gets, unless the request says otherwise
};

// Lives in the arena, as do its nodes. NULL without memory.
struct graph *graph_create(struct arena *arena);
const struct augd_error *graph_error(const struct graph *graph);
struct shape node_shape(node_ref node);

// Sources.
node_ref graph_input(struct graph *graph, int32_t sample, struct shape shape, enum augd_type type);
node_ref graph_fill(struct graph *graph, struct shape shape, const struct colour *colour);

// Geometry: masks, boxes and keypoints follow these.
// Crops and pads: the window may reach outside the image, where `border` says what is read.
node_ref graph_window(struct graph *graph, node_ref in, struct rect window, int border,
                      const struct colour *fill);
node_ref graph_flip(struct graph *graph, node_ref in, bool horizontal);
node_ref graph_resize(struct graph *graph, node_ref in, int32_t width, int32_t height, int filter,
                      bool antialias);

struct warp {
    double matrix[9]; // output pixel to source pixel
    int32_t width, height;
    int filter, border;
    struct colour fill;
    node_ref displacement; // two channels of the output's size, in pixels, added to the source position
};
node_ref graph_warp(struct graph *graph, node_ref in, const struct warp *warp);
// Lays `top` over `base` with its corner at (x, y), clipped to `base`. With `targets` the masks, boxes and
// keypoints of `top` join those of `base` (mosaic, cutmix); without, only pixels change (erasing).
node_ref graph_paste(struct graph *graph, node_ref base, node_ref top, int32_t x, int32_t y, bool targets);

// Filters. Kernels are copied; their lengths are odd.
struct convolution {
    const float *across, *down;
    int32_t across_taps, down_taps;
    float centre_gain;
    int border;
};
node_ref graph_convolve(struct graph *graph, node_ref in, const struct convolution *convolution);

// Per-pixel steps change the first `channels` channels.
node_ref graph_scale(struct graph *graph, node_ref in, int32_t channels, const struct colour *gain,
                     const struct colour *offset);
node_ref graph_clamp(struct graph *graph, node_ref in, int32_t channels, float low, float high);
node_ref graph_noise(struct graph *graph, node_ref in, int32_t channels, float sigma, uint64_t seed);
// STEP_FLOOR, STEP_THRESHOLD, STEP_POWER, STEP_HSV or STEP_LEVELS, with the arguments in shaders/records.h.
node_ref graph_step(struct graph *graph, node_ref in, int32_t channels, int kind, const float *arguments);
// Mixes the first three channels (or the only one); the result has `channels`, and keeps a fourth as it is.
node_ref graph_matrix(struct graph *graph, node_ref in, const float rows[9], int32_t channels);
// Output channel c is input channel order[c].
node_ref graph_select(struct graph *graph, node_ref in, const int32_t *order, int32_t channels);
// With `targets`, the boxes, keypoints and instance masks of `other` join those of `in`.
node_ref graph_blend(struct graph *graph, node_ref in, float gain, node_ref other, float other_gain,
                     bool targets);

// Steps that first look at the whole image.
// value * gain + the sum over channels of mean_weights * that channel's mean.
node_ref graph_contrast(struct graph *graph, node_ref in, int32_t channels, float gain,
                        const float mean_weights[3]);
node_ref graph_stretch(struct graph *graph, node_ref in, int32_t channels);
node_ref graph_equalize(struct graph *graph, node_ref in, int32_t channels);
// Reports the dominant orientation. With `turn` (its matrix and size are ignored) also turns it to 0.
node_ref graph_orient(struct graph *graph, node_ref in, const struct warp *turn);

// Steps that change only boxes, keypoints and instance masks. Without those they return `in`.
//
// Geometry clips boxes and drops those with nothing left; this drops more. Zero turns a test off.
struct box_filter {
    float min_size, min_area; // in pixels
    float min_visibility;     // the share of a box that has not been clipped or covered since the input
    float max_aspect_ratio;   // the long side over the short one
    struct rect centre_in;    // the centre must lie strictly inside
};
node_ref graph_sanitize(struct graph *graph, node_ref in, const struct box_filter *filter);
// Exchanges keypoints pairs[2i] and pairs[2i + 1] of every set; fails if the sets are too short.
node_ref graph_swap_keypoints(struct graph *graph, node_ref in, const int32_t *pairs, int32_t pair_count);
// The boxes as they stand at `node`, as count x (x1, y1, x2, y2) in the graph's arena; the count is 0 without
// any. Takes time in proportion to the boxes and the steps so far: about that of moving `points` points.
bool graph_boxes(struct graph *graph, node_ref node, const float **boxes, int32_t *count, int64_t *points);
