#pragma once

#include "server/plan/plan.h"

// NULL for a plan that keeps every rule of shaders/records.h and plan.h; otherwise the first broken one.
// Tables, rectangles and arguments lie in bounds, weights sum to one, scratch is written in an earlier stage
// than it is read, and each element of an output is written exactly once.
const char *plan_fault(const struct plan *plan);
