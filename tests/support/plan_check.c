#include "tests/support/plan_check.h"

#include <math.h>
#include <stdlib.h>

#include "server/plan/geometry.h"

#define REQUIRE(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            return #condition;                                                                               \
    } while (0)

static bool in_words(const struct plan *plan, int32_t at, int64_t count) {
    return at >= 0 && at + count <= plan->word_count;
}

static bool in_surface(const struct plan *plan, int32_t index, struct rect area, int32_t channel,
                       int32_t lanes) {
    if (index < 0 || index >= plan->surface_count)
        return false;
    const struct surface *surface = &plan->surfaces[index];
    return !rect_empty(area) && area.x >= 0 && area.y >= 0 && area.x + area.width <= surface->width &&
           area.y + area.height <= surface->height && channel >= 0 && lanes >= 1 && lanes <= LANES &&
           channel + lanes <= surface->channels;
}

static struct rect target_of(const struct pass *pass) {
    return (struct rect){pass->target_x, pass->target_y, pass->width, pass->height};
}

static int64_t values_written(const struct pass *pass, int32_t surface, struct rect area, int32_t channel,
                              int32_t lanes) {
    int32_t shared = smaller(channel + lanes, pass->target_channel + pass->store_lanes) -
                     larger(channel, pass->target_channel);
    return pass->target == surface ? rect_area(rect_overlap(area, target_of(pass))) * larger(shared, 0) : 0;
}

// No two passes write the same value, so a count shows that all are there.
static int64_t values_ready(const struct plan *plan, int32_t stage, int32_t surface, struct rect area,
                            int32_t channel, int32_t lanes) {
    int64_t count = 0;
    for (const struct pass *pass = plan->passes;
         pass < plan->passes + plan->pass_count && pass->stage < stage; pass++)
        count += values_written(pass, surface, area, channel, lanes);
    return count;
}

static bool readable(const struct plan *plan, const struct pass *pass, int32_t surface, struct rect area,
                     int32_t channel, int32_t lanes) {
    if (!in_surface(plan, surface, area, channel, lanes) || plan->surfaces[surface].role == SURFACE_OUTPUT)
        return false;
    return plan->surfaces[surface].role == SURFACE_INPUT ||
           values_ready(plan, pass->stage, surface, area, channel, lanes) == rect_area(area) * lanes;
}

static bool readable_floats(const struct plan *plan, const struct pass *pass, int32_t surface, int32_t x,
                            int32_t y, int32_t channel, int32_t lanes) {
    return readable(plan, pass, surface, (struct rect){x, y, pass->width, pass->height}, channel, lanes) &&
           plan->surfaces[surface].role == SURFACE_SCRATCH && plan->surfaces[surface].type == AUGD_FLOAT32;
}

static bool plain_floats(const struct plan *plan, int32_t at, int32_t count) {
    bool plain = in_words(plan, at, count);
    for (int32_t i = 0; plain && i < count; i++)
        plain = plan->words[at + i].u == 0 ||
                (isfinite(plan->words[at + i].f) && fabsf(plan->words[at + i].f) >= 0x1p-60f);
    return plain;
}

static const char *axis_fault(const struct plan *plan, int read, int32_t at, int32_t taps, int32_t count,
                              int32_t size) {
    bool fixed = read == READ_RESAMPLE_FIXED;
    int32_t rows = fixed ? (taps + 1) / 2 : taps;
    REQUIRE(in_words(plan, at, (int64_t)count * (1 + rows)));
    REQUIRE(read == READ_GATHER ? taps == 0 : taps >= 1 && (!fixed || taps <= FIXED_MAX_TAPS));
    const union word *table = plan->words + at;
    for (int32_t i = 0; i < count; i++) {
        REQUIRE(table[i].i >= (read == READ_GATHER ? -1 : 0) && table[i].i + larger(taps, 1) <= size);
        double sum = 0;
        for (int32_t row = 1; row <= rows; row++) {
            union word word = table[row * count + i];
            sum += fixed ? (double)((int16_t)word.u + (int16_t)(word.u >> 16)) / FIXED_ONE : word.f;
        }
        REQUIRE(read == READ_GATHER || sum == 1);
    }
    return NULL;
}

static const char *read_fault(const struct plan *plan, const struct pass *pass) {
    if (pass->read == READ_FILL)
        return NULL;
    struct rect source = {pass->source_x, pass->source_y, pass->source_width, pass->source_height};
    REQUIRE(readable(plan, pass, pass->source, source, pass->source_channel, pass->read_lanes));
    REQUIRE(pass->read != READ_RESAMPLE_FIXED || plan->surfaces[pass->source].type == AUGD_UINT8);
    if (pass->read == READ_CONVOLVE) {
        REQUIRE(pass->column_taps % 2 == 1 && plain_floats(plan, pass->columns_at, pass->column_taps));
        REQUIRE(pass->row_taps % 2 == 1 && plain_floats(plan, pass->rows_at, pass->row_taps));
        REQUIRE(pass->origin_x >= 0 && pass->origin_x + pass->width <= source.width);
        REQUIRE(pass->origin_y >= 0 && pass->origin_y + pass->height <= source.height);
    } else if (pass->read == READ_WARP) {
        REQUIRE(plain_floats(plan, pass->matrix_at, 9));
        REQUIRE(pass->displacement == NO_SURFACE ||
                readable_floats(plan, pass, pass->displacement, pass->origin_x, pass->origin_y, 0, 2));
    } else if (pass->read != READ_PEAK) {
        const char *fault =
            axis_fault(plan, pass->read, pass->columns_at, pass->column_taps, pass->width, source.width);
        return fault
                   ? fault
                   : axis_fault(plan, pass->read, pass->rows_at, pass->row_taps, pass->height, source.height);
    }
    return NULL;
}

static const char *step_fault(const struct plan *plan, const struct pass *pass, const union word *step) {
    static const int32_t floats[STEP_KINDS] = {8, 2, 0, 5, 1, 256, 9, 3, 1, 1, 2};
    int32_t kind = step[0].i, lanes = step[1].i, at = step[2].i;
    REQUIRE(kind >= 0 && kind < STEP_KINDS && lanes >= 1 && lanes <= LANES);
    REQUIRE(plain_floats(plan, at, floats[kind] * (kind == STEP_TABLE ? lanes : 1)));
    REQUIRE(kind != STEP_NOISE || in_words(plan, at, 4 + 2 * LANES));
    const union word *other = plan->words + at + 2;
    REQUIRE(kind != STEP_BLEND ||
            (in_words(plan, at, 6) &&
             readable_floats(plan, pass, other[0].i, other[1].i, other[2].i, other[3].i, lanes)));
    for (const struct pass *reducer = plan->passes; reducer < plan->passes + plan->pass_count; reducer++)
        REQUIRE(!reducer->reduce || !floats[kind] ||
                reducer->result_at != at + (reducer->reduce == REDUCE_MEAN ? LANES : 0) ||
                reducer->stage < pass->stage);
    return NULL;
}

static const char *pass_fault(const struct plan *plan, const struct pass *pass) {
    REQUIRE(pass == plan->passes || pass[-1].stage <= pass->stage);
    REQUIRE(pass->width >= 1 && pass->height >= 1 && (pass->reduce || pass->target != NO_SURFACE));
    if (pass->target != NO_SURFACE) {
        REQUIRE(in_surface(plan, pass->target, target_of(pass), pass->target_channel, pass->store_lanes));
        REQUIRE(plan->surfaces[pass->target].role != SURFACE_INPUT);
        for (const struct pass *earlier = plan->passes; earlier < pass; earlier++)
            REQUIRE(!values_written(earlier, pass->target, target_of(pass), pass->target_channel,
                                    pass->store_lanes));
    }
    if (pass->reduce) {
        int32_t per_lane = pass->reduce == REDUCE_HISTOGRAM     ? 256
                           : pass->reduce == REDUCE_ORIENTATION ? ORIENTATION_BINS
                                                                : 2;
        REQUIRE(in_words(plan, pass->totals_at, per_lane * pass->reduce_lanes));
        for (int32_t i = 0; i < per_lane * pass->reduce_lanes; i++)
            REQUIRE(plan->words[pass->totals_at + i].u == 0);
    }
    REQUIRE(in_words(plan, pass->steps_at, pass->step_count * STEP_WORDS));
    const char *fault = read_fault(plan, pass);
    for (int32_t i = 0; !fault && i < pass->step_count; i++)
        fault = step_fault(plan, pass, plan->words + pass->steps_at + i * STEP_WORDS);
    return fault;
}

const char *plan_fault(const struct plan *plan) {
    for (int32_t i = 0; i < plan->pass_count; i++) {
        const char *fault = pass_fault(plan, &plan->passes[i]);
        if (fault)
            return fault;
    }
    for (int32_t i = 0; i < plan->surface_count; i++) {
        const struct surface *surface = &plan->surfaces[i];
        struct rect whole = {0, 0, surface->width, surface->height};
        REQUIRE(surface->role != SURFACE_OUTPUT ||
                values_ready(plan, INT32_MAX, i, whole, 0, surface->channels) ==
                    rect_area(whole) * surface->channels);
    }
    return NULL;
}
