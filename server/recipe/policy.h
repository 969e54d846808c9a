// The changes that automatic augmentation policies pick from.
#pragma once

#include "server/recipe/draw.h"

// Each of torchvision's policies uses a run of this list.
enum change {
    IDENTITY,
    BRIGHTNESS,
    COLOR,
    CONTRAST,
    SHARPNESS,
    SHEAR_X,
    SHEAR_Y,
    TRANSLATE_X,
    TRANSLATE_Y,
    ROTATE,
    POSTERIZE,
    SOLARIZE,
    AUTOCONTRAST,
    EQUALIZE,
    INVERT,
    SOLARIZE_ADD,
    DESATURATE,
    BLUR,
    CHANGE_COUNT,
};

// `amount` is the fixed op's own argument (a slope for the shears). `warping` is the interpolation and fill.
bool apply_change(struct draw *draw, enum change change, double amount, const struct argument *warping);

struct policy_step {
    unsigned char change, tenths, level; // its chance is in tenths, and its level is 0..9
};
#define SUB_POLICIES 25
#define MOST_CHANGES 32 // in a row; papers use up to four
// For ImageNet, CIFAR-10 and SVHN.
extern const struct policy_step learned_policies[3][SUB_POLICIES][2];

extern const struct op op_timm_rand_augment;
