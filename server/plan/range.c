#include "server/plan/range.h"

#include <math.h>

#include "proto/error.h"
#include "server/plan/geometry.h"
#include "shaders/maths.h"

// Steps take differences and reciprocals, which need a few bits to spare. Integers stay unscaled for as long
// as they can, up to 2^22 times their value.
#define LARGEST_FLOAT 0x1p122
#define LARGEST_FROM_INTEGERS 0x1p100

#define ROUNDING 1e-4        // generous for any one primitive, relative to its values
#define CUBIC_OVERSHOOT 0.75 // of the span, over both axes
#define NOISE_SIGMAS 5.5     // normal_from_bits() goes no further

static struct range hull(struct range a, struct range b) {
    return (struct range){least(a.low, b.low), greatest(a.high, b.high)};
}

static struct range only(double value) {
    return (struct range){value, value};
}

static struct range times(struct range range, double gain) {
    return hull(only(range.low * gain), only(range.high * gain));
}

static struct range plus(struct range a, struct range b) {
    return (struct range){a.low + b.low, a.high + b.high};
}

// Rounding never changes a sign, so a bound of zero holds.
static struct range rounded(struct range range) {
    return (struct range){range.low - ROUNDING * fabs(range.low), range.high + ROUNDING * fabs(range.high)};
}

// For differences, which can err by a share of their terms.
static struct range rounded_by(struct range range, struct range terms) {
    double error = ROUNDING * greatest(-terms.low, terms.high);
    return rounded((struct range){range.low - error, range.high + error});
}

static struct range scaled(struct range range, double gain, double offset) {
    struct range product = times(range, gain);
    return offset == 0 ? rounded(product) : rounded_by(plus(product, only(offset)), product);
}

static struct range weighted(struct range range, const float *weights, int32_t count) {
    struct range sum = {0, 0};
    for (int32_t i = 0; i < count; i++)
        sum = plus(sum, times(range, weights[i]));
    return rounded(sum);
}

static struct range colour_range(const struct colour *colour, int32_t channels) {
    struct range range = only(colour->channel[0]);
    for (int32_t c = 1; c < smaller(channels, LIMIT_CHANNELS); c++)
        range = hull(range, only(colour->channel[c]));
    return range;
}

static struct range filtered(struct range range, int filter) {
    if (filter == FILTER_NEAREST)
        return range;
    double overshoot = filter == FILTER_BICUBIC ? CUBIC_OVERSHOOT * (range.high - range.low) : 0;
    struct range wider = rounded_by((struct range){range.low - overshoot, range.high + overshoot}, range);
    // Without negative weights, nothing turns negative.
    return filter == FILTER_BILINEAR && range.low >= 0 ? (struct range){0, wider.high} : wider;
}

static struct range input_range(node_ref node, const struct unit *unit) {
    enum augd_type type = node->input.type;
    if (type == AUGD_UINT8 || type == AUGD_UINT16)
        return (struct range){0, node->labels ? UINT16_MAX : 1};
    const struct value_range *measured = node->labels ? unit->mask_ranges : unit->image_ranges;
    // At least 0..1, so that the plans of ordinary float images do not depend on their pixels.
    struct range range = {0, 1};
    if (measured)
        range =
            hull(range, (struct range){measured[node->input.sample].low, measured[node->input.sample].high});
    return range;
}

static struct range step_range(struct range in, int kind, const float *at) {
    switch (kind) {
    case STEP_CLAMP: return (struct range){held(in.low, at[0], at[1]), held(in.high, at[0], at[1])};
    case STEP_FLOOR: return (struct range){floor(in.low), floor(in.high)};
    case STEP_THRESHOLD: return hull(scaled(in, at[1], at[2]), scaled(in, at[3], at[4]));
    case STEP_POWER: {
        float base = at[0] < 0 ? TINY : (float)held(in.high, 1, LARGEST_FLOAT);
        return rounded((struct range){0, exp_two(at[0] * log_two(base))});
    }
    case STEP_MATRIX:
        return hull(weighted(in, at, 3), hull(weighted(in, at + 3, 3), weighted(in, at + 6, 3)));
    case STEP_HSV: return at[2] == 1 ? hull(only(0), in) : rounded(hull(only(0), times(in, at[2])));
    default: {
        struct range below_top = times((struct range){in.low - in.high, 0}, at[0]);
        return rounded_by(hull(in, plus(only(in.high), below_top)), in);
    }
    }
}

// Of the channels that a per-pixel node changes; sets how many those are.
static struct range changed_range(node_ref node, struct range in, int32_t *channels) {
    switch (node->kind) {
    case NODE_SCALE: {
        *channels = node->scale.channels;
        struct range range = {INFINITY, -INFINITY};
        for (int32_t c = 0; c < *channels; c++)
            range = hull(range, scaled(in, node->scale.gain[c], node->scale.offset[c]));
        return range;
    }
    case NODE_NOISE:
        *channels = node->noise.channels;
        return rounded_by(plus(in, times((struct range){-NOISE_SIGMAS, NOISE_SIGMAS}, node->noise.sigma)),
                          in);
    case NODE_STEP:
        *channels = node->step.channels;
        return step_range(in, node->step.kind, node->step.arguments);
    case NODE_CONTRAST: {
        *channels = node->whole.channels;
        // The mean saturates, and so may lie nearer to zero than any value.
        struct range mean = weighted(hull(in, only(0)), node->whole.weights, 3);
        return rounded_by(plus(times(in, node->whole.gain), mean), hull(mean, only(1)));
    }
    // An almost flat channel stretches its rounding errors too.
    case NODE_STRETCH: *channels = node->whole.channels; return hull(in, (struct range){-4, 4});
    case NODE_EQUALIZE: *channels = node->whole.channels; return (struct range){0, 1};
    default: return in;
    }
}

static struct range derived_range(const struct visit *visit) {
    node_ref node = visit->node;
    int32_t channels = node->shape.channels;
    struct range in = visit->in->range;
    switch (node->kind) {
    case NODE_WINDOW: return node->window.fill ? hull(in, colour_range(node->window.fill, channels)) : in;
    case NODE_RESIZE: return filtered(in, node->resize.filter);
    case NODE_ZOOM:
    case NODE_WARP:
    case NODE_TURN: return filtered(hull(in, colour_range(&node->warp->fill, channels)), node->warp->filter);
    case NODE_CONVOLVE: {
        const struct convolution *kernel = node->convolution;
        struct range sum =
            weighted(weighted(in, kernel->down, kernel->down_taps), kernel->across, kernel->across_taps);
        sum = rounded(plus(sum, rounded(times(in, kernel->centre_gain))));
        return kernel->border == BORDER_KEEP ? hull(sum, in) : sum;
    }
    case NODE_PASTE:
    case NODE_STACK: return hull(in, visit->other->range);
    case NODE_BLEND:
        return plus(scaled(in, node->blend.gain, 0), scaled(visit->other->range, node->blend.other_gain, 0));
    default: {
        struct range changed = changed_range(node, in, &channels);
        return channels < node->shape.channels ? hull(changed, in) : changed;
    }
    }
}

void range_find(struct visit *visit, const struct unit *unit) {
    node_ref node = visit->node;
    if (visit->in) {
        visit->range = derived_range(visit);
        visit->from_integers = visit->in->from_integers || (visit->other && visit->other->from_integers);
    } else if (node->kind == NODE_INPUT) {
        visit->range = input_range(node, unit);
        visit->from_integers = node->input.type == AUGD_UINT8 || node->input.type == AUGD_UINT16;
    } else {
        visit->range = colour_range(node->fill, node->shape.channels);
        visit->from_integers = false;
    }
}

static bool only_moves(node_ref node) {
    return node->kind == NODE_INPUT || node->kind == NODE_WINDOW || node->kind == NODE_FLIP ||
           node->kind == NODE_PASTE || node->kind == NODE_ANNOTATE;
}

bool range_check(const struct visit *visit, struct augd_error *error) {
    node_ref node = visit->node;
    if (node->kind == NODE_INPUT && node->labels && !range_within(visit->range, -LIMIT_LABEL, LIMIT_LABEL))
        return fail(error, AUGD_OVER_LIMIT, "the mask has a label beyond the limit of +-%d", LIMIT_LABEL);
    if (only_moves(node) && !visit->from_integers)
        return true;
    double largest = visit->from_integers ? LARGEST_FROM_INTEGERS : LARGEST_FLOAT;
    if (range_within(visit->range, -largest, largest) &&
        (!visit->in || range_within(visit->in->range, -largest, largest)))
        return true;
    return fail(error, AUGD_BAD_SAMPLE,
                "values could pass %.0e and overflow: scale the image down or use smaller gains", largest);
}
