// Draws small batches without a server. Needs no libcheck, so that the fuzzer shares it.
#pragma once

#include "server/recipe/recipe.h"

enum { DRAWING_SAMPLES = 8 };

// Set the first group, call drawing_run(), read `samples`, and end with drawing_free().
// Images are uint8 noise with one box each.
struct drawing {
    int32_t count, frames;
    struct shape shapes[DRAWING_SAMPLES]; // one that is left zero repeats the first
    bool missing[DRAWING_SAMPLES];        // has failed before drawing
    const float *region;
    uint64_t first_seed;

    struct arena arena;
    struct drawn_sample samples[DRAWING_SAMPLES];
};

void drawing_run(struct drawing *drawing, const struct recipe *recipe);
void drawing_free(struct drawing *drawing);
// Sends the drawn recipes through JSON text and draws them with other seeds. NULL if that gives the same
// recipes, partners and (for cheap samples) bytes; otherwise what differs.
const char *drawing_replay_fault(struct drawing *drawing);
