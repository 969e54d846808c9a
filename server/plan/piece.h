// Pixels that have not been computed yet. A node's image is a few disjoint pieces, each a pass in waiting:
// a read, some steps and a last scale. Lowering rewrites pieces for as long as it can, and writes passes only
// where an image must be in memory.
#pragma once

#include "server/plan/draft.h"
#include "server/plan/survey.h"

// Takes index i to origin + step * i. The step is 1 or -1.
struct axis {
    int32_t origin, step;
};

static inline int32_t axis_at(struct axis axis, int32_t index) {
    return axis.origin + axis.step * index;
}

// The lowest of `count` indices from `first`, once through the axis.
static inline int32_t axis_lowest(struct axis axis, int32_t first, int32_t count) {
    return axis_at(axis, axis.step > 0 ? first : first + count - 1);
}

static inline struct rect rect_through(struct rect area, struct axis x, struct axis y) {
    return (struct rect){axis_lowest(x, area.x, area.width), axis_lowest(y, area.y, area.height), area.width,
                         area.height};
}

// Where a node's pixels lie in a surface. The value is what is stored times `unit`.
struct view {
    int32_t surface, channel;
    struct axis x, y;
    double unit;
    int32_t stage; // the first that may read it
};

// The surface's column or row for each index from `first`, or -1 for the fill.
struct lookup {
    const int32_t *entries;
    int32_t first;
};

// A read has coordinates of its own: those of its node's canvas, or of the surface for a gather without
// lookups.
struct read {
    int kind;
    const struct visit *visit; // the resize, warp, turn or convolution
    struct view source, displacement;
    struct lookup columns, rows;
    const struct colour *fill; // as a value, not as stored; NULL if it is never read
};

struct affine {
    double gain, offset;
};

// Steps form lists from the last back to the first, so that pieces share what they have in common.
struct piece_step {
    const struct piece_step *before;
    int kind;
    int32_t channels;
    int32_t arguments_at;       // where a reduction leaves them, or else -1 and one of these:
    const struct affine *scale; // by channel
    node_ref node;              // of noise and of steps with constant arguments
    struct axis x, y;           // the piece's when noise or a blend joined it
    struct view other;
    float gain, other_gain;
};

struct piece {
    struct rect area; // on the node's canvas
    int32_t channel, channels;

    const struct read *read;
    struct axis x, y;     // from the canvas to the read's coordinates
    int32_t read_channel; // of the read's source, for the piece's first channel
    int32_t mixed_from;   // if a step has changed the number of channels, how many the read sets; else 0
    int32_t stage;        // the first in which its pass can run
    bool forwards_only;   // its pass cannot run mirrored

    const struct piece_step *steps;
    // After the steps comes `scale`, by channel of the canvas, or where that is NULL just a gain of `unit`.
    const struct affine *scale;
    double unit;
};

static inline bool piece_is_bare(const struct piece *piece) {
    return !piece->steps && !piece->scale;
}

// Gives `visit` copies of the pieces of `from`, cut to `area`, with room for `spare` more.
void pieces_take(struct draft *draft, struct visit *visit, const struct visit *from, struct rect area,
                 int32_t spare);
// Appends such copies within that room; returns the first.
struct piece *pieces_append(struct visit *visit, const struct visit *from, struct rect area);
// Makes `piece` the whole of what `visit` needs.
void pieces_set(struct draft *draft, struct visit *visit, struct piece piece);

struct piece piece_of_view(struct draft *draft, struct view view);
struct piece piece_of_fill(struct draft *draft, const struct colour *colour);
// A read of a node's sources, whose values are in `unit`.
struct piece piece_of_read(struct draft *draft, struct read read, double unit);

// Turns the last scale into a step, so that the next step sees true values.
void piece_settle(struct draft *draft, struct piece *piece);
// The caller sets the step's arguments.
struct piece_step *piece_add_step(struct draft *draft, struct piece *piece, int kind, int32_t channels);
