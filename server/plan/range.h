// Bounds on the values at each node. They let the compiler drop clamps that cannot trigger, and refuse what
// could reach infinity, on which engines differ.
#pragma once

#include "server/plan/compile.h"
#include "server/plan/visit.h"

// Sets the visit's range from those of its sources.
void range_find(struct visit *visit, const struct unit *unit);

// Whether every engine can compute this node exactly.
bool range_check(const struct visit *visit, struct augd_error *error);

static inline bool range_within(struct range range, double low, double high) {
    return range.low >= low && range.high <= high;
}
