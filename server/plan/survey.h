// The first look at a unit's nodes: their order, the values that each may hold, and the part of each that
// some output depends on.
#pragma once

#include "server/plan/compile.h"
#include "server/plan/node.h"
#include "server/plan/weights.h"

// Holds every value of every channel, rounding errors included.
struct range {
    double low, high;
};

// One node in one unit.
struct visit {
    node_ref node;
    struct visit *in, *other;
    struct visit *earlier, *later, *same_bucket;

    struct range range;
    bool from_integers;
    struct rect need; // may be empty
    int64_t pulled;   // pixels, summed over its readers

    // Set by lowering.
    struct piece *pieces;
    int32_t piece_count;
    int32_t turn_at, turn_stage; // of NODE_ORIENT: its matrix, and the first stage that may read it
};

struct survey {
    struct visit *first, *last; // each comes after those that it reads
    struct visit **roots;
};

// False when memory runs out. Without the unit's ranges, inputs count as 0..1.
bool survey_unit(const struct unit *unit, struct arena *arena, struct survey *survey);

// The part of visit->in that `area` of the node reads; may be empty.
struct rect visit_reach(const struct visit *visit, struct rect area);

// Whether the pixels read for a node are worth storing because its readers overlap.
bool visit_is_shared(const struct visit *visit);

// One axis of a NODE_RESIZE or a NODE_ZOOM.
struct resampling resampling_of(node_ref node, bool across);
