// Writes pieces out as passes.
#pragma once

#include "server/plan/piece.h"

struct reduction {
    int kind;
    int32_t lanes, totals_at, finish_at, result_at;
};

// One pass for each four channels. The target or the reduction may be NULL; a reduction sees true values, so
// its target's unit must be 1.
void passes_write(struct draft *draft, const struct piece *piece, const struct view *target,
                  const struct reduction *reduction);

// Sets the fields of the pass that describe its read, all but its lanes and their fill.
void read_write(struct draft *draft, const struct piece *piece, struct pass *pass);

// A channel of the read's fill, as it would be stored in `unit`.
float stored_fill(const struct read *read, int32_t channel, double unit);
