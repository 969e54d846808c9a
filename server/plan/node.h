// What a graph is made of. Private to this folder and its tests.
#pragma once

#include "server/plan/graph.h"

enum node_kind {
    NODE_INPUT,
    NODE_FILL,

    NODE_WINDOW,
    NODE_FLIP,
    NODE_RESIZE,
    NODE_WARP,  // `other` is the displacement, if any
    NODE_ZOOM,  // a warp along the axes whose taps all lie inside `in`
    NODE_TURN,  // a warp whose matrix comes from `other`, a NODE_ORIENT
    NODE_PASTE, // `other` is the top
    NODE_CONVOLVE,

    NODE_SCALE,
    NODE_NOISE,
    NODE_STEP, // any step whose arguments are the same for every pixel and channel
    NODE_SELECT,
    NODE_STACK, // the channels of `in`, then those of `other`
    NODE_BLEND,

    NODE_CONTRAST,
    NODE_STRETCH,
    NODE_EQUALIZE,

    // These leave the pixels as they are.
    NODE_ORIENT, // `other` is the gradient
    NODE_ANNOTATE,
    NODE_SANITIZE,
    NODE_SWAP,
};

// What reaches a node through `in`, or through `other` where that joins.
enum { CARRIES_INSTANCES = 1, CARRIES_MASK = 2, CARRIES_ANGLES = 4 };

struct node {
    enum node_kind kind;
    struct shape shape;
    node_ref in, other;
    uint32_t id;
    uint16_t depth;
    uint8_t carries;
    bool joins;     // the targets of `other` join those of `in`
    bool labels;    // it is a mask, or part of one
    uint32_t trail; // the nodes that targets pass through, counted once for each way here; saturates
    union {
        struct {
            int32_t sample;
            enum augd_type type;
        } input;
        const struct colour *fill;
        struct {
            struct rect area;
            int border;
            const struct colour *fill; // NULL for a crop, which stays inside
        } window;
        bool horizontal;
        struct {
            int filter;
            bool antialias;
        } resize;
        const struct warp *warp; // its last row is (0, 0, 1), or else positive at the output's centre
        struct rect pasted;      // may reach outside the base
        const struct convolution *convolution;
        struct {
            int32_t channels;
            const float *gain, *offset;
        } scale;
        struct {
            int32_t channels;
            float sigma;
            uint64_t seed;
        } noise;
        struct {
            int32_t channels;
            int kind;
            const float *arguments;
        } step;
        const int32_t *order;
        struct {
            float gain, other_gain;
        } blend;
        struct {
            int32_t channels;
            float gain, weights[3]; // of NODE_CONTRAST
        } whole;
        struct {
            const struct annotations *given;
            node_ref mask; // its input, unless it has no channels
        } annotate;
        const struct box_filter *filter;
        struct {
            const int32_t *pairs;
            int32_t count;
        } swap;
    };
};

struct graph {
    struct arena *arena;
    struct augd_error error;
    uint32_t node_count;
};

// The caller sets the member for `kind`.
struct node *graph_add(struct graph *graph, enum node_kind kind, struct shape shape, node_ref in,
                       node_ref other);
// NULL, with the graph's error set, when memory runs out.
void *graph_copy(struct graph *graph, const void *data, size_t size);
// Steps that see several channels at once need them in one pass.
bool graph_check_colour(struct graph *graph, node_ref in, int32_t fewest);
node_ref graph_turn(struct graph *graph, node_ref in, node_ref orient, const struct warp *turn);
node_ref graph_stack(struct graph *graph, node_ref first, node_ref second);

// How many floats a NODE_STEP of this kind takes.
int32_t step_argument_count(int kind);

// Masks may have more channels than a colour; all of theirs are equal.
static inline float colour_channel(const struct colour *colour, int32_t channel) {
    return colour->channel[channel % LIMIT_CHANNELS];
}

static inline bool is_perspective(const double matrix[9]) {
    return matrix[6] != 0 || matrix[7] != 0;
}
