#include "server/recipe/draw.h"

static bool resize(struct draw *draw, const struct argument *in) {
    struct argument size = in[0], max_size = in[1];
    if (size.count == 2)
        return put_resized(draw, item(size, 1), item(size, 0), in + 2);
    double width = draw->image.shape.width, height = draw->image.shape.height;
    double old_short = fmin(width, height), old_long = fmax(width, height);
    double new_short = size.count ? size.number : old_short,
           new_long = floor(new_short * old_long / old_short);
    if (max_size.count && (!size.count || new_long > max_size.number)) {
        new_short = floor(max_size.number * new_short / new_long);
        new_long = max_size.number;
    }
    return width <= height ? put_resized(draw, new_short, new_long, in + 2)
                           : put_resized(draw, new_long, new_short, in + 2);
}

static bool check_resize(const struct step *step, const struct argument *in, struct augd_error *error) {
    (void)step;
    struct argument size = in[0], max_size = in[1];
    if (!size.count && !max_size.count)
        return fail(error, AUGD_BAD_RECIPE, "\"size\" is missing; give the short side or [height, width]");
    if (size.count == 2 && max_size.count)
        return fail(error, AUGD_BAD_RECIPE,
                    "max_size only goes with a size that is one number; remove one of them");
    if (max_size.count && max_size.number < size.number)
        return fail(error, AUGD_BAD_RECIPE, "max_size limits the long side, so it cannot be less than size");
    return true;
}

#define MAX_SIZE_PARAMETER                                                                                   \
    { "max_size", &side_domain, OPTIONAL, "Limit on the long side." }

const struct op op_resize = {
    "resize",
    "Resizes to a size, or keeps the shape and sets the short side.",
    .lower = resize,
    .traits = MOVES,
    .check = check_resize,
    .parameters =
        {{"size", &size_domain, OPTIONAL,
          "Size of the result; one number is its short side. Without it the long side becomes `max_size`."},
         MAX_SIZE_PARAMETER,
         RESIZING_PARAMETERS},
};

static bool resized_crop(struct draw *draw, const struct argument *in) {
    const struct argument resizing[] = {in[4], ABSENT, in[5], in[6]};
    return put_window(draw, window_of(in), NULL) && resize(draw, resizing);
}

static const struct op op_resized_crop = {
    "resized_crop",
    "Crops, then resizes.",
    .lower = resized_crop,
    .traits = MOVES,
    .parameters = {WINDOW_PARAMETERS,
                   {"size", &size_domain, REQUIRED, "Size of the result; one number is its short side."},
                   RESIZING_PARAMETERS},
};

// The largest central window whose shape is within `ratios`.
static struct rect central_window(struct shape shape, struct argument ratios) {
    double ratio = (double)shape.width / shape.height;
    int32_t width = shape.width, height = shape.height;
    if (ratio < item(ratios, 0))
        height = (int32_t)fmax(rint(width / item(ratios, 0)), 1);
    else if (ratio > item(ratios, 1))
        width = (int32_t)fmax(rint(height * item(ratios, 1)), 1);
    return (struct rect){(shape.width - width) / 2, (shape.height - height) / 2, width, height};
}

static bool random_resized_crop(struct draw *draw, const struct argument *in) {
    struct argument size = in[0], scale = in[1], ratio = in[2];
    struct rect window;
    if (!draw_window(draw, scale, ratio, 0, &window))
        window = central_window(draw->image.shape, ratio);
    return APPLY(draw, resized_crop, WINDOW(window), LIST(item(size, 0), item(size, 1)), in[3], in[4]);
}

static const struct op op_random_resized_crop = {
    "random_resized_crop",
    "Crops a random area and shape, and resizes it.",
    .draw = random_resized_crop,
    .traits = MOVES,
    .parameters = {SIZE_PARAMETER,
                   {"scale",
                    DOMAIN(.high = 10, .lengths = LENGTH(2), .rising = true, .form = "[low, high]",
                           .mend = "it is a share of the image's area"),
                    "[0.08, 1]", "Share of the image's area."},
                   {"ratio", &ratios_domain, "[0.75, 1.3333333333333333]", "Width over height."},
                   RESIZING_PARAMETERS},
};

static bool random_resize(struct draw *draw, const struct argument *in) {
    double size = in[0].number + random_below(&draw->random, (int32_t)(in[1].number - in[0].number));
    return APPLY(draw, resize, number(size), ABSENT, in[2], in[3]);
}

static bool check_random_resize(const struct step *step, const struct argument *in,
                                struct augd_error *error) {
    (void)step;
    return in[0].number <= in[1].number ||
           fail(error, AUGD_BAD_RECIPE, "min_size cannot be more than max_size");
}

static const struct op op_random_resize = {
    "random_resize",
    "Resizes to a random short side.",
    .draw = random_resize,
    .traits = MOVES,
    .check = check_random_resize,
    .parameters = {{"min_size", &side_domain, REQUIRED, "The smallest short side."},
                   {"max_size", &side_domain, REQUIRED, "One more than the largest short side."},
                   RESIZING_PARAMETERS},
};

static bool apply_ratio(struct draw *draw, double ratio, const struct argument *resizing) {
    struct shape shape = draw->image.shape;
    return APPLY(draw, resize,
                 LIST(fmax(floor(shape.height * ratio), 1), fmax(floor(shape.width * ratio), 1)), ABSENT,
                 resizing[0], resizing[1]);
}

static bool random_shortest_size(struct draw *draw, const struct argument *in) {
    struct argument sizes = in[0], max_size = in[1];
    double width = draw->image.shape.width, height = draw->image.shape.height;
    double ratio = item(sizes, random_below(&draw->random, sizes.count)) / fmin(width, height);
    return apply_ratio(draw, max_size.count ? fmin(ratio, max_size.number / fmax(width, height)) : ratio,
                       in + 2);
}

static const struct op op_random_shortest_size = {
    "random_shortest_size",
    "Resizes to a short side picked from a list.",
    .draw = random_shortest_size,
    .traits = MOVES,
    .parameters = {{"min_size",
                    DOMAIN(.kind = KIND_WHOLE, .low = 1, .high = LIMIT_SIDE, .lengths = BARE | ANY_LENGTH,
                           .form = "a whole number or a list of them"),
                    REQUIRED, "The short sides to pick from."},
                   MAX_SIZE_PARAMETER,
                   RESIZING_PARAMETERS},
};

static double ratio_to_fit(struct shape shape, double width, double height) {
    return fmin(width / shape.width, height / shape.height);
}

static bool scale_jitter(struct draw *draw, const struct argument *in) {
    double fit = ratio_to_fit(draw->image.shape, item(in[0], 0), item(in[0], 1));
    return apply_ratio(draw, fit * draw_around(draw, in[1], 0), in + 2);
}

static const struct op op_scale_jitter = {
    "scale_jitter",
    "Resizes to a random multiple of the size that fits a target.",
    .draw = scale_jitter,
    .traits = MOVES,
    .parameters = {{"target_size",
                    DOMAIN(.kind = KIND_WHOLE, .low = 1, .high = LIMIT_SIDE, .lengths = BARE | LENGTH(2),
                           .form = "a whole number or [width, height]"),
                    REQUIRED, "The target; torchvision reads this one width first."},
                   {"scale_range", &factors_domain, "[0.1, 2]", "The multiple."},
                   RESIZING_PARAMETERS},
};

static bool letterbox(struct draw *draw, const struct argument *in) {
    struct argument size = in[0], scale_up = in[1], stride = in[2];
    struct shape shape = draw->image.shape;
    double ratio = ratio_to_fit(shape, item(size, 1), item(size, 0));
    ratio = scale_up.number ? ratio : fmin(ratio, 1);
    if (!put_resized(draw, rint(shape.width * ratio), rint(shape.height * ratio), in + 3))
        return false;
    shape = draw->image.shape;
    int32_t across = (int32_t)item(size, 1) - shape.width, down = (int32_t)item(size, 0) - shape.height;
    if (stride.count) {
        across %= (int32_t)stride.number;
        down %= (int32_t)stride.number;
    }
    int32_t left = across / 2, top = down / 2;
    double *figures = draw_alloc(draw, 3 * sizeof *figures);
    if (!figures)
        return false;
    figures[0] = ratio;
    figures[1] = left;
    figures[2] = top;
    draw->image.letterbox = figures;
    return put_window(draw, (struct rect){-left, -top, shape.width + across, shape.height + down}, in + 5);
}

static const struct op op_letterbox = {
    "letterbox",
    "Resizes to fit, keeping the shape, and pads evenly. The ratio and padding come back with the result.",
    .lower = letterbox,
    .traits = MOVES,
    .parameters = {SIZE_PARAMETER,
                   {"scale_up", &flag_domain, "true", "Enlarge an image that already fits."},
                   {"stride", &side_domain, OPTIONAL, "Leave out whole multiples of this from the padding."},
                   RESIZING_PARAMETERS,
                   BORDER_PARAMETERS(YOLO_GREY)},
};

const struct family resize_family = {
    "Resizing",
    (const struct op *const[]){&op_resize, &op_resized_crop, &op_random_resized_crop, &op_random_resize,
                               &op_random_shortest_size, &op_scale_jitter, &op_letterbox, NULL}};
