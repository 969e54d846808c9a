// Shared by the fixed warps and those that draw to them.
#pragma once

#include "server/recipe/draw.h"
#include "server/recipe/motions.h"

#define STEEPEST_SHEAR 89 // degrees; the slope is infinite at 90

extern const struct domain point_domain, scale_domain;
extern const struct op op_perspective, op_random_affine, op_random_rotation, op_random_perspective,
    op_yolo_affine, op_region_crop;

// clang-format off
#define CENTER_PARAMETER {"center", &point_domain, OPTIONAL, "The point that stays put, from the top left corner; the middle if left out."}
#define EXPAND_PARAMETER {"expand", &flag_domain, "false", "Enlarge the result to hold the whole image."}
// clang-format on
