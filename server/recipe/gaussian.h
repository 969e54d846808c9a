#pragma once

#include "server/recipe/draw.h"

#define MOST_GAUSSIAN_TAPS 1023

// Blurs with a reflected border. Sizes are odd, and a sigma of 0 leaves that axis alone; x comes first.
node_ref graph_gaussian(struct graph *graph, node_ref in, const int32_t sizes[2], const double sigmas[2]);
