#pragma once

#include "server/plan/node.h"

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
