// Checks a sample's targets and ties them to its image.
#include <math.h>

#include "proto/error.h"
#include "server/plan/mask.h"
#include "server/plan/node.h"

// From this size on, boxes that all lie within the first pixel are a mistake.
enum { SMALLEST_TELLING_SIDE = 32 };

static bool check_boxes(const struct augd_sample *sample, struct shape image, struct augd_error *error) {
    bool within_one = true, fractions = false;
    for (int32_t i = 0; i < sample->box_count; i++) {
        const float *box = sample->boxes + 4 * i;
        for (int side = 0; side < 4; side++) {
            if (!isfinite(box[side]))
                return fail(error, AUGD_BAD_SAMPLE, "box %d is not finite", i);
            within_one &= box[side] >= 0 && box[side] <= 1;
            fractions |= box[side] > 0 && box[side] < 1;
        }
        if (box[2] < box[0] || box[3] < box[1])
            return fail(error, AUGD_BAD_SAMPLE,
                        "box %d (%g, %g, %g, %g) ends before it starts: boxes are x1, y1, x2, y2, not x, y, "
                        "width, height",
                        i, box[0], box[1], box[2], box[3]);
    }
    if (within_one && fractions && image.width >= SMALLEST_TELLING_SIDE &&
        image.height >= SMALLEST_TELLING_SIDE)
        return fail(error, AUGD_BAD_SAMPLE,
                    "the boxes all lie in 0..1: give them in pixels, times the width and height");
    return true;
}

// Data sets often leave the position of an unlabelled keypoint as NaN.
static bool check_keypoints(const struct augd_sample *sample, struct augd_error *error) {
    for (int32_t i = 0; i < sample->keypoint_sets * sample->keypoints_per_set; i++) {
        const float *point = sample->keypoints + 3 * i;
        if (!isfinite(point[2]) || (point[2] != 0 && !(isfinite(point[0]) && isfinite(point[1]))))
            return fail(error, AUGD_BAD_SAMPLE, "keypoint %d of set %d is not finite",
                        i % sample->keypoints_per_set, i / sample->keypoints_per_set);
    }
    return true;
}

static bool check_mask(const struct annotations *given, struct shape image, struct augd_error *error) {
    struct shape mask = given->mask_shape;
    if (given->mask_type != AUGD_UINT8 && given->mask_type != AUGD_UINT16 && given->mask_type != AUGD_INT32)
        return fail(error, AUGD_BAD_SAMPLE, "masks hold labels, as uint8, uint16 or int32");
    if (given->sample->mask_kind == AUGD_SEMANTIC_MASK && mask.channels != 1)
        return fail(error, AUGD_BAD_SAMPLE,
                    "the mask has %d channels: turn its colours into one channel of labels", mask.channels);
    if (mask.channels > LIMIT_INSTANCE_MASKS)
        return fail(error, AUGD_OVER_LIMIT, "%d instance masks are over the limit of %d", mask.channels,
                    LIMIT_INSTANCE_MASKS);
    if (mask.channels > 0 && (mask.width != image.width || mask.height != image.height))
        return fail(error, AUGD_BAD_SAMPLE, "the mask is %dx%d but the image is %dx%d (height x width)",
                    mask.height, mask.width, image.height, image.width);
    return !given->has_mask_fill || label_check(given->mask_fill, given->mask_type, error);
}

static node_ref add_mask_input(struct graph *graph, node_ref image, const struct annotations *given) {
    struct node *node = graph_add(graph, NODE_INPUT, given->mask_shape, NO_NODE, NO_NODE);
    if (node) {
        node->labels = true;
        node->input.sample = image->input.sample;
        node->input.type = given->mask_type;
    }
    return node;
}

node_ref graph_annotate(struct graph *graph, node_ref input, const struct annotations *annotations) {
    const struct augd_sample *sample = annotations->sample;
    bool masked = sample->mask_kind != AUGD_NO_MASK;
    bool instances = sample->boxes || sample->keypoints || sample->mask_kind == AUGD_INSTANCE_MASKS;
    if (!input || (!masked && !instances))
        return input;
    if ((sample->boxes && !check_boxes(sample, input->shape, &graph->error)) ||
        (sample->keypoints && !check_keypoints(sample, &graph->error)) ||
        (masked && !check_mask(annotations, input->shape, &graph->error)))
        return NO_NODE;

    struct node *node = graph_add(graph, NODE_ANNOTATE, input->shape, input, NO_NODE);
    if (!node || !(node->annotate.given = graph_copy(graph, annotations, sizeof *annotations)))
        return NO_NODE;
    node->carries = (masked ? CARRIES_MASK : 0) | (instances ? CARRIES_INSTANCES : 0);
    if (masked && annotations->mask_shape.channels > 0 &&
        !(node->annotate.mask = add_mask_input(graph, input, annotations)))
        return NO_NODE;
    return node;
}
