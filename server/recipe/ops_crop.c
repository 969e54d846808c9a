// Ops that move whole pixels: crops, pads and flips.
#include "server/recipe/draw.h"

enum { PAIRED_KEYPOINTS = 4096 }; // a dense face mesh has under 500

static bool crop(struct draw *draw, const struct argument *in) {
    return put_window(draw, window_of(in), NULL);
}

const struct op op_crop = {"crop", "Cuts out a window; any part outside the image is 0.", .lower = crop,
                           .traits = MOVES, .parameters = {WINDOW_PARAMETERS}};

// Halves round as in torchvision: to even when cropping, and down when padding.
static int32_t centred_start(int32_t have, int32_t want) {
    return want > have ? (have - want) / 2 : (int32_t)rint((have - want) / 2.0);
}

static bool center_crop(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    int32_t height = (int32_t)item(in[0], 0), width = (int32_t)item(in[0], 1);
    return put_window(
        draw,
        (struct rect){centred_start(shape.width, width), centred_start(shape.height, height), width, height},
        NULL);
}

static const struct op op_center_crop = {
    "center_crop", "Cuts out the middle, padding with 0 if the image is smaller.", .lower = center_crop,
    .traits = MOVES, .parameters = {SIZE_PARAMETER}};

struct padding {
    int32_t left, top, right, bottom;
};

static struct padding padding_of(struct argument sides) {
    int32_t far = sides.count == 4 ? 2 : 0;
    return (struct padding){(int32_t)item(sides, 0), (int32_t)item(sides, 1), (int32_t)item(sides, far),
                            (int32_t)item(sides, far + 1)};
}

static bool pad(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    struct padding sides = padding_of(in[0]);
    struct rect window = {-sides.left, -sides.top, shape.width + sides.left + sides.right,
                          shape.height + sides.top + sides.bottom};
    if (window.width < 1 || window.height < 1)
        return refuse_sample(draw, "negative padding leaves nothing of the %dx%d image", shape.width,
                             shape.height);
    return put_window(draw, window, in + 1);
}

static const struct domain padding_domain = {.kind = KIND_WHOLE,
                                             .low = -LIMIT_SIDE,
                                             .high = LIMIT_SIDE,
                                             .lengths = BARE | LENGTH(1) | LENGTH(2) | LENGTH(4),
                                             .form = "a whole number, [x, y] or [left, top, right, bottom]"};

const struct op op_pad = {
    "pad",
    "Adds a border.",
    .lower = pad,
    .traits = MOVES,
    .parameters = {{"padding", &padding_domain, REQUIRED, "Pixels on each side; negative values crop."},
                   BORDER_PARAMETERS("0")},
};

static bool pad_to(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    struct rect window = {0, 0, (int32_t)fmax(item(in[0], 1), shape.width),
                          (int32_t)fmax(item(in[0], 0), shape.height)};
    if (in[1].number) {
        window.x = centred_start(shape.width, window.width);
        window.y = centred_start(shape.height, window.height);
    }
    return put_window(draw, window, in + 2);
}

static const struct op op_pad_to = {
    "pad_to",
    "Pads an image that is smaller than a size.",
    .lower = pad_to,
    .traits = MOVES,
    .parameters = {{"size", &size_domain, REQUIRED, "The least size of the result."},
                   {"position", DOMAIN(.kind = KIND_WORD, .words = WORDS("top_left", "center")),
                    "\"top_left\"", "Where the image goes."},
                   BORDER_PARAMETERS("0")},
};

static bool apply_padding(struct draw *draw, struct padding sides, const struct argument *border) {
    if (!sides.left && !sides.top && !sides.right && !sides.bottom)
        return true;
    return APPLY(draw, pad, LIST(sides.left, sides.top, sides.right, sides.bottom), border[0], border[1],
                 border[2]);
}

static bool random_crop(struct draw *draw, const struct argument *in) {
    struct argument size = in[0], pad_if_needed = in[2];
    struct padding sides = padding_of(in[1]);
    struct rect window = {0, 0, (int32_t)item(size, 1), (int32_t)item(size, 0)};
    int32_t spare_x = draw->image.shape.width + sides.left + sides.right - window.width;
    int32_t spare_y = draw->image.shape.height + sides.top + sides.bottom - window.height;
    if ((spare_x < 0 || spare_y < 0) && !pad_if_needed.number)
        return refuse_sample(draw,
                             "the image is %d high and %d wide, too small for a crop of [%d, %d]; resize it "
                             "first or set pad_if_needed",
                             window.height + spare_y, window.width + spare_x, window.height, window.width);
    int32_t short_x = spare_x < 0 ? -spare_x : 0, short_y = spare_y < 0 ? -spare_y : 0;
    sides = (struct padding){sides.left + short_x, sides.top + short_y, sides.right + short_x,
                             sides.bottom + short_y};
    window.y = random_below(&draw->random, spare_y + 2 * short_y + 1);
    window.x = random_below(&draw->random, spare_x + 2 * short_x + 1);
    return apply_padding(draw, sides, in + 3) && APPLY(draw, crop, WINDOW(window));
}

static const struct op op_random_crop = {
    "random_crop",
    "Pads, then cuts out a window at a random place.",
    .draw = random_crop,
    .traits = MOVES,
    .parameters = {SIZE_PARAMETER,
                   {"padding", &padding_domain, OPTIONAL, "Pixels added on each side first."},
                   {"pad_if_needed", &flag_domain, "false", "Pad an image that is too small, on both sides."},
                   BORDER_PARAMETERS("0")},
};

static bool random_zoom_out(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    double ratio = draw_around(draw, in[0], 0);
    int32_t across = (int32_t)(shape.width * ratio) - shape.width,
            down = (int32_t)(shape.height * ratio) - shape.height;
    int32_t left = random_below(&draw->random, across), top = random_below(&draw->random, down);
    return apply_padding(draw, (struct padding){left, top, across - left, down - top}, in + 1);
}

static const struct op op_random_zoom_out = {
    "random_zoom_out",
    "Puts the image at a random place on a larger canvas.",
    .draw = random_zoom_out,
    .chance = 0.5,
    .traits = MOVES,
    .parameters = {{"side_range",
                    DOMAIN(.low = 1, .high = LARGEST_FACTOR, .lengths = LENGTH(2), .rising = true,
                           .form = "[low, high]"),
                    "[1, 4]", "The canvas's side over the image's."},
                   BORDER_PARAMETERS("0")},
};

static bool flip(struct draw *draw, struct argument pairs, bool horizontal) {
    node_ref flipped = graph_flip(draw->graph, draw->image.node, horizontal);
    if (!pairs.count)
        return put(draw, flipped);
    int32_t indices[LIMIT_LIST];
    for (int32_t i = 0; i < pairs.count; i++)
        indices[i] = (int32_t)pairs.items[i];
    return put(draw, graph_swap_keypoints(draw->graph, flipped, indices, pairs.count / 2));
}

// A pair that is given in both directions would swap twice, and so not at all.
static bool check_pairs(const struct step *step, const struct argument *in, struct augd_error *error) {
    (void)step;
    bool seen[PAIRED_KEYPOINTS] = {0};
    for (int32_t i = 0; i < in[0].count; i += 2) {
        int32_t first = (int32_t)in[0].items[i], second = (int32_t)in[0].items[i + 1];
        if (seen[first] || seen[second])
            return fail(error, AUGD_BAD_RECIPE, "pairs names keypoint %d twice; give each pair once",
                        seen[first] ? first : second);
        seen[first] = seen[second] = true;
    }
    return true;
}

static bool horizontal_flip(struct draw *draw, const struct argument *in) {
    return flip(draw, in[0], true);
}

static bool vertical_flip(struct draw *draw, const struct argument *in) {
    return flip(draw, in[0], false);
}

static const struct domain pairs_domain = {.kind = KIND_WHOLE,
                                           .high = PAIRED_KEYPOINTS - 1,
                                           .lengths = ANY_LENGTH,
                                           .columns = 2,
                                           .form = "a list of pairs of indices"};

static const struct op op_horizontal_flip = {
    "horizontal_flip",
    "Mirrors left and right.",
    .lower = horizontal_flip,
    .traits = MOVES,
    .check = check_pairs,
    .parameters = {{"pairs", &pairs_domain, OPTIONAL,
                    "Keypoints that trade places, such as the left and right eye."}},
};
static const struct op op_vertical_flip = {
    "vertical_flip",
    "Mirrors top and bottom.",
    .lower = vertical_flip,
    .traits = MOVES,
    .check = check_pairs,
    .parameters = {{"pairs", &pairs_domain, OPTIONAL, "Keypoints that trade places."}},
};

const struct family crop_family = {
    "Crops, pads and flips",
    (const struct op *const[]){&op_crop, &op_center_crop, &op_random_crop, &op_pad, &op_pad_to,
                               &op_random_zoom_out, &op_horizontal_flip, SOMETIMES(horizontal_flip),
                               &op_vertical_flip, SOMETIMES(vertical_flip), NULL}};
