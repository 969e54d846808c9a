// Darknet's crop layer.
#include "server/recipe/draw.h"
#include "server/recipe/motions.h"

static bool darknet_levels(struct draw *draw, const struct argument *in) {
    struct argument exposure = in[1], scale = in[2], offset = in[3], clip = in[4];
    const float saturation = (float)in[0].number;
    int32_t channels = colour_channels(draw);
    if (channels == 3 && saturation != 1) {
        draw->image.in_range &= saturation < 1;
        if (!put(draw, graph_step(draw->graph, draw->image.node, 3, STEP_LEVELS, &saturation)))
            return false;
    }
    if (!channels || !put_scaled(draw, channels, exposure.number, 0) ||
        (clip.number && !put_clamped(draw, channels)))
        return false;
    if (item(offset, 0) == item(offset, 1) && item(offset, 0) == item(offset, 2))
        return put_scaled(draw, channels, scale.number, offset.number);
    struct colour gains = {0}, offsets = {0};
    for (int32_t c = 0; c < channels; c++) {
        gains.channel[c] = (float)scale.number;
        offsets.channel[c] = (float)item(offset, c);
    }
    draw->image.in_range = false;
    return put(draw, graph_scale(draw->graph, draw->image.node, channels, &gains, &offsets));
}

static unsigned levels_traits(const struct value *values) {
    return (values[2].high > 1 ? NORMALISES : 0) | (values[4].high ? CLAMPS : 0);
}

static const struct op op_darknet_levels = {
    "darknet_levels",
    "With V the largest channel, each channel c becomes clamp((V − (V − c) × saturation) × exposure, 0, 1) × "
    "scale + offset.",
    .lower = darknet_levels,
    .traits_of = levels_traits,
    .parameters = {{"saturation", &factor_domain, "1", "Unlike in `adjust_hsv`, S is not clamped."},
                   {"exposure", &factor_domain, "1", "Gain before the clamp."},
                   {"scale", &factor_domain, "1", "Gain after it."},
                   {"offset",
                    DOMAIN(.low = -LARGEST_COLOUR, .high = LARGEST_COLOUR, .lengths = BARE | LENGTH(3),
                           .form = "a number or [red, green, blue]", .mend = IN_UNITS),
                    "0", "Added last."},
                   {"clip", &flag_domain, "true", "Whether to clamp."}},
};

enum { SIZE, FLIP, ANGLE, SATURATION, EXPOSURE, SHIFT, NOADJUST, TRAIN };

static double draw_gain(struct draw *draw, struct argument limit) {
    double gain = random_uniform(&draw->random, 1, limit.number);
    return random_chance(&draw->random, 0.5) ? 1 / gain : gain;
}

static bool apply_levels(struct draw *draw, const struct argument *in) {
    double scale = in[NOADJUST].number ? 1 : 2, offsets[] = {1 - scale, 1 - scale, 1 - scale};
    double saturation = 1, exposure = 1;
    if (in[TRAIN].number) {
        saturation = draw_gain(draw, in[SATURATION]);
        exposure = draw_gain(draw, in[EXPOSURE]);
        for (int c = 0; c < 3; c++)
            offsets[c] += (random_unit(&draw->random) - 0.5) * in[SHIFT].number;
    }
    return APPLY(draw, darknet_levels, number(saturation), number(exposure), number(scale), list(offsets, 3),
                 in[TRAIN]);
}

static bool darknet_crop(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    double spare_x = shape.width - item(in[SIZE], 1), spare_y = shape.height - item(in[SIZE], 0);
    struct matrix matrix = matrix_shift(spare_x / 2, spare_y / 2);
    if (in[TRAIN].number) {
        matrix.at[2] = spare_x * random_unit(&draw->random);
        matrix.at[5] = spare_y * random_unit(&draw->random);
        if (in[FLIP].number && random_chance(&draw->random, 0.5)) {
            matrix.at[0] = -1;
            matrix.at[2] = shape.width - 1 - matrix.at[2];
        }
        const double centre[] = {shape.width / 2.0, shape.height / 2.0};
        matrix = matrix_product(matrix_about(matrix_turn(draw_around(draw, in[ANGLE], 0), 1), centre, centre),
                                matrix);
    }
    return apply_levels(draw, in) &&
           APPLY(draw, warp, list(matrix.at, 6), LIST(item(in[SIZE], 0), item(in[SIZE], 1)),
                 number(FILTER_BILINEAR), number(0), number(BORDER_FILL));
}

static unsigned crop_traits(const struct value *values) {
    return (values[NOADJUST].low ? 0 : NORMALISES) | (values[TRAIN].high ? CLAMPS : 0);
}

static const struct domain gain_domain = {.low = 1.0 / LARGEST_FACTOR, .high = LARGEST_FACTOR};

static const struct op op_darknet_crop = {
    "darknet_crop",
    "Darknet's crop layer: random levels, then a random crop, flip and turn in one warp. The result lies in "
    "−1..1.",
    .draw = darknet_crop,
    .traits = MOVES,
    .traits_of = crop_traits,
    .parameters = {SIZE_PARAMETER,
                   {"flip", &flag_domain, "false", "Mirror half of the time."},
                   {"angle", DOMAIN(.high = 360), "0", "The largest turn either way, in degrees."},
                   {"saturation", &gain_domain, "1",
                    "The gain is uniform between 1 and this, and inverted half of the time."},
                   {"exposure", &gain_domain, "1", "Likewise."},
                   {"shift", DOMAIN(.high = LARGEST_COLOUR, .mend = IN_UNITS), "0",
                    "Width of the range of each channel's random offset."},
                   {"noadjust", &flag_domain, "false", "Stay in 0..1."},
                   {"train", &flag_domain, "true", "False gives the centred crop with no randomness."}},
};

const struct family darknet_family = {"Darknet",
                                      (const struct op *const[]){&op_darknet_crop, &op_darknet_levels, NULL}};
