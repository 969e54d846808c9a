#include "server/plan/weights.h"

#include <math.h>

#include "server/plan/geometry.h"
#include "shaders/dialect.h"

enum { BLOCK = 128 }; // outputs at a time; the loops run along them, so that they vectorise

// Float weights are multiples of 1 / one, so that their sums are exact and a flat area stays flat.
#define FINE_ONE 2097152.0f // twice this is the most that nearest_whole() takes
#define LEVEL_ONE 65536.0f  // times an 8-bit level, still exact
#define MOST_LEVEL_TAPS 256 // beyond this LEVEL_ONE could be half a level off

static const union word zeros[BLOCK];

// Shrinking with antialiasing widens the filter by the ratio.
static double stretch_of(struct resampling axis) {
    return axis.antialias ? greatest(axis.ratio, 1) : 1;
}

// Half the span of the taps.
static double support_of(struct resampling axis) {
    if (axis.filter == FILTER_NEAREST || (axis.ratio == 1 && axis.shift == 0))
        return 0.5;
    return stretch_of(axis) * (axis.filter == FILTER_BICUBIC ? 2 : 1);
}

int32_t resampling_taps(struct resampling axis) {
    double span = 2 * support_of(axis);
    int32_t whole = (int32_t)span;
    return smaller(whole + (whole < span), axis.from);
}

static inline int32_t start_around(double centre, double support, int32_t last_start) {
    return (int32_t)held(centre - support + 0.5, 0, last_start);
}

int32_t resampling_start(struct resampling axis, int32_t index) {
    if (axis.filter == FILTER_NEAREST)
        return (int32_t)((2u * index + 1) * axis.from / (2u * axis.to));
    return start_around((index + 0.5) * axis.ratio + axis.shift, support_of(axis),
                        axis.from - resampling_taps(axis));
}

struct block {
    int32_t count, taps;
    float spacing;       // between taps, in the filter's own units
    float sharpness;     // of the cubic; 0 for the triangle
    float offset[BLOCK]; // of each output's first tap from its centre
    union word *sums;    // for each tap, a row of the weights up to and with it
    int64_t stride;
};

static void place_block(struct resampling axis, const struct weight_table *table, int32_t done,
                        struct block *block, union word *restrict starts) {
    int32_t taps = block->taps, last_start = axis.from - taps;
    int32_t first = table->first + done * table->step, step = table->step;
    int32_t origin = table->origin, back = table->direction < 0 ? -1 : 0;
    double support = support_of(axis);
    float per_pixel = fabsf(block->spacing);
    for (int32_t i = 0, count = block->count, index = first; i < count; i++, index += step) {
        double centre = (index + 0.5) * axis.ratio + axis.shift;
        // Through a mirrored source the taps are read last to first.
        int32_t tap = start_around(centre, support, last_start) + ((taps - 1) & back);
        starts[i].i = origin + ((tap ^ back) - back);
        block->offset[i] = (float)(tap + 0.5 - centre) * per_pixel;
    }
}

static void add_tap(const struct block *block, int32_t tap, const union word *restrict before,
                    union word *restrict sums) {
    float along = (float)tap * block->spacing, a = block->sharpness;
    int32_t count = block->count;
    if (a == 0) {
        for (int32_t i = 0; i < count; i++)
            sums[i].f = before[i].f + maximum(1 - fabsf(block->offset[i] + along), 0);
        return;
    }
    for (int32_t i = 0; i < count; i++) {
        float d = minimum(fabsf(block->offset[i] + along), 2);
        float near = ((a + 2) * d - (a + 3)) * d * d + 1, far = (((d - 5) * d + 8) * d - 4) * a;
        sums[i].f = before[i].f + (d < 1 ? near : far);
    }
}

static inline float nearest_whole(float value) {
    return (value + 12582912.0f) - 12582912.0f;
}

// Leaves the running sums in whole units of 1 / one. Rounding them, not each weight, keeps errors from adding
// up.
static void sum_block(struct resampling axis, const struct block *block, float one) {
    union word outside[2][BLOCK];
    const union word *before = zeros;
    // This one filter repeats the edge pixel; the others leave out what lies beyond it.
    bool repeats = axis.filter == FILTER_BICUBIC && !axis.antialias;
    for (int32_t tap = repeats ? -2 : 0; tap < block->taps; tap++) {
        union word *sums = tap < 0 ? outside[tap + 2] : block->sums + tap * block->stride;
        add_tap(block, tap, before, sums);
        before = sums;
    }

    float factor[BLOCK];
    int32_t count = block->count;
    union word *last = block->sums + (block->taps - 1) * block->stride;
    for (int32_t i = 0; i < count; i++) {
        factor[i] = repeats ? one : one / last[i].f;
        last[i].f = one;
    }
    for (union word *sums = block->sums; sums < last; sums += block->stride)
        for (int32_t i = 0; i < count; i++)
            sums[i].f = nearest_whole(sums[i].f * factor[i]);
}

// In place, since the sums are in the table.
static void write_floats(const struct block *block, float one) {
    int32_t count = block->count;
    for (int32_t tap = block->taps - 1; tap > 0; tap--) {
        union word *sums = block->sums + tap * block->stride;
        const union word *before = sums - block->stride;
        for (int32_t i = 0; i < count; i++)
            sums[i].f = (sums[i].f - before[i].f) * (1 / one);
    }
    for (int32_t i = 0; i < count; i++)
        block->sums[i].f *= 1 / one;
}

static void write_pairs(const struct block *block, union word *restrict pairs, int64_t stride) {
    int32_t count = block->count;
    for (int32_t tap = 0; tap < block->taps; tap += 2, pairs += stride) {
        const union word *even = block->sums + tap * BLOCK, *before = tap ? even - BLOCK : zeros;
        const union word *odd = tap + 1 < block->taps ? even + BLOCK : even;
        for (int32_t i = 0; i < count; i++)
            pairs[i].u = ((uint32_t)(int32_t)(even[i].f - before[i].f) & 0xffff) |
                         (uint32_t)(int32_t)(odd[i].f - even[i].f) << 16;
    }
}

void resampling_write(struct resampling axis, const struct weight_table *table, union word *words) {
    union word fixed_sums[FIXED_MAX_TAPS * BLOCK];
    struct block block;
    block.taps = resampling_taps(axis);
    block.spacing = (float)(table->direction / stretch_of(axis));
    // PyTorch takes Pillow's cubic when it antialiases and OpenCV's when it does not.
    block.sharpness = axis.filter != FILTER_BICUBIC ? 0 : axis.antialias ? -0.5f : -0.75f;
    block.stride = table->fixed ? BLOCK : table->count;
    float one = table->fixed                                     ? FIXED_ONE
                : table->levels && block.taps <= MOST_LEVEL_TAPS ? LEVEL_ONE
                                                                 : FINE_ONE;
    for (int32_t done = 0; done < table->count; done += BLOCK) {
        union word *weights = words + table->count + done;
        block.count = smaller(BLOCK, table->count - done);
        block.sums = table->fixed ? fixed_sums : weights;
        place_block(axis, table, done, &block, words + done);
        sum_block(axis, &block, one);
        if (table->fixed)
            write_pairs(&block, weights, table->count);
        else
            write_floats(&block, one);
    }
}
