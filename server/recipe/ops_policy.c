// torchvision's automatic augmentation policies.
#include "server/recipe/exact.h"
#include "server/recipe/policy.h"

static bool apply_affine(struct draw *draw, struct argument translate, struct argument shear,
                         const struct argument *warping) {
    return APPLY(draw, affine, number(0), translate, number(1), shear, LIST(0, 0), warping[0], warping[1],
                 number(BORDER_FILL));
}

bool apply_change(struct draw *draw, enum change change, double amount, const struct argument *warping) {
    static const struct op *const simple[CHANGE_COUNT] = {
        [BRIGHTNESS] = &op_adjust_brightness,
        [COLOR] = &op_adjust_saturation,
        [DESATURATE] = &op_adjust_saturation,
        [CONTRAST] = &op_adjust_contrast,
        [SHARPNESS] = &op_adjust_sharpness,
        [POSTERIZE] = &op_posterize,
        [SOLARIZE] = &op_solarize,
        [AUTOCONTRAST] = &op_autocontrast,
        [EQUALIZE] = &op_equalize,
        [INVERT] = &op_invert,
    };
    switch (change) {
    case IDENTITY: return true;
    case SHEAR_X: return apply_affine(draw, LIST(0, 0), LIST(exact_slope_angle(amount), 0), warping);
    case SHEAR_Y: return apply_affine(draw, LIST(0, 0), LIST(0, exact_slope_angle(amount)), warping);
    case TRANSLATE_X: return apply_affine(draw, LIST(amount, 0), LIST(0, 0), warping);
    case TRANSLATE_Y: return apply_affine(draw, LIST(0, amount), LIST(0, 0), warping);
    case ROTATE:
        return APPLY(draw, rotate, number(amount), number(false), ABSENT, warping[0], warping[1],
                     number(BORDER_FILL));
    case SOLARIZE_ADD: return APPLY(draw, solarize_add, number(amount), number(0.5));
    case BLUR: return APPLY(draw, gaussian_blur, number(2 * ceil(4 * amount) + 1), number(amount));
    default: return apply(draw, simple[change], (const struct argument[MAX_PARAMETERS]){number(amount)});
    }
}

// The changes at their strongest.
struct strengths {
    double enhancement, slope, degrees;
    double shift_share, shift_pixels;
    double most_bits, bits_lost;
};

static const struct strengths standard = {0.9, 0.3, 30, 150.0 / 331, 0, 8, 4};
static const struct strengths wide = {0.99, 0.99, 135, 0, 32, 8, 6};
static const struct strengths for_mixing = {0.9, 0.3, 30, 1.0 / 3, 0, 4, 4};

// `level` is one of `bins`, from none to the strongest.
static bool apply_level(struct draw *draw, enum change change, double level, double bins,
                        const struct strengths *most, const struct argument *warping) {
    double share = level / (bins - 1), either_way = share * random_sign(&draw->random), amount;
    double side = change == TRANSLATE_X ? draw->image.shape.width : draw->image.shape.height;
    switch (change) {
    case SHEAR_X:
    case SHEAR_Y: amount = either_way * most->slope; break;
    case TRANSLATE_X:
    case TRANSLATE_Y:
        amount = trunc((float)(either_way * (most->shift_share * side + most->shift_pixels)));
        break;
    case ROTATE: amount = either_way * most->degrees; break;
    case POSTERIZE: amount = rint(most->most_bits - level * most->bits_lost / (bins - 1)); break;
    case SOLARIZE: amount = 1 - share; break;
    default: amount = 1 + either_way * most->enhancement;
    }
    return apply_change(draw, change, amount, warping);
}

static enum change draw_change(struct draw *draw, enum change first, enum change last) {
    return first + random_below(&draw->random, (int32_t)(last - first + 1));
}

static bool rand_augment(struct draw *draw, const struct argument *in) {
    for (int32_t i = 0; i < (int32_t)in[0].number; i++)
        if (!apply_level(draw, draw_change(draw, IDENTITY, EQUALIZE), in[1].number, in[2].number, &standard,
                         in + 3))
            return false;
    return true;
}

static bool check_magnitude(const struct step *step, const struct argument *in, struct augd_error *error) {
    (void)step;
    return in[1].number < in[2].number ||
           fail(error, AUGD_BAD_RECIPE, "magnitude must be less than num_magnitude_bins, which is %.0f",
                in[2].number);
}

static const struct domain bins_domain = {.kind = KIND_WHOLE, .low = 2, .high = 1000};
#define BINS_PARAMETER                                                                                       \
    { "num_magnitude_bins", &bins_domain, "31", "How many magnitudes there are." }

static const struct op op_rand_augment = {
    "rand_augment",
    "RandAugment: a few of 14 changes at one magnitude.",
    .draw = rand_augment,
    .traits = CLAMPS | MOVES,
    .check = check_magnitude,
    .parameters = {{"num_ops", DOMAIN(.kind = KIND_WHOLE, .high = MOST_CHANGES), "2", "How many changes."},
                   {"magnitude", DOMAIN(.kind = KIND_WHOLE, .high = 999), "9", "Their strength."},
                   BINS_PARAMETER,
                   FILTER_PARAMETER("nearest"),
                   FILL_PARAMETER("0")},
};

static bool trivial_augment_wide(struct draw *draw, const struct argument *in) {
    enum change change = draw_change(draw, IDENTITY, EQUALIZE);
    return apply_level(draw, change, random_below(&draw->random, (int32_t)in[0].number), in[0].number, &wide,
                       in + 1);
}

static const struct op op_trivial_augment_wide = {
    "trivial_augment_wide",
    "TrivialAugment: one of 14 changes at a random magnitude.",
    .draw = trivial_augment_wide,
    .traits = CLAMPS | MOVES,
    .parameters = {BINS_PARAMETER, FILTER_PARAMETER("nearest"), FILL_PARAMETER("0")},
};

enum { LEVELS = 10 }; // of AutoAugment and AugMix

static bool auto_augment(struct draw *draw, const struct argument *in) {
    const struct policy_step *steps =
        learned_policies[(int)in[0].number][random_below(&draw->random, SUB_POLICIES)];
    for (const struct policy_step *step = steps; step < steps + 2; step++)
        if (random_chance(&draw->random, step->tenths / 10.0) &&
            !apply_level(draw, step->change, step->level, LEVELS, &standard, in + 1))
            return false;
    return true;
}

static const struct op op_auto_augment = {
    "auto_augment",
    "AutoAugment: one of 25 learned pairs of changes.",
    .draw = auto_augment,
    .traits = CLAMPS | MOVES,
    .parameters = {{"policy", DOMAIN(.kind = KIND_WORD, .words = WORDS("imagenet", "cifar10", "svhn")),
                    "\"imagenet\"", "The data set that it was learned on."},
                   FILTER_PARAMETER("nearest"),
                   FILL_PARAMETER("0")},
};

enum { SEVERITY, MIXTURE_WIDTH, CHAIN_DEPTH, ALPHA, ALL_OPS, AUG_MIX_WARPING, MOST_CHAINS = 16 };

// Chain 0 is the image itself.
static bool run_chain(struct draw *draw, int32_t chain, const void *context) {
    const struct argument *in = context;
    int32_t depth =
        in[CHAIN_DEPTH].number > 0 ? (int32_t)in[CHAIN_DEPTH].number : 1 + random_below(&draw->random, 3);
    for (int32_t i = 0; chain && i < depth; i++) {
        enum change change = draw_change(draw, in[ALL_OPS].number ? BRIGHTNESS : SHEAR_X, EQUALIZE);
        if (!apply_level(draw, change, random_below(&draw->random, (int32_t)in[SEVERITY].number), LEVELS,
                         &for_mixing, in + AUG_MIX_WARPING))
            return false;
    }
    return true;
}

static bool aug_mix(struct draw *draw, const struct argument *in) {
    int32_t chains = (int32_t)in[MIXTURE_WIDTH].number;
    double halves[2], weights[MOST_CHAINS + 1];
    random_shares(&draw->random, in[ALPHA].number, halves, 2);
    random_shares(&draw->random, in[ALPHA].number, weights + 1, chains);
    weights[0] = halves[0];
    for (int32_t i = 1; i <= chains; i++)
        weights[i] *= halves[1];
    return apply_weighted_sum(draw, list(weights, chains + 1), run_chain, in);
}

static const struct op op_aug_mix = {
    "aug_mix",
    "AugMix: a random weighted sum of the image and several chains of changes.",
    .draw = aug_mix,
    .traits = CLAMPS | MOVES,
    .parameters = {{"severity", DOMAIN(.kind = KIND_WHOLE, .low = 1, .high = LEVELS), "3",
                    "Strength of the changes."},
                   {"mixture_width", DOMAIN(.kind = KIND_WHOLE, .low = 1, .high = MOST_CHAINS), "3",
                    "How many chains."},
                   {"chain_depth", DOMAIN(.kind = KIND_WHOLE, .low = -1, .high = MOST_CHANGES), "-1",
                    "Changes in a chain; below 1 means 1 to 3 at random."},
                   {"alpha", &concentration_domain, "1", "Concentration of the weights."},
                   {"all_ops", &flag_domain, "true", "Include brightness, colour, contrast and sharpness."},
                   FILTER_PARAMETER("bilinear"),
                   FILL_PARAMETER("0")},
};

const struct family policy_family = {
    "Policies", (const struct op *const[]){&op_rand_augment, &op_trivial_augment_wide, &op_auto_augment,
                                           &op_aug_mix, &op_timm_rand_augment, NULL}};
