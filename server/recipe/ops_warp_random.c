#include "server/recipe/exact.h"
#include "server/recipe/ops_warp.h"

static const struct domain degrees_domain = {.low = -3600,
                                             .high = 3600,
                                             .lengths = BARE | LENGTH(2),
                                             .rising = true,
                                             .form = "a number or [low, high]"};

static bool random_affine(struct draw *draw, const struct argument *in) {
    struct argument degrees = in[0], translate = in[1], scale = in[2], shear = in[3];
    struct shape shape = draw->image.shape;
    double angle = draw_around(draw, degrees, 0);
    double x = rint(draw_around(draw, number(item(translate, 0) * shape.width), 0));
    double y = rint(draw_around(draw, number(item(translate, 1) * shape.height), 0));
    double magnification = scale.count ? draw_around(draw, scale, 0) : 1;
    double shear_x = shear.count ? draw_around(draw, shear, 0) : 0;
    double shear_y = shear.count == 4 ? draw_around(draw, list(shear.items + 2, 2), 0) : 0;
    return APPLY(draw, affine, number(angle), LIST(x, y), number(magnification), LIST(shear_x, shear_y),
                 in[4], WARPING(in + 5));
}

const struct op op_random_affine = {
    "random_affine",
    "An `affine` with random parameters.",
    .draw = random_affine,
    .traits = MOVES,
    .parameters = {{"degrees", &degrees_domain, REQUIRED, "The angle; one number means that far either way."},
                   {"translate",
                    DOMAIN(.high = 1, .lengths = LENGTH(2), .form = "[x, y]",
                           .mend = "it is a share of the image's side"),
                    OPTIONAL, "The largest shift, as a share of the width and of the height."},
                   {"scale", &factors_domain, OPTIONAL, "Magnification."},
                   {"shear",
                    DOMAIN(.low = -STEEPEST_SHEAR, .high = STEEPEST_SHEAR,
                           .lengths = BARE | LENGTH(2) | LENGTH(4), .rising = true,
                           .form = "a number, [low, high] or [x low, x high, y low, y high]"),
                    OPTIONAL, "Degrees; along x unless four are given."},
                   CENTER_PARAMETER,
                   WARPING_PARAMETERS("nearest", "0")},
};

static bool random_rotation(struct draw *draw, const struct argument *in) {
    double angle = draw_around(draw, in[0], 0);
    return APPLY(draw, rotate, number(angle), in[1], in[2], WARPING(in + 3));
}

const struct op op_random_rotation = {
    "random_rotation",
    "A `rotate` by a random angle.",
    .draw = random_rotation,
    .traits = MOVES,
    .parameters = {{"degrees", &degrees_domain, REQUIRED, "The angle; one number means that far either way."},
                   EXPAND_PARAMETER,
                   CENTER_PARAMETER,
                   WARPING_PARAMETERS("nearest", "0")},
};

static bool random_perspective(struct draw *draw, const struct argument *in) {
    const int32_t sides[] = {draw->image.shape.width, draw->image.shape.height};
    const double corners[] = {0, 0, sides[0] - 1, 0, sides[0] - 1, sides[1] - 1, 0, sides[1] - 1};
    double moved[8];
    for (int i = 0; i < 8; i++) {
        int32_t half = sides[i % 2] / 2,
                inward = random_below(&draw->random, (int32_t)(in[0].number * half) + 1);
        moved[i] = corners[i] > 0 ? corners[i] - inward : inward;
    }
    struct matrix matrix;
    if (!matrix_between(moved, corners, &matrix))
        return true; // the corners of a tiny image can fall on a line
    return APPLY(draw, perspective, list(corners, 8), list(moved, 8), WARPING(in + 1));
}

const struct op op_random_perspective = {
    "random_perspective",
    "Pulls each corner inwards at random.",
    .draw = random_perspective,
    .chance = 0.5,
    .traits = MOVES,
    .parameters = {{"distortion_scale", &unit_domain, "0.5",
                    "The farthest pull, as a share of half the side."},
                   WARPING_PARAMETERS("bilinear", "0")},
};

static bool apply_matrix(struct draw *draw, struct matrix in_edges, struct argument size,
                         const struct argument *warping) {
    struct matrix matrix = matrix_in_indices(in_edges);
    bool flat = matrix.at[6] == 0 && matrix.at[7] == 0 && matrix.at[8] == 1;
    return APPLY(draw, warp, list(matrix.at, flat ? 6 : 9), size, WARPING(warping));
}

static double draw_slope(struct draw *draw, struct argument degrees) {
    struct turn turn = exact_turn(draw_around(draw, degrees, 0));
    return turn.sine / turn.cosine;
}

// YOLO centres the source, then applies perspective, turn and scale, shear and shift; this undoes each.
static bool yolo_affine(struct draw *draw, const struct argument *in) {
    struct argument size = in[0], degrees = in[1], translate = in[2], scale = in[3], shear = in[4],
                    perspective = in[5];
    struct matrix untilt = matrix_shift(0, 0), sheared = untilt, unshear;
    untilt.at[6] = draw_around(draw, perspective, 0);
    untilt.at[7] = draw_around(draw, perspective, 0);
    double angle = draw_around(draw, degrees, 0), magnification = draw_around(draw, scale, 1);
    sheared.at[1] = draw_slope(draw, shear);
    sheared.at[3] = draw_slope(draw, shear);
    matrix_invert(sheared, LEAST_DETERMINANT, &unshear); // both slopes are below 1
    double x = draw_around(draw, translate, 0.5) * item(size, 1),
           y = draw_around(draw, translate, 0.5) * item(size, 0);
    struct matrix linear =
        matrix_product(untilt, matrix_product(matrix_turn(angle, 1 / magnification), unshear));
    const double middle[] = {draw->image.shape.width / 2.0, draw->image.shape.height / 2.0};
    return apply_matrix(draw, matrix_about(linear, (const double[]){x, y}, middle), size, in + 6);
}

const struct op op_yolo_affine = {
    "yolo_affine",
    "YOLO's random affine or perspective warp to a new size, without antialiasing.",
    .draw = yolo_affine,
    .traits = MOVES,
    .parameters = {SIZE_PARAMETER,
                   {"degrees", &degrees_domain, "0", "The angle; one number means that far either way."},
                   {"translate", &unit_domain, "0.1", "The largest shift, as a share of the result's side."},
                   {"scale", DOMAIN(.high = 0.99), "0.5", "Magnification lies within this of 1."},
                   {"shear", DOMAIN(.high = 44), "0", "The largest shear on each axis, in degrees."},
                   {"perspective", DOMAIN(.high = 0.01), "0",
                    "The largest perspective term; 0.001 is strong."},
                   WARPING_PARAMETERS("bilinear", YOLO_GREY)},
};

static bool region_crop(struct draw *draw, const struct argument *in) {
    struct argument size = in[0], padding = in[1], scale = in[2], angle = in[3], shift = in[4];
    const float whole[] = {0, 0, (float)draw->image.shape.width, (float)draw->image.shape.height};
    const float *region = draw->input->region ? draw->input->region : whole;
    if (region != whole && !region_check(draw))
        return false;
    double width = ((double)region[2] - region[0]) * padding.number,
           height = ((double)region[3] - region[1]) * padding.number;
    const double centre[] = {((double)region[0] + region[2]) / 2 + item(shift, 0) * width,
                             ((double)region[1] + region[3]) / 2 + item(shift, 1) * height};
    const double middle[] = {item(size, 1) / 2, item(size, 0) / 2};
    double step = fmax(width / item(size, 1), height / item(size, 0)) * scale.number;
    return apply_matrix(draw, matrix_about(matrix_turn(angle.number, step), middle, centre), size, in + 5);
}

const struct op op_region_crop = {
    "region_crop",
    "Warps the sample's region (or the whole image) to a size, widening it to that shape.",
    .draw = region_crop,
    .traits = MOVES | READS_REGION,
    .parameters = {SIZE_PARAMETER,
                   {"padding", &scale_domain, "1.25", "Enlarges the region, for context."},
                   {"scale", &scale_domain, "1", "Enlarges it further; give this a distribution."},
                   {"angle", &angle_domain, "0", "Degrees, counter-clockwise."},
                   {"shift", DOMAIN(.low = -1, .high = 1, .lengths = LENGTH(2), .form = "[x, y]"), "[0, 0]",
                    "Moves the region by a share of its padded size."},
                   WARPING_PARAMETERS("bilinear", "0")},
};
