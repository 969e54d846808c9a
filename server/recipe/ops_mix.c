// Ops that read other samples of the request. batch.c sees to it that their images are ready.
#include <string.h>

#include "server/plan/geometry.h"
#include "server/recipe/draw.h"

static bool add_source(struct draw *draw, int32_t *sources, int32_t source) {
    for (int32_t i = 0; i < draw->image.source_count; i++)
        if (sources[i] == source)
            return true;
    if (source == draw->index)
        return true;
    if (draw->image.source_count + 1 == LIMIT_JOINED_SAMPLES)
        return draw_fail(draw, AUGD_OVER_LIMIT, "it mixes too many samples into one; the limit is %d",
                         LIMIT_JOINED_SAMPLES);
    sources[draw->image.source_count++] = source;
    return true;
}

static const struct canvas *partner_image(struct draw *draw, double partner) {
    int32_t index = (int32_t)partner, count = draw->image.source_count;
    if (index >= draw->batch->count) {
        refuse_sample(draw, "its partner is sample %d, but the request has only %d; replay the whole batch",
                      index, draw->batch->count);
        return NULL;
    }
    const struct canvas *other = &draw->batch->draws[index].offered;
    if (!other->node) {
        const struct augd_error *cause = draw->batch->draws[index].sample->error;
        draw->sample->for_partner |= !draw->sample->error;
        refuse_sample(draw, "it mixes with sample %d, which failed%s%s", index, cause ? ": " : "",
                      cause ? cause->message : "");
        return NULL;
    }
    if (other->shape.channels != draw->image.shape.channels) {
        refuse_sample(draw, "it has %d channels but its partner, sample %d, has %d",
                      draw->image.shape.channels, index, other->shape.channels);
        return NULL;
    }
    int32_t *sources = draw_alloc(draw, (count + other->source_count + 1) * sizeof *sources);
    if (!sources)
        return NULL;
    if (count)
        memcpy(sources, draw->image.sources, count * sizeof *sources);
    draw->image.sources = sources;
    draw->image.in_range &= other->in_range;
    draw->mixed = true;
    for (int32_t i = 0; i < other->source_count; i++)
        if (!add_source(draw, sources, other->sources[i]))
            return NULL;
    return add_source(draw, sources, index) ? other : NULL;
}

// The image of a partner that shares the label.
static node_ref label_partner(struct draw *draw, double partner, double lambda) {
    struct drawn_sample *sample = draw->sample;
    const struct canvas *other = partner_image(draw, partner);
    if (!other)
        return NO_NODE;
    struct shape own = draw->image.shape;
    if (other->shape.width != own.width || other->shape.height != own.height) {
        refuse_sample(draw,
                      "it is %dx%d but its partner, sample %.0f, is %dx%d; resize or crop to one size first",
                      own.width, own.height, partner, other->shape.width, other->shape.height);
        return NO_NODE;
    }
    sample->partner = (int32_t)partner;
    sample->lambda = (float)lambda;
    return other->node;
}

static const struct domain partner_domain = {.kind = KIND_WHOLE, .high = LIMIT_SAMPLES - 1};
#define PARTNER_PARAMETER                                                                                    \
    { "partner", &partner_domain, REQUIRED, "The other sample's index in the request." }

static bool blend(struct draw *draw, const struct argument *in) {
    double lambda = in[1].number;
    node_ref other = label_partner(draw, in[0].number, lambda);
    return other && put(draw, graph_blend(draw->graph, draw->image.node, (float)lambda, other,
                                          (float)(1 - lambda), true));
}

static const struct op op_blend = {
    "blend",
    "Blends with another sample, and takes on its boxes, keypoints and instance masks.",
    .lower = blend,
    .traits = SHARES_LABEL,
    .parameters = {PARTNER_PARAMETER, {"lambda", &unit_domain, REQUIRED, "This sample's weight."}},
};

static bool paste(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    struct rect window = rect_overlap(window_of(in + 1), rect_of(shape));
    node_ref other =
        label_partner(draw, in[0].number, 1 - (double)rect_area(window) / shape.width / shape.height);
    if (!other || rect_empty(window))
        return other;
    other = graph_window(draw->graph, other, window, BORDER_FILL, &(struct colour){0});
    return put(draw, graph_paste(draw->graph, draw->image.node, other, window.x, window.y, true));
}

static const struct op op_paste = {
    "paste",
    "Replaces a window with the same window of another sample, targets included.",
    .lower = paste,
    .traits = SHARES_LABEL,
    .parameters = {PARTNER_PARAMETER, WINDOW_PARAMETERS},
};

// The same frame of another clip.
static int32_t frame_in(const struct draw *draw, int32_t clip) {
    return clip * draw->batch->frames + draw->index % draw->batch->frames;
}

// Reversing the batch makes pairs mutual, so that each image is made once.
static int32_t mirrored_partner(const struct draw *draw) {
    return frame_in(draw, (draw->batch->count - 1 - draw->index) / draw->batch->frames);
}

static double draw_lambda(struct draw *draw, struct argument alpha) {
    double shares[2];
    random_shares(&draw->random, alpha.number, shares, 2);
    return shares[0];
}

static bool mixup(struct draw *draw, const struct argument *in) {
    int32_t partner = mirrored_partner(draw);
    double lambda = draw_lambda(draw, in[0]);
    return partner == draw->index || APPLY(draw, blend, number(partner), number(lambda));
}

#define ALPHA_PARAMETER                                                                                      \
    { "alpha", &concentration_domain, "1", "λ is drawn from Beta(alpha, alpha)." }

static const struct op op_mixup = {
    "mixup",
    "Blends with the sample at the mirrored place in the batch. The partner and λ come back with the result.",
    .draw = mixup, .traits = SHARES_LABEL, .parameters = {ALPHA_PARAMETER}};

static bool cutmix(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    int32_t partner = mirrored_partner(draw);
    double reach = sqrt(1 - draw_lambda(draw, in[0])) / 2;
    int32_t across = (int32_t)(reach * shape.width), down = (int32_t)(reach * shape.height);
    int32_t x = random_below(&draw->random, shape.width), y = random_below(&draw->random, shape.height);
    struct rect window =
        rect_overlap((struct rect){x - across, y - down, 2 * across, 2 * down}, rect_of(shape));
    return partner == draw->index || rect_empty(window) ||
           APPLY(draw, paste, number(partner), WINDOW(window));
}

static const struct op op_cutmix = {
    "cutmix",
    "Pastes a random window of the sample at the mirrored place in the batch. λ is the share that is left.",
    .draw = cutmix, .traits = SHARES_LABEL, .parameters = {ALPHA_PARAMETER}};

static bool tile(struct draw *draw, const struct argument *in) {
    struct argument partners = in[0], center = in[1];
    int32_t size = (int32_t)in[2].number;
    struct colour fill;
    if (!fill_of(draw, in[5], in[6], &fill))
        return false;
    node_ref own = draw->image.node;
    node_ref canvas =
        graph_fill(draw->graph, (struct shape){2 * size, 2 * size, draw->image.shape.channels}, &fill);
    for (int corner = 0; corner < 4; corner++) {
        const struct canvas *other = corner ? partner_image(draw, partners.items[corner - 1]) : NULL;
        if ((corner && !other) || !put(draw, other ? other->node : own))
            return false;
        double width = draw->image.shape.width, height = draw->image.shape.height,
               longest = fmax(width, height);
        if (!put_resized(draw, ceil(width * size / longest), ceil(height * size / longest), in + 3))
            return false;
        int32_t x = (int32_t)center.items[0] - (corner % 2 ? 0 : draw->image.shape.width);
        int32_t y = (int32_t)center.items[1] - (corner / 2 ? 0 : draw->image.shape.height);
        canvas = graph_paste(draw->graph, canvas, draw->image.node, x, y, true);
    }
    return put(draw, canvas);
}

static const struct domain tile_domain = {.kind = KIND_WHOLE, .low = 1, .high = LIMIT_SIDE / 2.0};
#define TILE_PARAMETERS                                                                                      \
    {"size", &tile_domain, "640", "Each image's long side; the result is a square of twice this."},          \
        RESIZING_PARAMETERS, FILL_PARAMETER(YOLO_GREY), MASK_FILL_PARAMETER

static const struct op op_tile = {
    "tile",
    "Lays this sample and three others around a point, targets included.",
    .lower = tile,
    .traits = MIXES | MOVES,
    .parameters = {{"partners",
                    DOMAIN(.kind = KIND_WHOLE, .high = LIMIT_SAMPLES - 1, .lengths = LENGTH(3),
                           .form = "three indices"),
                    REQUIRED, "The samples at the top right, bottom left and bottom right."},
                   {"center",
                    DOMAIN(.kind = KIND_WHOLE, .high = LIMIT_SIDE, .lengths = LENGTH(2), .form = "[x, y]"),
                    REQUIRED, "Where the four meet."},
                   TILE_PARAMETERS},
};

static bool mosaic(struct draw *draw, const struct argument *in) {
    int32_t clips = draw->batch->count / draw->batch->frames, size = (int32_t)in[0].number, margin = size / 2;
    int32_t chosen[4] = {draw->index / draw->batch->frames};
    double partners[3], center[2];
    for (int taken = 1; taken < 4;) {
        chosen[taken] = random_below(&draw->random, clips);
        bool repeated = false;
        for (int i = 0; i < taken; i++)
            repeated |= chosen[i] == chosen[taken];
        if (repeated && taken < clips)
            continue;
        partners[taken - 1] = frame_in(draw, chosen[taken]);
        taken++;
    }
    for (int axis = 0; axis < 2; axis++)
        center[axis] = margin + random_below(&draw->random, size);
    return APPLY(draw, tile, list(partners, 3), list(center, 2), in[0], in[1], in[2], in[3], in[4]);
}

static const struct op op_mosaic = {"mosaic",
                                    "YOLO's mosaic: a `tile` of three other random samples of the batch, "
                                    "around a random point in the middle half.",
                                    .draw = mosaic, .traits = MIXES | MOVES, .parameters = {TILE_PARAMETERS}};

static bool no_mix(struct draw *draw, const struct argument *in) {
    (void)in;
    draw->mixed = true;
    return true;
}

const struct op op_no_mix = {
    "no_mix",
    "Stands in a drawn recipe for a mixing step that did not fire: partners take the image from here.",
    .lower = no_mix, .traits = MIXES};

const struct family mix_family = {"Mixing",
                                  (const struct op *const[]){&op_mixup, ALIAS("mix_up", mixup), &op_cutmix,
                                                             ALIAS("cut_mix", cutmix), &op_mosaic, &op_blend,
                                                             &op_paste, &op_tile, &op_no_mix, NULL}};
