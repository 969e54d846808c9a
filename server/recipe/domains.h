// Domains and runs of parameters that several families share.
#pragma once

#include "server/recipe/op.h"

#define DOMAIN(...) (&(const struct domain){__VA_ARGS__})
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Room for any normalised colour, and too little for one mistakenly given in 0..255.
#define LARGEST_COLOUR 4
#define LARGEST_FACTOR 100
#define IN_UNITS "it is in 0..1 units, so divide an 8-bit value by 255"

extern const struct domain flag_domain, unit_domain, level_domain, factor_domain, factors_domain, seed_domain,
    fill_domain, label_domain, size_domain, side_domain, position_domain, angle_domain, filter_domain,
    border_domain, ratios_domain, areas_domain, concentration_domain;

// clang-format off
#define SIZE_PARAMETER {"size", &size_domain, REQUIRED, "Size of the result; one number means a square."}
#define FILTER_PARAMETER(filter) {"interpolation", &filter_domain, "\"" filter "\"", "The filter."}
#define FILL_PARAMETER(fill) {"fill", &fill_domain, fill, "Colour of pixels outside the image."}
#define MASK_FILL_PARAMETER {"mask_fill", &label_domain, OPTIONAL, "Label of mask pixels outside the image, if not 0; a request's own mask_fill overrides it."}
#define YOLO_GREY "0.4470588235294118" // 114 / 255

#define WINDOW_PARAMETERS \
    {"top", &position_domain, REQUIRED, "First row."}, \
    {"left", &position_domain, REQUIRED, "First column."}, \
    {"height", &side_domain, REQUIRED, "Rows."}, \
    {"width", &side_domain, REQUIRED, "Columns."}
#define RESIZING_PARAMETERS \
    FILTER_PARAMETER("bilinear"), \
    {"antialias", &flag_domain, "true", "Widen the filter when shrinking."}
#define BORDER_PARAMETERS(fill) \
    FILL_PARAMETER(fill), \
    {"padding_mode", &border_domain, "\"constant\"", "What lies outside the image; constant means `fill`."}, \
    MASK_FILL_PARAMETER
#define WARPING_PARAMETERS(filter, fill) FILTER_PARAMETER(filter), BORDER_PARAMETERS(fill)
// clang-format on

// Hands on the arguments of WARPING_PARAMETERS.
#define WARPING(in) (in)[0], (in)[1], (in)[2], (in)[3]
