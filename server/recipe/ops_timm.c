// timm's RandAugment, from its config string.
#include <stdlib.h>
#include <string.h>

#include "server/recipe/policy.h"
#include "server/recipe/spelling.h"

// The numbers that a config becomes, in the order of their keys.
enum { MAGNITUDE, LAYERS, CHANCE, DEVIATION, CEILING, INCREASING, CHOICES };
static const char *const keys[] = {"m", "n", "p", "mstd", "mmax", "inc", NULL};
enum { FULL_MAGNITUDE = 10, UNIFORM_ABOVE = 100 }; // a larger mstd means uniform from 0 to m

static const char *const choice_names[] = {"t", "t3a", "t3aw", "tweights", NULL};
static const struct choices {
    bool without_replacement, always_increasing;
    double weights[CHANGE_COUNT];
} choice_sets[] = {
    {false,
     false,
     {[BRIGHTNESS] = 1,
      [COLOR] = 1,
      [CONTRAST] = 1,
      [SHARPNESS] = 1,
      [SHEAR_X] = 1,
      [SHEAR_Y] = 1,
      [TRANSLATE_X] = 1,
      [TRANSLATE_Y] = 1,
      [ROTATE] = 1,
      [POSTERIZE] = 1,
      [SOLARIZE] = 1,
      [AUTOCONTRAST] = 1,
      [EQUALIZE] = 1,
      [INVERT] = 1,
      [SOLARIZE_ADD] = 1}},
    {false, true, {[SOLARIZE] = 1, [DESATURATE] = 1, [BLUR] = 1}},
    {true,
     true,
     {[SOLARIZE] = 6,
      [DESATURATE] = 6,
      [BLUR] = 6,
      [ROTATE] = 3,
      [SHEAR_X] = 2,
      [SHEAR_Y] = 2,
      [POSTERIZE] = 1,
      [AUTOCONTRAST] = 1,
      [COLOR] = 1,
      [SHARPNESS] = 1,
      [CONTRAST] = 1,
      [BRIGHTNESS] = 1,
      [EQUALIZE] = 1,
      [INVERT] = 1}},
    {true,
     true,
     {[ROTATE] = 60,
      [SHEAR_X] = 40,
      [SHEAR_Y] = 40,
      [TRANSLATE_X] = 20,
      [TRANSLATE_Y] = 20,
      [COLOR] = 5,
      [SHARPNESS] = 5,
      [AUTOCONTRAST] = 5,
      [SOLARIZE] = 1,
      [SOLARIZE_ADD] = 1,
      [CONTRAST] = 1,
      [BRIGHTNESS] = 1,
      [EQUALIZE] = 1,
      [POSTERIZE] = 1,
      [INVERT] = 1}},
};

static bool read_section(char *section, double *config, struct augd_error *error) {
    static const double largest[] = {100, 14, 1, 1e9, 100, 1}; // 14 changes is the fewest of any weighted set
    struct spelling spelling = {.typed = section};
    if (section[0] == 't') {
        config[CHOICES] = spelling_find(&spelling, choice_names);
        return config[CHOICES] >= 0 ||
               fail(error, AUGD_BAD_RECIPE, "has the unknown set \"%s\"; did you mean \"%s\"?", section,
                    spelling.nearest);
    }
    char *digits = section + strcspn(section, "0123456789"), *end;
    double value = strtod(digits, &end);
    if (end == digits || *end)
        return fail(error, AUGD_BAD_RECIPE,
                    "has the section \"%s\", which is not a key and a number as in m9", section);
    *digits = 0;
    int key = spelling_find(&spelling, keys);
    if (key < 0)
        return fail(error, AUGD_BAD_RECIPE, "has the unknown key \"%s\"; did you mean \"%s\"?", section,
                    spelling.nearest);
    config[key] = value;
    return value <= largest[key] ||
           fail(error, AUGD_BAD_RECIPE, "must have %s at most %g", section, largest[key]);
}

static bool read_config(const char *text, double *config, struct augd_error *error) {
    struct printable copy = printable(text);
    char *rest = copy.text;
    if (strcmp(text, copy.text) != 0 || strcmp(strsep(&rest, "-"), "rand") != 0)
        return fail(error, AUGD_BAD_RECIPE, "must be a string like \"rand-m9-mstd0.5-inc1\"");
    config[MAGNITUDE] = config[CEILING] = FULL_MAGNITUDE;
    config[LAYERS] = 2;
    config[CHANCE] = 0.5;
    while (rest)
        if (!read_section(strsep(&rest, "-"), config, error))
            return false;
    return true;
}

// `share` is the magnitude over FULL_MAGNITUDE. timm counts bits and thresholds on 8-bit pixels.
static bool apply_share(struct draw *draw, enum change change, double share, bool increasing,
                        const struct argument *warping) {
    double either_way = share * random_sign(&draw->random), amount;
    switch (change) {
    case SHEAR_X:
    case SHEAR_Y: amount = either_way * 0.3; break;
    case TRANSLATE_X: amount = either_way * 0.45 * draw->image.shape.width; break;
    case TRANSLATE_Y: amount = either_way * 0.45 * draw->image.shape.height; break;
    case ROTATE: amount = either_way * 30; break;
    case POSTERIZE:
        amount = increasing ? fmax(4 - floor(share * 4), 0) : floor(share * 4);
        change = amount < 8 ? change : IDENTITY;
        break;
    case SOLARIZE:
        amount = fmin(floor(share * 256), 256);
        amount = fmax((increasing ? 256 - amount : amount) - 0.5, 0) / 255;
        change = amount < 1 ? change : IDENTITY;
        break;
    case SOLARIZE_ADD: amount = fmin(floor(share * 110), 128) / 255; break;
    case DESATURATE: amount = fmax(0.5 - 0.5 * share, 0); break;
    case BLUR: amount = fmin(0.1 + 1.9 * share, 2); break;
    default: amount = increasing ? fmax(1 + either_way * 0.9, 0.1) : share * 1.8 + 0.1;
    }
    return apply_change(draw, change, amount, warping);
}

static bool timm_rand_augment(struct draw *draw, const struct argument *in) {
    const double *config = in[0].items;
    struct choices choices = choice_sets[(int)config[CHOICES]];
    for (int32_t layer = 0; layer < (int32_t)config[LAYERS]; layer++) {
        enum change change = random_pick(&draw->random, choices.weights, CHANGE_COUNT);
        if (choices.without_replacement)
            choices.weights[change] = 0;
        if (!random_chance(&draw->random, config[CHANCE]))
            continue;
        double magnitude = config[DEVIATION] > UNIFORM_ABOVE
                               ? random_uniform(&draw->random, 0, config[MAGNITUDE])
                               : config[MAGNITUDE] + config[DEVIATION] * random_normal(&draw->random);
        magnitude = fmin(fmax(magnitude, 0), config[CEILING] ? config[CEILING] : FULL_MAGNITUDE);
        if (!apply_share(draw, change, magnitude / FULL_MAGNITUDE,
                         choices.always_increasing || config[INCREASING], in + 1))
            return false;
    }
    return true;
}

const struct op op_timm_rand_augment = {
    "timm_rand_augment",
    "timm's RandAugment: a few of 15 changes, each with its own chance and a noisy magnitude.",
    .draw = timm_rand_augment,
    .traits = CLAMPS | MOVES,
    .parameters = {{"config", DOMAIN(.kind = KIND_TEXT, .read = read_config), "\"rand-m9-mstd0.5-inc1\"",
                    "timm's config string, with the keys m, n, p, mstd, mmax, inc and t."},
                   {"interpolation", &filter_domain, "{\"choice\": [\"bilinear\", \"bicubic\"]}",
                    "The filter."},
                   FILL_PARAMETER("0.5019607843137255")},
};
