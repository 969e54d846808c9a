// Ops on brightness, contrast, saturation, hue and the channels themselves.
#include "server/recipe/draw.h"

#define IN_TURNS "it is in turns, so divide degrees by 360"

// torchvision's weights.
static const float luma[] = {0.2989F, 0.587F, 0.114F};

static bool normalize(struct draw *draw, const struct argument *in) {
    struct argument mean = in[0], std = in[1];
    int32_t channels = draw->image.shape.channels, given = mean.count > 1 ? mean.count : std.count;
    if (given > 1 && given != channels && !(given == 3 && channels == 4))
        return refuse_sample(
            draw, "it has values for %d channels but the image has %d; give one, or one a channel%s", given,
            channels, channels == 1 && given == 3 ? ", or put an rgb step before it" : "");
    channels = given > 1 ? given : channels;
    bool in_units = draw->input->integer && !draw->image.normalised;
    struct colour gain = {0}, offset = {0};
    for (int32_t c = 0; c < channels; c++) {
        if (in_units && (item(mean, c) > LARGEST_COLOUR || item(std, c) > 4 * LARGEST_COLOUR))
            return draw_fail(draw, AUGD_BAD_RECIPE,
                             "integer pixels are scaled to 0..1 first, so divide mean %g and std %g by 255",
                             item(mean, c), item(std, c));
        gain.channel[c] = (float)(1 / item(std, c));
        offset.channel[c] = (float)(-item(mean, c) / item(std, c));
    }
    draw->image.in_range = false;
    draw->image.normalised = true;
    return put(draw, graph_scale(draw->graph, draw->image.node, channels, &gain, &offset));
}

static bool check_normalize(const struct step *step, const struct argument *in, struct augd_error *error) {
    (void)step;
    return in[0].count == 1 || in[1].count == 1 || in[0].count == in[1].count ||
           fail(error, AUGD_BAD_RECIPE, "mean has %d values but std has %d", in[0].count, in[1].count);
}

static const struct op op_normalize = {
    "normalize",
    "Subtracts a mean and divides by a standard deviation.",
    .lower = normalize,
    .traits = NORMALISES,
    .check = check_normalize,
    .parameters = {{"mean",
                    DOMAIN(.low = -1e9, .high = 1e9, .lengths = BARE | ANY_LENGTH,
                           .form = "a number, or one a channel"),
                    REQUIRED, "In 0..1 units for integer images."},
                   {"std",
                    DOMAIN(.low = 1e-9, .high = 1e9, .lengths = BARE | ANY_LENGTH,
                           .form = "a number, or one a channel"),
                    REQUIRED, "In the same units."}},
};

static bool put_hsv(struct draw *draw, int32_t channels, double hue, double saturation, double value) {
    if (channels < 3)
        return put_scaled(draw, channels, value, 0);
    const float arguments[] = {(float)(6 * (hue - floor(hue))), (float)saturation, (float)value};
    draw->image.in_range &= value <= 1;
    return put(draw, graph_step(draw->graph, draw->image.node, 3, STEP_HSV, arguments));
}

static bool adjust_hsv(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    return channels && put_hsv(draw, channels, in[0].number, in[1].number, in[2].number);
}

static const struct op op_adjust_hsv = {
    "adjust_hsv",
    "Shifts hue and scales saturation and value, as TensorFlow does, at any scale of floats.",
    .lower = adjust_hsv,
    .parameters = {{"hue", DOMAIN(.low = -4, .high = 4, .mend = IN_TURNS), "0", "Turns; it wraps."},
                   {"saturation", &factor_domain, "1", "Multiplies S, which is then clamped to 0..1."},
                   {"value", &factor_domain, "1", "Multiplies V, which is not clamped."}},
};

static bool adjust_brightness(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    return channels && put_scaled(draw, channels, in[0].number, 0) && put_clamped(draw, channels);
}

const struct op op_adjust_brightness = {
    "adjust_brightness",
    "Blends with black.",
    .lower = adjust_brightness,
    .traits = CLAMPS,
    .parameters = {{"brightness_factor", &factor_domain, REQUIRED, "0 gives black, 1 changes nothing."}},
};

static bool adjust_contrast(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    double factor = in[0].number;
    if (!channels || factor == 1)
        return channels && put_clamped(draw, channels);
    float weights[3] = {0};
    for (int32_t c = 0; c < channels; c++)
        weights[c] = (float)((1 - factor) * (channels == 3 ? luma[c] : 1.0 / channels));
    return put(draw, graph_contrast(draw->graph, draw->image.node, channels, (float)factor, weights)) &&
           put_clamped(draw, channels);
}

const struct op op_adjust_contrast = {
    "adjust_contrast",
    "Blends with the image's mean grey.",
    .lower = adjust_contrast,
    .traits = CLAMPS,
    .parameters = {{"contrast_factor", &factor_domain, REQUIRED, "0 gives flat grey, 1 changes nothing."}},
};

static bool put_saturated(struct draw *draw, double factor, int32_t channels) {
    float rows[9];
    for (int i = 0; i < 9; i++)
        rows[i] = (float)((1 - factor) * luma[i % 3] + (i / 3 == i % 3 ? factor : 0));
    return put(draw, graph_matrix(draw->graph, draw->image.node, rows, channels));
}

static bool adjust_saturation(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    if (channels < 3)
        return channels;
    return (in[0].number == 1 || put_saturated(draw, in[0].number, draw->image.shape.channels)) &&
           put_clamped(draw, channels);
}

const struct op op_adjust_saturation = {
    "adjust_saturation",
    "Blends with the grey image.",
    .lower = adjust_saturation,
    .traits = CLAMPS,
    .parameters = {{"saturation_factor", &factor_domain, REQUIRED, "0 gives grey, 1 changes nothing."}},
};

static bool adjust_hue(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    if (channels < 3)
        return channels;
    return (in[0].number == 0 || put_hsv(draw, channels, in[0].number, 1, 1)) && put_clamped(draw, channels);
}

static const struct op op_adjust_hue = {
    "adjust_hue",
    "Shifts hue.",
    .lower = adjust_hue,
    .traits = CLAMPS,
    .parameters = {{"hue_factor", DOMAIN(.low = -0.5, .high = 0.5, .mend = IN_TURNS), REQUIRED, "Turns."}},
};

enum { BRIGHTNESS, CONTRAST, SATURATION, HUE, JITTERS };

// A range of nothing but "no change" is skipped.
static bool apply_jitter(struct draw *draw, int which, struct argument range) {
    static const struct op *const ops[] = {&op_adjust_brightness, &op_adjust_contrast, &op_adjust_saturation,
                                           &op_adjust_hue};
    double neutral = which == HUE ? 0 : 1, low = item(range, 0), high = item(range, 1);
    if (range.count < 2) {
        low = which == HUE ? -fabs(high) : fmax(1 - high, 0);
        high = neutral + fabs(high);
    }
    if (low == neutral && high == neutral)
        return true;
    return apply(draw, ops[which],
                 (const struct argument[MAX_PARAMETERS]){number(random_uniform(&draw->random, low, high))});
}

static bool color_jitter(struct draw *draw, const struct argument *in) {
    int32_t order[JITTERS];
    random_permutation(&draw->random, order, JITTERS);
    for (int i = 0; i < JITTERS; i++)
        if (!apply_jitter(draw, order[i], in[order[i]]))
            return false;
    return true;
}

static const struct domain jitter_domain = {.high = LARGEST_FACTOR - 1,
                                            .lengths = BARE | LENGTH(2),
                                            .rising = true,
                                            .form = "a number or [low, high]"};
static const struct domain hue_jitter_domain = {.low = -0.5,
                                                .high = 0.5,
                                                .lengths = BARE | LENGTH(2),
                                                .rising = true,
                                                .form = "a number or [low, high]",
                                                .mend = IN_TURNS};

static const struct op op_color_jitter = {
    "color_jitter",
    "Changes brightness, contrast, saturation and hue by random amounts, in a random order.",
    .draw = color_jitter,
    .traits = CLAMPS,
    .parameters = {{"brightness", &jitter_domain, OPTIONAL,
                    "The factor; one number means that far either side of 1."},
                   {"contrast", &jitter_domain, OPTIONAL, "Likewise."},
                   {"saturation", &jitter_domain, OPTIONAL, "Likewise."},
                   {"hue", &hue_jitter_domain, OPTIONAL, "Turns; one number means that far either way."}},
};

static bool permute_channels(struct draw *draw, const struct argument *in) {
    int32_t channels = draw->image.shape.channels, order[LIMIT_CHANNELS] = {0, 1, 2, 3};
    if (in[0].count != channels && !(in[0].count == 3 && channels == 4))
        return refuse_sample(draw, "permutation has %d values but the image has %d channels", in[0].count,
                             channels);
    for (int32_t c = 0; c < in[0].count; c++)
        order[c] = (int32_t)item(in[0], c);
    return put(draw, graph_select(draw->graph, draw->image.node, order, channels));
}

static bool check_permutation(const struct step *step, const struct argument *in, struct augd_error *error) {
    (void)step;
    for (int32_t c = 0; c < in[0].count; c++)
        if (item(in[0], c) >= in[0].count)
            return fail(error, AUGD_BAD_RECIPE, "permutation counts channels from 0, so %.0f is too high",
                        item(in[0], c));
    return true;
}

static const struct op op_permute_channels = {
    "permute_channels",
    "Reorders the channels.",
    .lower = permute_channels,
    .check = check_permutation,
    .parameters = {{"permutation",
                    DOMAIN(.kind = KIND_WHOLE, .high = LIMIT_CHANNELS - 1, .lengths = ANY_LENGTH,
                           .form = "a list of channel indices"),
                    REQUIRED, "The source of each channel of the result."}},
};

static bool random_channel_permutation(struct draw *draw, const struct argument *in) {
    (void)in;
    int32_t channels = draw->image.shape.channels == 4 ? 3 : draw->image.shape.channels,
            order[LIMIT_CHANNELS];
    double permutation[LIMIT_CHANNELS] = {0};
    random_permutation(&draw->random, order, channels);
    for (int32_t c = 0; c < channels; c++)
        permutation[c] = order[c];
    return APPLY(draw, permute_channels, list(permutation, channels));
}

static const struct op op_random_channel_permutation = {
    "random_channel_permutation", "Shuffles the channels.", .draw = random_channel_permutation};

static bool random_photometric_distort(struct draw *draw, const struct argument *in) {
    static const int orders[][JITTERS] = {{BRIGHTNESS, CONTRAST, SATURATION, HUE},
                                          {BRIGHTNESS, SATURATION, HUE, CONTRAST}};
    const int *order = orders[random_below(&draw->random, 2)];
    double chance = in[JITTERS].number;
    for (int i = 0; i < JITTERS; i++)
        if (random_chance(&draw->random, chance) && !apply_jitter(draw, order[i], in[order[i]]))
            return false;
    return !random_chance(&draw->random, chance) || random_channel_permutation(draw, NULL);
}

static const struct op op_random_photometric_distort = {
    "random_photometric_distort",
    "SSD's colour changes and channel shuffle.",
    .draw = random_photometric_distort,
    .traits = CLAMPS,
    .parameters = {{"brightness", &jitter_domain, "[0.875, 1.125]", "The factor."},
                   {"contrast", &jitter_domain, "[0.5, 1.5]", "The factor."},
                   {"saturation", &jitter_domain, "[0.5, 1.5]", "The factor."},
                   {"hue", &hue_jitter_domain, "[-0.05, 0.05]", "Turns."},
                   {"p", &unit_domain, "0.5", "The chance of each of the five changes, not of the step."}},
};

static bool rgb(struct draw *draw, const struct argument *in) {
    (void)in;
    static const int32_t from_grey[] = {0, 0, 0}, from_colour[] = {0, 1, 2};
    int32_t channels = colour_channels(draw);
    if (!channels || draw->image.shape.channels == 3)
        return channels;
    return put(draw, graph_select(draw->graph, draw->image.node, channels < 3 ? from_grey : from_colour, 3));
}

static const struct op op_rgb = {"rgb", "Gives three channels: repeats grey, and drops alpha.", .lower = rgb};

static bool grayscale(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    if (channels == 3)
        return put_saturated(draw, 0, in[0].number == 1 ? 1 : draw->image.shape.channels);
    if (channels == 2)
        return refuse_sample(draw, "an image with 2 channels has no grey value");
    return channels && (in[0].number == 1 || rgb(draw, NULL));
}

static const struct op op_grayscale = {
    "grayscale",
    "Converts to grey.",
    .lower = grayscale,
    .parameters = {{"num_output_channels", DOMAIN(.kind = KIND_ODD, .low = 1, .high = 3, .form = "1 or 3"),
                    "1", "3 repeats the grey and keeps any alpha."}},
};

static bool random_grayscale(struct draw *draw, const struct argument *in) {
    (void)in;
    return draw->image.shape.channels < 3 || APPLY(draw, grayscale, number(3));
}

static const struct op op_random_grayscale = {"random_grayscale",
                                              "Converts to grey, keeping the number of channels.",
                                              .draw = random_grayscale, .chance = 0.1};

const struct family colour_family = {
    "Colour", (const struct op *const[]){&op_normalize, &op_adjust_hsv, &op_adjust_brightness,
                                         &op_adjust_contrast, &op_adjust_saturation, &op_adjust_hue,
                                         &op_color_jitter, &op_random_photometric_distort, &op_grayscale,
                                         ALIAS("rgb_to_grayscale", grayscale), &op_random_grayscale, &op_rgb,
                                         &op_permute_channels, &op_random_channel_permutation, NULL}};
