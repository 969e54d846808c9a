// Ops that look at or drop boxes.
#include "server/recipe/draw.h"

static bool sanitize_bounding_boxes(struct draw *draw, const struct argument *in) {
    struct box_filter filter = {.min_size = (float)in[0].number,
                                .min_area = (float)in[1].number,
                                .min_visibility = (float)in[2].number,
                                .max_aspect_ratio = (float)in[3].number};
    return put(draw, graph_sanitize(draw->graph, draw->image.node, &filter));
}

static const struct op op_sanitize_bounding_boxes = {
    "sanitize_bounding_boxes",
    "Drops boxes that are too small, thin or hidden, with their instance masks and keypoints.",
    .lower = sanitize_bounding_boxes,
    .parameters = {{"min_size", DOMAIN(.high = LIMIT_SIDE), "1", "The least width and height, in pixels."},
                   {"min_area", DOMAIN(.high = LIMIT_PIXELS), "1", "The least area, in pixels."},
                   {"min_visibility", &unit_domain, "0",
                    "The least share of the box that has not been cut off."},
                   {"max_aspect_ratio", DOMAIN(.low = 1, .high = LIMIT_SIDE), OPTIONAL,
                    "The most that the long side may be times the short one."}},
};

static bool drop_boxes_outside(struct draw *draw, const struct argument *in) {
    return put(draw, graph_sanitize(draw->graph, draw->image.node,
                                    &(struct box_filter){.centre_in = window_of(in)}));
}

static const struct op op_drop_boxes_outside = {
    "drop_boxes_outside", "Drops boxes whose centre is not inside a window.", .lower = drop_boxes_outside,
    .parameters = {WINDOW_PARAMETERS}};

// The best overlap of a box whose centre is in the window, or -1 without one.
static double best_overlap(const float *boxes, int32_t count, struct rect window) {
    double left = window.x, top = window.y, right = left + window.width, bottom = top + window.height,
           best = -1;
    for (const float *box = boxes; box < boxes + 4 * (size_t)count; box += 4) {
        double x = 0.5 * (box[0] + box[2]), y = 0.5 * (box[1] + box[3]);
        if (x <= left || x >= right || y <= top || y >= bottom)
            continue;
        double shared =
            (fmin(box[2], right) - fmax(box[0], left)) * (fmin(box[3], bottom) - fmax(box[1], top));
        double areas = (double)(box[2] - box[0]) * (box[3] - box[1]) + (right - left) * (bottom - top);
        best = fmax(best, shared / (areas - shared));
    }
    return best;
}

enum { MIN_SCALE, MAX_SCALE, MIN_ASPECT_RATIO, MAX_ASPECT_RATIO, SAMPLER_OPTIONS, TRIALS };

static bool propose_window(struct draw *draw, const struct argument *in, struct rect *window) {
    struct shape shape = draw->image.shape;
    window->width =
        (int32_t)(shape.width * random_uniform(&draw->random, in[MIN_SCALE].number, in[MAX_SCALE].number));
    window->height =
        (int32_t)(shape.height * random_uniform(&draw->random, in[MIN_SCALE].number, in[MAX_SCALE].number));
    window->x = random_below(&draw->random, shape.width - window->width);
    window->y = random_below(&draw->random, shape.height - window->height);
    return window->width && window->height && window->width >= in[MIN_ASPECT_RATIO].number * window->height &&
           window->width <= in[MAX_ASPECT_RATIO].number * window->height;
}

// Leaves `window` empty for no crop.
static bool search_window(struct draw *draw, const struct argument *in, struct rect *window) {
    // torchvision tries for ever; with its options one search in 2,000 could get this far.
    enum { ROUNDS = 50 };
    const float *boxes;
    int32_t count;
    int64_t effort;
    if (!graph_boxes(draw->graph, draw->image.node, &boxes, &count, &effort))
        return put(draw, NO_NODE);
    if (!spend(draw, effort))
        return false;
    for (int round = 0; round < ROUNDS && count; round++) {
        double least = item(in[SAMPLER_OPTIONS], random_below(&draw->random, in[SAMPLER_OPTIONS].count));
        if (least >= 1)
            break;
        for (int32_t trial = 0; trial < (int32_t)in[TRIALS].number; trial++) {
            if (!spend(draw, 1 + count))
                return false;
            if (propose_window(draw, in, window) && best_overlap(boxes, count, *window) >= least)
                return true;
        }
    }
    *window = (struct rect){0};
    return true;
}

// The frames of a clip have different boxes, so they take the window that its first frame found.
struct decision {
    struct decision *next;
    struct random before, after;
    struct rect window;
};

static bool random_iou_crop(struct draw *draw, const struct argument *in) {
    random_bits(&draw->random); // makes the stream's state name this very search
    struct decision *decision = draw->leader == draw ? NULL : draw->leader->decisions;
    while (decision && decision->before.state != draw->random.state)
        decision = decision->next;
    if (!decision) {
        if (!(decision = draw_alloc(draw, sizeof *decision)))
            return false;
        *decision = (struct decision){.next = draw->leader->decisions, .before = draw->random};
        if (!search_window(draw, in, &decision->window))
            return false;
        decision->after = draw->random;
        draw->leader->decisions = decision;
    }
    draw->random = decision->after;
    struct rect window = decision->window;
    return !window.width ||
           (APPLY(draw, drop_boxes_outside, WINDOW(window)) && APPLY(draw, crop, WINDOW(window)));
}

static bool check_iou_crop(const struct step *step, const struct argument *in, struct augd_error *error) {
    (void)step;
    return (in[MIN_SCALE].number <= in[MAX_SCALE].number &&
            in[MIN_ASPECT_RATIO].number <= in[MAX_ASPECT_RATIO].number) ||
           fail(error, AUGD_BAD_RECIPE, "min_scale and min_aspect_ratio cannot be more than their max");
}

static const struct op op_random_iou_crop = {
    "random_iou_crop",
    "SSD's crop to a window that overlaps a box enough. An image without boxes is left whole.",
    .draw = random_iou_crop,
    .traits = MOVES,
    .check = check_iou_crop,
    .parameters = {{"min_scale", &unit_domain, "0.3", "The least share of each side."},
                   {"max_scale", &unit_domain, "1", "The greatest."},
                   {"min_aspect_ratio", &factor_domain, "0.5", "The least width over height."},
                   {"max_aspect_ratio", &factor_domain, "2", "The greatest."},
                   {"sampler_options", DOMAIN(.high = 1, .lengths = ANY_LENGTH, .form = "a list of numbers"),
                    "[0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]", "Least overlaps to pick from; 1 means no crop."},
                   {"trials", DOMAIN(.kind = KIND_WHOLE, .low = 1, .high = 200), "40",
                    "Windows to try for each pick."}},
};

const struct family box_family = {"Boxes",
                                  (const struct op *const[]){&op_random_iou_crop, &op_sanitize_bounding_boxes,
                                                             &op_drop_boxes_outside, NULL}};
