#include "server/plan/weights.h"

#include <math.h>

#include "server/plan/geometry.h"

enum { BLOCK = 128 }; // outputs at a time; the loops run along them, so that they vectorise

// Float weights are multiples of 1 / one, so that their sums are exact and a flat area stays flat.
#define FINE_ONE 2097152.0f // twice this is the most that nearest_whole() takes
#define LEVEL_ONE 65536.0f  // times an 8-bit level, still exact
#define MOST_LEVEL_TAPS 256 // beyond this LEVEL_ONE could be half a level off

// Shrinking with antialiasing widens the filter by the ratio.
static double stretch_of(struct resampling axis) {
    return axis.antialias && axis.from > axis.to ? (double)axis.from / axis.to : 1;
}

// Half the span of the taps.
static double support_of(struct resampling axis) {
    if (axis.filter == FILTER_NEAREST || axis.from == axis.to)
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
    double ratio = (double)axis.from / axis.to;
    return start_around((index + 0.5) * ratio, support_of(axis), axis.from - resampling_taps(axis));
}

struct block {
    int32_t count;
    float spacing;       // between taps, in the filter's own units
    float sharpness;     // of the cubic; 0 for the triangle
    float offset[BLOCK]; // of each output's first tap from its centre
    float sum[BLOCK];
};

static void add_tap(struct block *block, int32_t tap) {
    float along = (float)tap * block->spacing, a = block->sharpness;
    if (a == 0) {
        for (int32_t i = 0; i < block->count; i++) {
            float weight = 1 - fabsf(block->offset[i] + along);
            block->sum[i] += weight > 0 ? weight : 0;
        }
        return;
    }
    for (int32_t i = 0; i < block->count; i++) {
        float d = fabsf(block->offset[i] + along);
        d = d < 2 ? d : 2;
        float near = ((a + 2) * d - (a + 3)) * d * d + 1, far = (((d - 5) * d + 8) * d - 4) * a;
        block->sum[i] += d < 1 ? near : far;
    }
}

static inline float nearest_whole(float value) {
    return (value + 12582912.0f) - 12582912.0f;
}

static void place_block(struct resampling axis, const struct weight_table *table, int32_t done,
                        struct block *block, union word *restrict starts) {
    int32_t taps = resampling_taps(axis), last_start = axis.from - taps;
    int32_t first = table->first + done * table->step, step = table->step;
    int32_t origin = table->origin, back = table->direction < 0 ? -1 : 0;
    double ratio = (double)axis.from / axis.to, support = support_of(axis);
    float per_pixel = fabsf(block->spacing);
    for (int32_t i = 0, count = block->count, index = first; i < count; i++, index += step) {
        double centre = (index + 0.5) * ratio;
        // Through a mirrored source the taps are read last to first.
        int32_t tap = start_around(centre, support, last_start) + ((taps - 1) & back);
        starts[i].i = origin + ((tap ^ back) - back);
        block->offset[i] = (float)(tap + 0.5 - centre) * per_pixel;
        block->sum[i] = 0;
    }
}

// Sets what turns each output's running sum into units of 1 / one, and leaves the sums ready for tap 0.
static void normalise_block(struct resampling axis, struct block *block, float one, float *restrict factor) {
    if (axis.filter == FILTER_BICUBIC && !axis.antialias) {
        // This one filter repeats the edge pixel; the others leave out what lies beyond it.
        add_tap(block, -2);
        add_tap(block, -1);
        for (int32_t i = 0; i < block->count; i++)
            factor[i] = one;
        return;
    }
    for (int32_t tap = 0, taps = resampling_taps(axis); tap < taps; tap++)
        add_tap(block, tap);
    for (int32_t i = 0; i < block->count; i++) {
        factor[i] = one / block->sum[i];
        block->sum[i] = 0;
    }
}

// Rounding the running sum, not each weight, keeps errors from adding up.
static void weigh_block(struct resampling axis, const struct weight_table *table, struct block *block,
                        union word *restrict weights) {
    int32_t taps = resampling_taps(axis), count = block->count;
    float one = table->fixed ? FIXED_ONE : table->levels && taps <= MOST_LEVEL_TAPS ? LEVEL_ONE : FINE_ONE;
    float factor[BLOCK], given[BLOCK], share[BLOCK];
    normalise_block(axis, block, one, factor);
    for (int32_t i = 0; i < count; i++)
        given[i] = 0;

    for (int32_t tap = 0; tap < taps; tap++) {
        if (tap < taps - 1) {
            add_tap(block, tap);
            for (int32_t i = 0; i < count; i++) {
                float due = nearest_whole(block->sum[i] * factor[i]);
                share[i] = due - given[i];
                given[i] = due;
            }
        } else {
            for (int32_t i = 0; i < count; i++)
                share[i] = one - given[i];
        }

        union word *row = weights + (int64_t)(table->fixed ? tap / 2 : tap) * table->count;
        if (!table->fixed)
            for (int32_t i = 0; i < count; i++)
                row[i].f = share[i] * (1 / one);
        else if (tap % 2 == 0)
            for (int32_t i = 0; i < count; i++)
                row[i].u = (uint32_t)(int32_t)share[i] & 0xffff;
        else
            for (int32_t i = 0; i < count; i++)
                row[i].u |= (uint32_t)(int32_t)share[i] << 16;
    }
}

void resampling_write(struct resampling axis, const struct weight_table *table, union word *words) {
    struct block block;
    block.spacing = (float)(table->direction / stretch_of(axis));
    // PyTorch takes Pillow's cubic when it antialiases and OpenCV's when it does not.
    block.sharpness = axis.filter != FILTER_BICUBIC ? 0 : axis.antialias ? -0.5f : -0.75f;
    for (int32_t done = 0; done < table->count; done += BLOCK) {
        block.count = smaller(BLOCK, table->count - done);
        place_block(axis, table, done, &block, words + done);
        weigh_block(axis, table, &block, words + table->count + done);
    }
}
