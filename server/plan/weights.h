// The weights of a resize along one axis, as torchvision's.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shaders/records.h"

// Output i is centred (i + 1/2) * ratio + shift from the source's edge.
struct resampling {
    int32_t from, to; // sizes
    int filter;
    bool antialias;
    double ratio, shift;
};

static inline struct resampling resampling_between(int32_t from, int32_t to, int filter, bool antialias) {
    return (struct resampling){from, to, filter, antialias, (double)from / to, 0};
}

// Output `index` reads this many source pixels from its start, all inside the source. Starts never fall.
int32_t resampling_taps(struct resampling axis);
int32_t resampling_start(struct resampling axis, int32_t index);

struct weight_table {
    int32_t first, step, count; // the outputs that it is for; the step is 1 or -1
    int32_t origin, direction; // source pixel i lies at origin + direction * i in the pass's source rectangle
    bool fixed;                // for READ_RESAMPLE_FIXED
    bool levels;               // the source holds 8-bit levels
};

static inline int64_t weight_table_words(int32_t taps, int32_t count, bool fixed) {
    return (int64_t)count * (1 + (fixed ? (taps + 1) / 2 : taps));
}

// Writes an axis table as shaders/records.h lays it out. Each output's weights sum to exactly one.
void resampling_write(struct resampling axis, const struct weight_table *table, union word *words);
