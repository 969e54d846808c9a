// Ops that read the image through a matrix. Their random forms are in ops_warp_random.c.
#include "server/recipe/ops_warp.h"

#include <string.h>

#include "server/recipe/exact.h"
#include "server/recipe/gaussian.h"

static bool warp_of(struct draw *draw, const struct argument *warping, struct warp *warp) {
    struct shape shape = draw->image.shape;
    *warp = (struct warp){.matrix = {1, 0, 0, 0, 1, 0, 0, 0, 1},
                          .width = shape.width,
                          .height = shape.height,
                          .filter = (int)warping[0].number,
                          .border = (int)warping[2].number};
    return fill_of(draw, warping[1], warping[3], &warp->fill);
}

static bool is_whole_shift(const double *m) {
    return m[0] == 1 && m[1] == 0 && m[3] == 0 && m[4] == 1 && m[6] == 0 && m[7] == 0 && m[8] == 1 &&
           m[2] == floor(m[2]) && m[5] == floor(m[5]) && fabs(m[2]) <= LIMIT_SIDE && fabs(m[5]) <= LIMIT_SIDE;
}

// Every filter gives the pixels themselves under a shift by whole pixels, which a window does far faster.
static bool put_warped(struct draw *draw, struct matrix matrix, double width, double height,
                       const struct argument *warping) {
    if (is_whole_shift(matrix.at))
        return put_window(
            draw,
            (struct rect){(int32_t)matrix.at[2], (int32_t)matrix.at[5], (int32_t)width, (int32_t)height},
            warping + 1);
    struct warp warp;
    if (!warp_of(draw, warping, &warp))
        return false;
    memcpy(warp.matrix, matrix.at, sizeof warp.matrix);
    warp.width = (int32_t)width;
    warp.height = (int32_t)height;
    return put_filtered(draw, graph_warp(draw->graph, draw->image.node, &warp), warp.filter);
}

static bool warp(struct draw *draw, const struct argument *in) {
    struct matrix matrix = matrix_shift(0, 0);
    memcpy(matrix.at, in[0].items, in[0].count * sizeof(double));
    if (!in[1].count)
        return put_warped(draw, matrix, draw->image.shape.width, draw->image.shape.height, in + 2);
    return put_warped(draw, matrix, item(in[1], 1), item(in[1], 0), in + 2);
}

const struct op op_warp = {
    "warp",
    "Reads the image through a matrix.",
    .lower = warp,
    .traits = MOVES,
    .parameters = {{"matrix",
                    DOMAIN(.low = -1e9, .high = 1e9, .lengths = LENGTH(2) | LENGTH(3), .columns = 3,
                           .form = "2 or 3 rows of 3 numbers"),
                    REQUIRED, "Takes a pixel index (x, y, 1) of the result to one of the source."},
                   {"size", &size_domain, OPTIONAL, "Size of the result; the image's if left out."},
                   WARPING_PARAMETERS("bilinear", "0")},
};

static void centre_of(struct shape shape, struct argument given, double centre[2]) {
    centre[0] = given.count ? given.items[0] : shape.width / 2.0;
    centre[1] = given.count ? given.items[1] : shape.height / 2.0;
}

static bool affine(struct draw *draw, const struct argument *in) {
    struct argument angle = in[0], translate = in[1], scale = in[2], shear = in[3];
    struct shape shape = draw->image.shape;
    struct turn lean_x = exact_turn(shear.number), lean_y = exact_turn(shear.items ? item(shear, 1) : 0);
    double slope_x = lean_x.sine / lean_x.cosine, slope_y = lean_y.sine / lean_y.cosine, centre[2];
    struct matrix unshear = {{1 + slope_x * slope_y, slope_x, 0, slope_y, 1, 0, 0, 0, 1}};
    struct matrix linear = matrix_product(unshear, matrix_turn(-angle.number, 1 / scale.number));
    centre_of(shape, in[4], centre);
    const double moved[] = {centre[0] + item(translate, 0), centre[1] + item(translate, 1)};
    return put_warped(draw, matrix_in_indices(matrix_about(linear, moved, centre)), shape.width, shape.height,
                      in + 5);
}

const struct domain point_domain = {.low = -1e6, .high = 1e6, .lengths = LENGTH(2), .form = "[x, y]"};
const struct domain scale_domain = {.low = 1e-3, .high = LARGEST_FACTOR};

const struct op op_affine = {
    "affine",
    "Turns, scales, shears and shifts, keeping the size.",
    .lower = affine,
    .traits = MOVES,
    .parameters = {{"angle", &angle_domain, "0", "Degrees, clockwise."},
                   {"translate", &point_domain, "[0, 0]", "Pixels to the right and down."},
                   {"scale", &scale_domain, "1", "Magnification."},
                   {"shear",
                    DOMAIN(.low = -STEEPEST_SHEAR, .high = STEEPEST_SHEAR,
                           .lengths = BARE | LENGTH(1) | LENGTH(2), .form = "a number or [x, y]"),
                    "0", "Degrees; one number shears along x."},
                   CENTER_PARAMETER,
                   WARPING_PARAMETERS("nearest", "0")},
};

// Like torchvision, counts the whole pixels that the corners touch along one axis, ignoring the last 1e-4.
static double expanded_side(const double *row, struct shape shape) {
    double across = row[0] * shape.width, down = row[1] * shape.height;
    double low = row[2] + fmin(across, 0) + fmin(down, 0), high = row[2] + fmax(across, 0) + fmax(down, 0);
    return ceil(trunc(high * 1e4) / 1e4) - floor(trunc(low * 1e4) / 1e4);
}

static bool rotate(struct draw *draw, const struct argument *in) {
    struct argument angle = in[0], expand = in[1], center = in[2];
    struct shape shape = draw->image.shape;
    struct matrix linear = matrix_turn(angle.number, 1);
    double centre[2], width = shape.width, height = shape.height;
    centre_of(shape, center, centre);
    struct matrix matrix = matrix_about(linear, centre, centre);
    if (expand.number) {
        bool quarter = linear.at[0] == 0;
        width = quarter ? shape.height : fmax(expanded_side(matrix.at, shape), 1);
        height = quarter ? shape.width : fmax(expanded_side(matrix.at + 3, shape), 1);
        matrix = matrix_product(matrix, matrix_shift((shape.width - width) / 2, (shape.height - height) / 2));
    }
    return put_warped(draw, matrix_in_indices(matrix), width, height, in + 3);
}

const struct op op_rotate = {
    "rotate",
    "Turns the image.",
    .lower = rotate,
    .traits = MOVES,
    .parameters = {{"angle", &angle_domain, REQUIRED, "Degrees, counter-clockwise."},
                   EXPAND_PARAMETER,
                   CENTER_PARAMETER,
                   WARPING_PARAMETERS("nearest", "0")},
};

static bool perspective(struct draw *draw, const struct argument *in) {
    struct matrix matrix;
    if (!matrix_between(in[1].items, in[0].items, &matrix))
        return draw_fail(draw, AUGD_BAD_RECIPE, "three of its corners lie on a line");
    return put_warped(draw, matrix_in_indices(matrix), draw->image.shape.width, draw->image.shape.height,
                      in + 2);
}

static const struct domain corners_domain = {
    .low = -1e6, .high = 1e6, .lengths = LENGTH(4), .columns = 2, .form = "four [x, y] points"};

const struct op op_perspective = {
    "perspective",
    "Moves four points to four others, keeping the size.",
    .lower = perspective,
    .traits = MOVES,
    .parameters = {{"startpoints", &corners_domain, REQUIRED,
                    "Top left, top right, bottom right and bottom left in the source."},
                   {"endpoints", &corners_domain, REQUIRED, "Where they go."},
                   WARPING_PARAMETERS("bilinear", "0")},
};

// torchvision blurs noise that is uniform in -1..1 and moves pixels by alpha / 2 times the result. After
// the blur, normal noise of the same variance cannot be told from it.
static bool elastic(struct draw *draw, const struct argument *in) {
    struct argument alpha = in[0], sigma = in[1], seed = in[2];
    struct warp warp;
    if (!warp_of(draw, in + 3, &warp))
        return false;
    const struct colour none = {0},
                        gains = {.channel = {(float)item(alpha, 0) / 2, (float)item(alpha, 1) / 2}};
    const double sigmas[] = {item(sigma, 0), item(sigma, 1)};
    const int32_t sizes[] = {(int32_t)(8 * sigmas[0] + 1) | 1, (int32_t)(8 * sigmas[1] + 1) | 1};
    node_ref field = graph_fill(draw->graph, (struct shape){warp.width, warp.height, 2}, &none);
    field = graph_noise(draw->graph, field, 2, (float)sqrt(1.0 / 3), (uint64_t)seed.number);
    warp.displacement =
        graph_scale(draw->graph, graph_gaussian(draw->graph, field, sizes, sigmas), 2, &gains, &none);
    return put_filtered(draw, warp.displacement ? graph_warp(draw->graph, draw->image.node, &warp) : NO_NODE,
                        warp.filter);
}

static const struct op op_elastic = {
    "elastic",
    "Moves each pixel by a smooth random field.",
    .lower = elastic,
    .traits = MOVES,
    .parameters = {{"alpha",
                    DOMAIN(.high = 1e4, .lengths = BARE | LENGTH(1) | LENGTH(2),
                           .form = "a number or [x, y]"),
                    "50", "Strength of the field."},
                   {"sigma",
                    DOMAIN(.high = (MOST_GAUSSIAN_TAPS - 1) / 8.0, .lengths = BARE | LENGTH(1) | LENGTH(2),
                           .form = "a number or [x, y]"),
                    "5", "Its smoothness, in pixels."},
                   {"seed", &seed_domain, OPTIONAL, "Fixes the field; drawn if left out."},
                   WARPING_PARAMETERS("bilinear", "0")},
};

static bool dominant_orientation(struct draw *draw, const struct argument *in) {
    (void)in;
    return put(draw, graph_orient(draw->graph, draw->image.node, NULL));
}

static const struct op op_dominant_orientation = {
    "dominant_orientation",
    "Reports the direction in which the image mostly brightens, in degrees counter-clockwise from the right.",
    .lower = dominant_orientation};

static bool align_orientation(struct draw *draw, const struct argument *in) {
    struct warp turn;
    return warp_of(draw, in, &turn) &&
           put_filtered(draw, graph_orient(draw->graph, draw->image.node, &turn), turn.filter);
}

static const struct op op_align_orientation = {
    "align_orientation",
    "Reports the dominant orientation and turns the image so that it becomes 0.",
    .lower = align_orientation,
    .traits = MOVES,
    .parameters = {WARPING_PARAMETERS("bilinear", "0")},
};

const struct family warp_family = {
    "Warps", (const struct op *const[]){
                 &op_warp, &op_affine, &op_random_affine, &op_rotate, &op_random_rotation, &op_perspective,
                 &op_random_perspective, &op_elastic, ALIAS("elastic_transform", elastic), &op_yolo_affine,
                 &op_region_crop, &op_dominant_orientation, &op_align_orientation, NULL}};
