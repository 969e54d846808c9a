// Puts a visit's pixels in memory, for the readers that need them there.
#pragma once

#include "server/plan/piece.h"

// A scratch surface for what `visit` needs; the caller sets the stage.
struct view view_of_scratch(struct draft *draft, const struct visit *visit, enum augd_type type, double unit);
// Computes the visit's pieces into a scratch surface, and replaces them by a plain read of that.
void visit_store(struct draft *draft, struct visit *visit);

enum {
    VIEW_FORWARDS = 1, // not mirrored
    VIEW_FLOATS = 2,   // in a float32 scratch surface
    VIEW_VALUES = 4,   // with a unit of 1
};
// Whether the visit's pixels already lie in memory as `demands` asks.
bool visit_has_view(const struct draft *draft, const struct visit *visit, int demands);
// Stores them unless they do.
struct view visit_view(struct draft *draft, struct visit *visit, int demands);
