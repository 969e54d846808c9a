// The first look at a unit's nodes: their order, the values that each may hold, and the part of each that
// some output depends on.
#pragma once

#include "server/plan/compile.h"
#include "server/plan/visit.h"
#include "server/plan/weights.h"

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
