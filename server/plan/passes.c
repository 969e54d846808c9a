#include "server/plan/passes.h"

#include <math.h>

#include "server/plan/geometry.h"
#include "server/plan/noise.h"
#include "shaders/maths.h"

// The channels of the canvas that one pass computes.
struct band {
    const struct piece *piece;
    int32_t channel, lanes;
};

// A colour such as 114 / 255 arrives rounded to a float, and is meant as the level itself.
float stored_fill(const struct read *read, int32_t channel, double unit) {
    double stored = colour_channel(read->fill, channel) / unit;
    if (unit == 1 || stored == 0)
        return flush_tiny((float)stored);
    double level = floor(stored + 0.5);
    return flush_tiny((float)(fabs(stored - level) <= 0x1p-23 * fabs(level) ? level : stored));
}

static int32_t write_scale(struct draft *draft, const struct affine *scale, int32_t lanes) {
    float arguments[2 * LANES] = {0};
    for (int32_t lane = 0; lane < lanes; lane++) {
        arguments[lane] = (float)scale[lane].gain;
        arguments[LANES + lane] = (float)scale[lane].offset;
    }
    return draft_floats(draft, arguments, 2 * LANES);
}

// How the pass runs over the canvas on which a step joined the piece: both reach the same read coordinates.
static struct axis axis_on_step(struct axis then, struct axis now, int32_t first) {
    return (struct axis){then.step * (axis_at(now, first) - then.origin), then.step * now.step};
}

static int32_t write_noise(struct draft *draft, const struct piece_step *step, struct band band) {
    const struct piece *piece = band.piece;
    struct axis x = axis_on_step(step->x, piece->x, piece->area.x);
    struct axis y = axis_on_step(step->y, piece->y, piece->area.y);
    int32_t width = step->node->shape.width, at = draft_words(draft, 4 + 2 * LANES);
    union word *words = draft->plan->words + at;
    words[0].f = flush_tiny(step->node->noise.sigma);
    words[1].i = y.origin * width + x.origin;
    words[2].i = x.step;
    words[3].i = y.step * width;
    for (int32_t lane = 0; lane < LANES; lane++) {
        uint64_t key = noise_key(step->node->noise.seed, band.channel + lane);
        words[4 + 2 * lane].u = (uint32_t)key;
        words[5 + 2 * lane].u = (uint32_t)(key >> 32);
    }
    return at;
}

static int32_t write_blend(struct draft *draft, const struct piece_step *step, struct band band) {
    const struct piece *piece = band.piece;
    int32_t at = draft_words(draft, 6);
    union word *words = draft->plan->words + at;
    words[0].f = flush_tiny(step->gain);
    words[1].f = flush_tiny(step->other_gain);
    words[2].i = step->other.surface;
    words[3].i = axis_at(step->other.x, axis_on_step(step->x, piece->x, piece->area.x).origin);
    words[4].i = axis_at(step->other.y, axis_on_step(step->y, piece->y, piece->area.y).origin);
    words[5].i = step->other.channel + band.channel;
    return at;
}

static int32_t lanes_of(const struct piece_step *step, struct band band) {
    return smaller(step->channels - band.channel, band.piece->mixed_from ? LANES : band.lanes);
}

static int32_t write_arguments(struct draft *draft, const struct piece_step *step, struct band band) {
    if (step->arguments_at >= 0)
        return step->arguments_at;
    switch (step->kind) {
    case STEP_SCALE: return write_scale(draft, step->scale + band.channel, lanes_of(step, band));
    case STEP_NOISE: return write_noise(draft, step, band);
    case STEP_BLEND: return write_blend(draft, step, band);
    default: return draft_floats(draft, step->node->step.arguments, step_argument_count(step->kind));
    }
}

// The piece's last scale and the target's unit make one step. False where that changes nothing.
static bool last_scale(struct band band, double unit, struct affine *last) {
    const struct piece *piece = band.piece;
    bool changes = false;
    for (int32_t lane = 0; lane < band.lanes; lane++) {
        struct affine own =
            piece->scale ? piece->scale[band.channel + lane] : (struct affine){piece->unit, 0};
        last[lane] = unit == 1 ? own : (struct affine){own.gain / unit, own.offset / unit};
        changes |= (float)last[lane].gain != 1 || last[lane].offset != 0;
    }
    return changes;
}

static void put_step(struct draft *draft, int32_t at, int kind, int32_t lanes, int32_t arguments_at) {
    union word *words = draft->plan->words + at;
    words[0].i = kind;
    words[1].i = lanes;
    words[2].i = arguments_at;
}

static void write_steps(struct draft *draft, struct band band, double unit, struct pass *pass) {
    struct affine last[LANES];
    bool scales = last_scale(band, unit, last);
    pass->step_count = scales;
    for (const struct piece_step *step = band.piece->steps; step; step = step->before)
        pass->step_count += lanes_of(step, band) > 0;
    pass->steps_at = draft_words(draft, pass->step_count * STEP_WORDS);

    int32_t at = pass->steps_at + pass->step_count * STEP_WORDS;
    if (scales)
        put_step(draft, at -= STEP_WORDS, STEP_SCALE, band.lanes, write_scale(draft, last, band.lanes));
    for (const struct piece_step *step = band.piece->steps; step; step = step->before)
        if (lanes_of(step, band) > 0)
            put_step(draft, at -= STEP_WORDS, step->kind, lanes_of(step, band),
                     write_arguments(draft, step, band));
}

void passes_write(struct draft *draft, const struct piece *piece, const struct view *target,
                  const struct reduction *reduction) {
    const struct read *read = piece->read;
    struct pass pass = {.stage = piece->stage,
                        .source = NO_SURFACE,
                        .displacement = NO_SURFACE,
                        .target = NO_SURFACE,
                        .width = piece->area.width,
                        .height = piece->area.height};
    read_write(draft, piece, &pass);
    if (reduction) {
        pass.reduce = reduction->kind;
        pass.reduce_lanes = reduction->lanes;
        pass.totals_at = reduction->totals_at;
        pass.finish_at = reduction->finish_at;
        pass.result_at = reduction->result_at;
    }
    if (target) {
        pass.target = target->surface;
        pass.target_x = axis_at(target->x, piece->area.x);
        pass.target_y = axis_at(target->y, piece->area.y);
    }
    for (int32_t done = 0; done < piece->channels; done += LANES) {
        struct band band = {piece, piece->channel + done, smaller(LANES, piece->channels - done)};
        pass.read_lanes = piece->mixed_from ? piece->mixed_from : band.lanes;
        pass.source_channel =
            pass.source == NO_SURFACE ? 0 : read->source.channel + piece->read_channel + done;
        for (int32_t lane = 0; read->fill && lane < LANES; lane++)
            pass.fill[lane] = lane < pass.read_lanes
                                  ? stored_fill(read, piece->read_channel + done + lane, read->source.unit)
                                  : 0;
        pass.target_channel = target ? band.channel : 0;
        pass.store_lanes = target ? band.lanes : 0;
        write_steps(draft, band, target ? target->unit : 1, &pass);
        draft_pass(draft, &pass);
    }
}
