// Seeded random graphs over random images, with every primitive, type and layout. Running out of memory
// aborts.
#pragma once

#include "server/plan/compile.h"

enum { RANDOM_SAMPLES = 2, RANDOM_ROOTS = 4 };

struct random {
    uint64_t state;
};

uint64_t random_bits(struct random *random);
// Both ends included.
int32_t random_int(struct random *random, int32_t low, int32_t high);
double random_real(struct random *random, double low, double high);

// Noise in 0..1, in either layout, sometimes with gaps or reversed rows.
struct augd_tensor random_image(struct random *random, struct arena *arena, struct shape shape,
                                enum augd_type type);

// One move of any kind, to a size no larger than `largest_side`.
node_ref random_geometry(struct random *random, struct graph *graph, node_ref in, int32_t largest_side);

struct random_graph {
    struct graph *graph;
    struct augd_tensor images[RANDOM_SAMPLES]; // by sample; some stand in as masks, with integer roots
    struct root roots[RANDOM_ROOTS];
    struct unit unit;
    struct compiled compiled;
    enum augd_layout layout; // for its outputs
};

// Sides are from 1 to `largest_side`, and often tiny. Everything lives in the arena.
struct random_graph *random_graph(struct arena *arena, uint64_t seed, int32_t largest_side);
