// Ops that send each colour channel through a curve.
#include "server/recipe/draw.h"

static bool put_step(struct draw *draw, int32_t channels, int kind, const float *arguments) {
    return put(draw, graph_step(draw->graph, draw->image.node, channels, kind, arguments));
}

static bool adjust_gamma(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    const float gamma = (float)in[0].number;
    double gain = in[1].number;
    if (!channels || (gamma != 1 && !put_step(draw, channels, STEP_POWER, &gamma)))
        return false;
    return put_scaled(draw, channels, gain, 0) && put_clamped(draw, channels);
}

static const struct op op_adjust_gamma = {
    "adjust_gamma",
    "Raises values to a power.",
    .lower = adjust_gamma,
    .traits = CLAMPS,
    .parameters = {{"gamma", &factor_domain, REQUIRED, "The power; above 1 darkens."},
                   {"gain", &factor_domain, "1", "Multiplies the result."}},
};

static bool invert(struct draw *draw, const struct argument *in) {
    (void)in;
    int32_t channels = colour_channels(draw);
    return channels && put_scaled(draw, channels, -1, 1);
}

const struct op op_invert = {"invert", "Subtracts values from 1.", .lower = invert};

static bool solarize(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    return channels &&
           put_step(draw, channels, STEP_THRESHOLD, (const float[]){(float)in[0].number, 1, 0, -1, 1});
}

const struct op op_solarize = {
    "solarize",
    "Inverts values from a threshold up.",
    .lower = solarize,
    .traits = CLAMPS,
    .parameters = {{"threshold", &level_domain, REQUIRED, "The least value that is inverted."}},
};

static bool solarize_add(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    const float arguments[] = {(float)in[1].number, 1, (float)in[0].number, 1, 0};
    return channels && put_step(draw, channels, STEP_THRESHOLD, arguments) && put_clamped(draw, channels);
}

const struct op op_solarize_add = {
    "solarize_add",
    "Brightens values below a threshold.",
    .lower = solarize_add,
    .traits = CLAMPS,
    .parameters = {{"amount", &level_domain, REQUIRED, "What is added."},
                   {"threshold", &level_domain, "0.5", "The least value that is left alone."}},
};

static bool posterize(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw), levels = 1 << (int)in[0].number;
    if (!channels || !put_scaled(draw, channels, levels, 0) || !put_step(draw, channels, STEP_FLOOR, NULL) ||
        !put(draw, graph_clamp(draw->graph, draw->image.node, channels, 0, (float)(levels - 1))) ||
        !put_scaled(draw, channels, 1.0 / levels, 0))
        return false;
    draw->image.in_range = draw->input->integer;
    return true;
}

const struct op op_posterize = {
    "posterize",
    "Rounds values down to a few levels.",
    .lower = posterize,
    .traits = CLAMPS,
    .parameters = {{"bits", DOMAIN(.kind = KIND_WHOLE, .high = 8), REQUIRED, "Bits to keep."}},
};

static bool autocontrast(struct draw *draw, const struct argument *in) {
    (void)in;
    int32_t channels = colour_channels(draw);
    return channels && put(draw, graph_stretch(draw->graph, draw->image.node, channels)) &&
           put_clamped(draw, channels);
}

const struct op op_autocontrast = {"autocontrast", "Stretches each channel to span 0..1.",
                                   .lower = autocontrast, .traits = CLAMPS};

static bool equalize(struct draw *draw, const struct argument *in) {
    (void)in;
    int32_t channels = colour_channels(draw);
    draw->image.in_range = draw->input->integer;
    return channels && put(draw, graph_equalize(draw->graph, draw->image.node, channels));
}

const struct op op_equalize = {"equalize", "Flattens each channel's 8-bit histogram.", .lower = equalize,
                               .traits = CLAMPS};

static bool clamp(struct draw *draw, const struct argument *in) {
    double low = in[0].number, high = in[1].number;
    draw->image.in_range = draw->input->integer && (low >= 0 || (draw->image.in_range && high >= 0)) &&
                           (high <= 1 || (draw->image.in_range && low <= 1));
    return put(draw, graph_clamp(draw->graph, draw->image.node, draw->image.shape.channels, (float)low,
                                 (float)high));
}

static unsigned clamp_traits(const struct value *values) {
    return values[0].low <= 0 && values[0].high >= 0 && values[1].low <= 1 && values[1].high >= 1 ? CLAMPS
                                                                                                  : 0;
}

static bool check_clamp(const struct step *step, const struct argument *in, struct augd_error *error) {
    (void)step;
    return in[0].number <= in[1].number || fail(error, AUGD_BAD_RECIPE, "min cannot be more than max");
}

static const struct domain bound_domain = {.low = -1e9, .high = 1e9};

static const struct op op_clamp = {
    "clamp",
    "Holds every channel to a range.",
    .lower = clamp,
    .traits_of = clamp_traits,
    .check = check_clamp,
    .parameters = {{"min", &bound_domain, "0", "The least value."},
                   {"max", &bound_domain, "1", "The greatest value."}},
};

const struct family tone_family = {
    "Tone curves", (const struct op *const[]){&op_adjust_gamma, &op_invert, SOMETIMES(invert), &op_solarize,
                                              SOMETIMES(solarize), &op_solarize_add, &op_posterize,
                                              SOMETIMES(posterize), &op_autocontrast, SOMETIMES(autocontrast),
                                              &op_equalize, SOMETIMES(equalize), &op_clamp, NULL}};
