#include "server/plan/graph.h"

#include <math.h>

#include "proto/error.h"
#include "server/plan/geometry.h"
#include "server/plan/node.h"
#include "server/plan/weights.h"

enum {
    DEEPEST = 16384,    // walks over the graph recurse; a recipe within its own limits stays below this
    SPARSEST_ZOOM = 4,  // source pixels for each output pixel; a resize filters whole rows
    FARTHEST = 1 << 24, // keeps sums of positions inside int32
};
// With sides under 2^16 and depths held above 2^-60, no position overflows a float.
#define LARGEST_MATRIX_ENTRY 1e9

#define REFUSE(graph, ...) (fail(&(graph)->error, __VA_ARGS__), NULL)

static const struct colour black;

struct graph *graph_create(struct arena *arena) {
    struct graph *graph = arena_zeroed(arena, 1, sizeof *graph);
    if (graph)
        graph->arena = arena;
    return graph;
}

const struct augd_error *graph_error(const struct graph *graph) {
    return &graph->error;
}

struct shape node_shape(node_ref node) {
    return node->shape;
}

void *graph_copy(struct graph *graph, const void *data, size_t size) {
    void *copy = arena_copy(graph->arena, data, size);
    return copy ? copy : REFUSE(graph, AUGD_NO_MEMORY, "out of memory");
}

static const struct colour *copy_colour(struct graph *graph, const struct colour *colour) {
    return colour ? graph_copy(graph, colour, sizeof *colour) : &black;
}

static bool check_shape(struct graph *graph, struct shape shape) {
    if (shape.width < 1 || shape.height < 1 || shape.channels < 1)
        return fail(&graph->error, AUGD_BAD_SAMPLE, "the image would be empty (height %d, width %d)",
                    shape.height, shape.width);
    if (shape.width > LIMIT_SIDE || shape.height > LIMIT_SIDE)
        return fail(&graph->error, AUGD_OVER_LIMIT, "height %d and width %d: a side is over the limit of %d",
                    shape.height, shape.width, LIMIT_SIDE);
    if ((int64_t)shape.width * shape.height > LIMIT_PIXELS)
        return fail(&graph->error, AUGD_OVER_LIMIT, "height %d and width %d are over the limit of %d pixels",
                    shape.height, shape.width, LIMIT_PIXELS);
    return true;
}

struct node *graph_add(struct graph *graph, enum node_kind kind, struct shape shape, node_ref in,
                       node_ref other) {
    if (!check_shape(graph, shape))
        return NULL;
    int32_t depth = 1 + larger(in ? in->depth : 0, other ? other->depth : 0);
    if (depth > DEEPEST)
        return REFUSE(graph, AUGD_OVER_LIMIT, "the steps are over the limit of %d primitives in a row",
                      DEEPEST);
    struct node *node = arena_alloc(graph->arena, sizeof *node);
    if (!node)
        return REFUSE(graph, AUGD_NO_MEMORY, "out of memory");
    *node = (struct node){.kind = kind,
                          .shape = shape,
                          .in = in,
                          .other = other,
                          .id = graph->node_count++,
                          .depth = (uint16_t)depth,
                          .carries = in ? in->carries : 0,
                          .labels = (in && in->labels) || (other && other->labels),
                          .trail = in ? in->trail + 1 : 1};
    return node;
}

static void join_targets(struct node *node) {
    node->joins = true;
    node->carries |= node->other->carries;
    node->trail = (uint32_t)least((double)node->trail + node->other->trail, INT32_MAX);
}

node_ref graph_input(struct graph *graph, int32_t sample, struct shape shape, enum augd_type type) {
    if (shape.channels > LIMIT_CHANNELS)
        return REFUSE(graph, AUGD_OVER_LIMIT, "%d channels are over the limit of %d", shape.channels,
                      LIMIT_CHANNELS);
    struct node *node = graph_add(graph, NODE_INPUT, shape, NO_NODE, NO_NODE);
    if (node) {
        node->input.sample = sample;
        node->input.type = type;
    }
    return node;
}

node_ref graph_fill(struct graph *graph, struct shape shape, const struct colour *colour) {
    struct node *node = graph_add(graph, NODE_FILL, shape, NO_NODE, NO_NODE);
    return node && (node->fill = copy_colour(graph, colour)) ? node : NO_NODE;
}

static bool check_position(struct graph *graph, int32_t x, int32_t y) {
    return (x >= -FARTHEST && x <= FARTHEST && y >= -FARTHEST && y <= FARTHEST) ||
           fail(&graph->error, AUGD_OVER_LIMIT, "position %d, %d is over the limit of %d", x, y, FARTHEST);
}

static struct shape resized(node_ref in, int32_t width, int32_t height) {
    return (struct shape){width, height, in->shape.channels};
}

node_ref graph_window(struct graph *graph, node_ref in, struct rect window, int border,
                      const struct colour *fill) {
    if (!in || !check_position(graph, window.x, window.y))
        return NO_NODE;
    if (!window.x && !window.y && window.width == in->shape.width && window.height == in->shape.height)
        return in;
    struct node *node = graph_add(graph, NODE_WINDOW, resized(in, window.width, window.height), in, NO_NODE);
    if (!node)
        return NO_NODE;
    bool pads = rect_area(rect_overlap(window, rect_of(in->shape))) < rect_area(window);
    node->window.area = window;
    node->window.border = pads ? border : BORDER_FILL;
    node->window.fill = pads ? copy_colour(graph, fill) : NULL;
    return node->window.fill || !pads ? node : NO_NODE;
}

node_ref graph_flip(struct graph *graph, node_ref in, bool horizontal) {
    struct node *node = in ? graph_add(graph, NODE_FLIP, in->shape, in, NO_NODE) : NULL;
    if (node)
        node->horizontal = horizontal;
    return node;
}

static node_ref add_resize(struct graph *graph, node_ref in, int32_t width, int32_t height, int filter,
                           bool antialias) {
    if (!in || (width == in->shape.width && height == in->shape.height))
        return in;
    struct node *node = graph_add(graph, NODE_RESIZE, resized(in, width, height), in, NO_NODE);
    if (node) {
        node->resize.filter = filter;
        node->resize.antialias = antialias;
    }
    return node;
}

// One pass filters down at the source's full width, and on a GPU loops over both axes' taps at once. Where
// either would be out of proportion, each axis gets a pass of its own; the filter is separable.
node_ref graph_resize(struct graph *graph, node_ref in, int32_t width, int32_t height, int filter,
                      bool antialias) {
    if (!in || !check_shape(graph, resized(in, width, height)))
        return NO_NODE;
    if (filter != FILTER_NEAREST) {
        struct resampling across = resampling_between(in->shape.width, width, filter, antialias);
        struct resampling down = resampling_between(in->shape.height, height, filter, antialias);
        int64_t between = (int64_t)across.from * height;
        int64_t ends = rect_area(rect_of(in->shape)) + (int64_t)width * height;
        if (between > 2 * ends || between > LIMIT_PIXELS)
            in = add_resize(graph, in, width, down.from, filter, antialias);
        else if (larger(resampling_taps(across), resampling_taps(down)) > FIXED_MAX_TAPS)
            in = add_resize(graph, in, across.from, height, filter, antialias);
    }
    return add_resize(graph, in, width, height, filter, antialias);
}

static bool normalise_matrix(struct graph *graph, struct warp *warp) {
    double *at = warp->matrix;
    double depth = at[6] * (warp->width - 1) / 2 + at[7] * (warp->height - 1) / 2 + at[8];
    if (depth == 0 && is_perspective(at))
        depth = 1;
    for (int i = 0; i < 9; i++) {
        at[i] /= depth;
        if (!(fabs(at[i]) <= LARGEST_MATRIX_ENTRY))
            return fail(&graph->error, AUGD_BAD_RECIPE, "the warp's matrix takes pixels out to infinity");
    }
    return true;
}

// The source pixels that a warp's taps touch, if it only scales and shifts and reads them densely enough.
static bool zoom_footprint(node_ref in, const struct warp *warp, struct rect *footprint) {
    const double *at = warp->matrix;
    if (warp->filter == FILTER_NEAREST || warp->displacement || is_perspective(at) || at[1] != 0 ||
        at[3] != 0 || least(at[0], at[4]) <= 0 || greatest(at[0], at[4]) > SPARSEST_ZOOM ||
        greatest(fabs(at[2]), fabs(at[5])) > LIMIT_SIDE)
        return false;
    int32_t radius = warp->filter == FILTER_BICUBIC ? 2 : 1;
    footprint->x = (int32_t)floor(at[2]) + 1 - radius;
    footprint->y = (int32_t)floor(at[5]) + 1 - radius;
    footprint->width = (int32_t)floor(at[2] + at[0] * (warp->width - 1)) + 1 + radius - footprint->x;
    footprint->height = (int32_t)floor(at[5] + at[4] * (warp->height - 1)) + 1 + radius - footprint->y;
    int64_t shown = rect_area(rect_overlap(*footprint, rect_of(in->shape)));
    return larger(footprint->width, footprint->height) <= LIMIT_SIDE &&
           rect_area(*footprint) <= LIMIT_PIXELS &&
           rect_area(*footprint) - shown <= (int64_t)warp->width * warp->height;
}

// Along the axes a warp is separable, and several times faster as a resize. A window supplies its border.
node_ref graph_warp(struct graph *graph, node_ref in, const struct warp *warp) {
    struct warp *copy = in ? graph_copy(graph, warp, sizeof *warp) : NULL;
    if (!copy || !check_shape(graph, resized(in, warp->width, warp->height)) ||
        !normalise_matrix(graph, copy))
        return NO_NODE;
    struct rect footprint;
    bool zooms = zoom_footprint(in, copy, &footprint);
    if (zooms) {
        if (!(in = graph_window(graph, in, footprint, warp->border, &warp->fill)))
            return NO_NODE;
        copy->matrix[2] -= footprint.x;
        copy->matrix[5] -= footprint.y;
        copy->border = BORDER_EDGE;
    }
    struct node *node = graph_add(graph, zooms ? NODE_ZOOM : NODE_WARP,
                                  resized(in, warp->width, warp->height), in, warp->displacement);
    if (node)
        node->warp = copy;
    return node;
}

node_ref graph_paste(struct graph *graph, node_ref base, node_ref top, int32_t x, int32_t y, bool targets) {
    if (!base || !top || !check_position(graph, x, y))
        return NO_NODE;
    if (base->shape.channels != top->shape.channels)
        return REFUSE(graph, AUGD_BAD_SAMPLE, "images with %d and %d channels cannot be joined",
                      base->shape.channels, top->shape.channels);
    struct node *node = graph_add(graph, NODE_PASTE, base->shape, base, top);
    if (!node)
        return NO_NODE;
    node->pasted = rect_moved(rect_of(top->shape), x, y);
    if (targets)
        join_targets(node);
    return node;
}

node_ref graph_convolve(struct graph *graph, node_ref in, const struct convolution *convolution) {
    struct convolution *copy = in ? graph_copy(graph, convolution, sizeof *copy) : NULL;
    if (!copy)
        return NO_NODE;
    copy->across = graph_copy(graph, copy->across, copy->across_taps * sizeof(float));
    copy->down = graph_copy(graph, copy->down, copy->down_taps * sizeof(float));
    struct node *node =
        copy->across && copy->down ? graph_add(graph, NODE_CONVOLVE, in->shape, in, NO_NODE) : NULL;
    if (node)
        node->convolution = copy;
    return node;
}

node_ref graph_scale(struct graph *graph, node_ref in, int32_t channels, const struct colour *gain,
                     const struct colour *offset) {
    struct node *node = in ? graph_add(graph, NODE_SCALE, in->shape, in, NO_NODE) : NULL;
    if (!node)
        return NO_NODE;
    node->scale.channels = smaller(channels, in->shape.channels);
    size_t size = node->scale.channels * sizeof(float);
    node->scale.gain = graph_copy(graph, gain->channel, size);
    node->scale.offset = offset ? graph_copy(graph, offset->channel, size) : black.channel;
    return node->scale.gain && node->scale.offset ? node : NO_NODE;
}

node_ref graph_noise(struct graph *graph, node_ref in, int32_t channels, float sigma, uint64_t seed) {
    if (!in || sigma == 0)
        return in;
    struct node *node = graph_add(graph, NODE_NOISE, in->shape, in, NO_NODE);
    if (node) {
        node->noise.channels = smaller(channels, in->shape.channels);
        node->noise.sigma = sigma;
        node->noise.seed = seed;
    }
    return node;
}

int32_t step_argument_count(int kind) {
    static const int32_t counts[STEP_KINDS] = {[STEP_CLAMP] = 2,  [STEP_THRESHOLD] = 5, [STEP_POWER] = 1,
                                               [STEP_MATRIX] = 9, [STEP_HSV] = 3,       [STEP_LEVELS] = 1};
    return counts[kind];
}

bool graph_check_colour(struct graph *graph, node_ref in, int32_t fewest) {
    return in &&
           ((in->shape.channels >= fewest && in->shape.channels <= LANES) ||
            fail(&graph->error, AUGD_BAD_SAMPLE, "this step takes %d to %d channels, and the image has %d",
                 fewest, LANES, in->shape.channels));
}

static node_ref add_step(struct graph *graph, node_ref in, struct shape shape, int32_t channels, int kind,
                         const float *arguments) {
    struct node *node = graph_add(graph, NODE_STEP, shape, in, NO_NODE);
    if (!node)
        return NO_NODE;
    node->step.channels = channels;
    node->step.kind = kind;
    node->step.arguments = graph_copy(graph, arguments, step_argument_count(kind) * sizeof(float));
    return node->step.arguments ? node : NO_NODE;
}

node_ref graph_step(struct graph *graph, node_ref in, int32_t channels, int kind, const float *arguments) {
    if (kind == STEP_HSV || kind == STEP_LEVELS)
        return graph_check_colour(graph, in, 3) ? add_step(graph, in, in->shape, 3, kind, arguments)
                                                : NO_NODE;
    return in ? add_step(graph, in, in->shape, smaller(channels, in->shape.channels), kind, arguments)
              : NO_NODE;
}

node_ref graph_clamp(struct graph *graph, node_ref in, int32_t channels, float low, float high) {
    return graph_step(graph, in, channels, STEP_CLAMP, (const float[]){low, high});
}

node_ref graph_matrix(struct graph *graph, node_ref in, const float rows[9], int32_t channels) {
    if (!graph_check_colour(graph, in, channels == LANES ? LANES : 1))
        return NO_NODE;
    // Lanes past an image's channels hold leftovers, which zeros keep out.
    float used[9];
    for (int i = 0; i < 9; i++)
        used[i] = i / 3 < channels && i % 3 < in->shape.channels ? rows[i] : 0;
    return add_step(graph, in, (struct shape){in->shape.width, in->shape.height, channels}, 3, STEP_MATRIX,
                    used);
}

node_ref graph_select(struct graph *graph, node_ref in, const int32_t *order, int32_t channels) {
    if (!in)
        return NO_NODE;
    bool in_order = true;
    for (int32_t c = 0; c < channels; c++) {
        if (order[c] < 0 || order[c] >= in->shape.channels)
            return REFUSE(graph, AUGD_BAD_SAMPLE, "there is no channel %d in an image with %d", order[c],
                          in->shape.channels);
        in_order &= order[c] == c;
    }
    if (in_order && channels == in->shape.channels)
        return in;
    // A matrix of zeros and ones is exact, and rides on any pass.
    bool keeps_fourth = channels == LANES && order[3] == 3;
    if (!in_order && in->shape.channels <= LANES && (channels < LANES || keeps_fourth)) {
        float rows[9] = {0};
        int32_t c = 0;
        for (; c < smaller(channels, 3) && order[c] < 3; c++)
            rows[3 * c + order[c]] = 1;
        if (c == smaller(channels, 3))
            return graph_matrix(graph, in, rows, channels);
    }
    struct node *node = graph_add(graph, NODE_SELECT,
                                  (struct shape){in->shape.width, in->shape.height, channels}, in, NO_NODE);
    return node && (node->order = graph_copy(graph, order, channels * sizeof *order)) ? node : NO_NODE;
}

node_ref graph_stack(struct graph *graph, node_ref first, node_ref second) {
    if (!first || !second)
        return NO_NODE;
    struct shape shape = first->shape;
    shape.channels += second->shape.channels;
    return graph_add(graph, NODE_STACK, shape, first, second);
}

node_ref graph_blend(struct graph *graph, node_ref in, float gain, node_ref other, float other_gain,
                     bool targets) {
    if (!in || !other)
        return NO_NODE;
    struct shape own = in->shape, its = other->shape;
    if (own.width != its.width || own.height != its.height || own.channels != its.channels)
        return REFUSE(graph, AUGD_BAD_SAMPLE,
                      "images of %dx%dx%d and %dx%dx%d cannot be mixed: resize them first", own.height,
                      own.width, own.channels, its.height, its.width, its.channels);
    struct node *node = graph_add(graph, NODE_BLEND, own, in, other);
    if (!node)
        return NO_NODE;
    node->blend.gain = gain;
    node->blend.other_gain = other_gain;
    if (targets)
        join_targets(node);
    return node;
}

static struct node *add_whole(struct graph *graph, enum node_kind kind, node_ref in, int32_t channels) {
    struct node *node =
        graph_check_colour(graph, in, 1) ? graph_add(graph, kind, in->shape, in, NO_NODE) : NULL;
    if (node)
        node->whole.channels = smaller(channels, in->shape.channels);
    return node;
}

node_ref graph_contrast(struct graph *graph, node_ref in, int32_t channels, float gain,
                        const float mean_weights[3]) {
    struct node *node = add_whole(graph, NODE_CONTRAST, in, smaller(channels, 3));
    if (node) {
        node->whole.gain = gain;
        for (int32_t c = 0; c < 3; c++)
            node->whole.weights[c] = c < node->whole.channels ? mean_weights[c] : 0;
    }
    return node;
}

node_ref graph_stretch(struct graph *graph, node_ref in, int32_t channels) {
    return add_whole(graph, NODE_STRETCH, in, channels);
}

node_ref graph_equalize(struct graph *graph, node_ref in, int32_t channels) {
    return add_whole(graph, NODE_EQUALIZE, in, channels);
}

node_ref graph_sanitize(struct graph *graph, node_ref in, const struct box_filter *filter) {
    if (!in || !(in->carries & CARRIES_INSTANCES))
        return in;
    struct node *node = graph_add(graph, NODE_SANITIZE, in->shape, in, NO_NODE);
    return node && (node->filter = graph_copy(graph, filter, sizeof *filter)) ? node : NO_NODE;
}

node_ref graph_swap_keypoints(struct graph *graph, node_ref in, const int32_t *pairs, int32_t pair_count) {
    if (!in || !(in->carries & CARRIES_INSTANCES) || !pair_count)
        return in;
    struct node *node = graph_add(graph, NODE_SWAP, in->shape, in, NO_NODE);
    if (!node)
        return NO_NODE;
    node->swap.count = pair_count;
    node->swap.pairs = graph_copy(graph, pairs, 2 * sizeof *pairs * pair_count);
    return node->swap.pairs ? node : NO_NODE;
}
