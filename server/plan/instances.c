#include "server/plan/instances.h"

#include <math.h>

#include "proto/error.h"
#include "server/plan/field.h"
#include "shaders/maths.h"

enum {
    LONGEST_TRAIL = 1 << 16,
    FIELD_STEPS = 3,     // each shrinks the error by the field's slope, which is about 0.2
    MOST_WORK = 1 << 27, // half a second
};
#define NEAREST_DEPTH 1e-9 // where a box that crosses the horizon is cut

bool trail_check(node_ref node, struct augd_error *error) {
    return node->trail <= LONGEST_TRAIL ||
           fail(error, AUGD_OVER_LIMIT, "mixing joins over the limit of %d steps' targets", LONGEST_TRAIL);
}

float finished_angle(const struct finished *finished, node_ref orient) {
    for (int32_t i = 0; finished && i < finished->compiled->plan.angle_count; i++)
        if (finished->compiled->angle_nodes[i] == orient)
            return finished->angles[i];
    return 0;
}

struct matrix node_matrix(node_ref node, const struct finished *finished) {
    double width = node->shape.width, height = node->shape.height;
    switch (node->kind) {
    case NODE_WINDOW: return matrix_axes(1, node->window.area.x, 1, node->window.area.y);
    case NODE_FLIP:
        return node->horizontal ? matrix_axes(-1, width - 1, 1, 0) : matrix_axes(1, 0, -1, height - 1);
    case NODE_RESIZE: {
        double across = node->in->shape.width / width, down = node->in->shape.height / height;
        return matrix_axes(across, (across - 1) / 2, down, (down - 1) / 2);
    }
    case NODE_ZOOM:
    case NODE_WARP: return matrix_from(node->warp->matrix);
    case NODE_TURN: {
        float turns = finished_angle(finished, node->other) / 360;
        double sine = sine_of_turns(turns), cosine = turns == 0 ? 1 : cosine_of_turns(turns);
        double x = (width - 1) / 2, y = (height - 1) / 2;
        return (struct matrix){
            {cosine, sine, x - cosine * x - sine * y, -sine, cosine, y + sine * x - cosine * y, 0, 0, 1}};
    }
    default: return matrix_axes(1, 0, 1, 0);
    }
}

static double area_of(const struct box *box) {
    return greatest(box->high.x - box->low.x, 0) * greatest(box->high.y - box->low.y, 0);
}

static void drop(const struct group *group, struct box *box) {
    *box = (struct box){.dropped = box->dropped || !group->pinned};
}

static struct box clipped(struct box box, struct rect area) {
    box.low = (struct point){greatest(box.low.x, area.x), greatest(box.low.y, area.y)};
    box.high =
        (struct point){least(box.high.x, area.x + area.width), least(box.high.y, area.y + area.height)};
    return box;
}

static void clip_box(const struct group *group, struct box *box, struct rect area) {
    double whole = area_of(box);
    *box = clipped(*box, area);
    if (area_of(box) > 0)
        box->visible *= area_of(box) / whole;
    else
        drop(group, box);
}

static bool holds(struct rect area, struct point index) {
    double x = index.x + 0.5 - area.x, y = index.y + 0.5 - area.y;
    return x >= 0 && x < area.width && y >= 0 && y < area.height;
}

// From a source pixel to where it is shown.
struct motion {
    struct matrix forward;
    node_ref displacement;
};

static bool move_point(const struct motion *motion, struct point from, struct point *to) {
    bool shown = matrix_apply(motion->forward.at, from, to);
    for (int i = 0; shown && motion->displacement && i < FIELD_STEPS; i++) {
        struct point shift = field_at(motion->displacement, *to);
        shown = matrix_apply(motion->forward.at, (struct point){from.x - shift.x, from.y - shift.y}, to);
    }
    return shown;
}

static void take_in(struct box *hull, const struct motion *motion, struct point index) {
    if (!move_point(motion, index, &index))
        return;
    hull->low = (struct point){least(hull->low.x, index.x + 0.5), least(hull->low.y, index.y + 0.5)};
    hull->high = (struct point){greatest(hull->high.x, index.x + 0.5), greatest(hull->high.y, index.y + 0.5)};
}

static void move_box(const struct motion *motion, struct box *box) {
    struct point low = {box->low.x - 0.5, box->low.y - 0.5}, high = {box->high.x - 0.5, box->high.y - 0.5};
    const struct point corners[5] = {low, {high.x, low.y}, high, {low.x, high.y}, low};
    const double *depth = motion->forward.at + 6;
    box->low = (struct point){INFINITY, INFINITY};
    box->high = (struct point){-INFINITY, -INFINITY};
    for (int i = 0; i < 4; i++) {
        struct point from = corners[i], to = corners[i + 1];
        take_in(box, motion, from);
        double here = depth[0] * from.x + depth[1] * from.y + depth[2] - NEAREST_DEPTH;
        double there = depth[0] * to.x + depth[1] * to.y + depth[2] - NEAREST_DEPTH;
        if (here * there < 0) {
            double along = here / (here - there);
            take_in(box, motion,
                    (struct point){from.x + (to.x - from.x) * along, from.y + (to.y - from.y) * along});
        }
    }
}

// With `cuts`, keypoints that land off the canvas become invisible.
static void move_group(struct group *group, const struct motion *motion, struct shape canvas, bool cuts) {
    for (struct box *box = group->boxes; box < group->boxes + group->box_count; box++)
        if (box->visible > 0) {
            move_box(motion, box);
            clip_box(group, box, rect_of(canvas));
        }
    for (struct keypoint *point = group->keypoints; point < group->keypoints + group->keypoint_count; point++)
        if (!move_point(motion, point->at, &point->at) || (cuts && !holds(rect_of(canvas), point->at)))
            point->visibility = 0;
}

// A box shrinks only where the cover takes a whole side of it.
static void cover_box(const struct group *group, struct box *box, struct rect cover) {
    struct box hidden = clipped(*box, cover);
    if (area_of(&hidden) == 0)
        return;
    box->visible *= 1 - area_of(&hidden) / area_of(box);
    bool left = hidden.low.x == box->low.x, right = hidden.high.x == box->high.x;
    bool top = hidden.low.y == box->low.y, bottom = hidden.high.y == box->high.y;
    if (left && right) {
        box->low.y = top ? hidden.high.y : box->low.y;
        box->high.y = bottom ? hidden.low.y : box->high.y;
    } else if (top && bottom) {
        box->low.x = left ? hidden.high.x : box->low.x;
        box->high.x = right ? hidden.low.x : box->high.x;
    }
    if (!(box->visible > 0))
        drop(group, box);
}

static void cover_group(struct group *group, struct rect cover) {
    for (int32_t i = 0; i < group->box_count; i++)
        cover_box(group, &group->boxes[i], cover);
    for (int32_t i = 0; i < group->keypoint_count; i++)
        if (holds(cover, group->keypoints[i].at))
            group->keypoints[i].visibility = 0;
}

static bool passes_filter(const struct box *box, const struct box_filter *filter) {
    double width = box->high.x - box->low.x, height = box->high.y - box->low.y;
    double shorter = least(width, height), longer = greatest(width, height);
    struct rect within = filter->centre_in;
    double x = box->low.x + width / 2 - within.x, y = box->low.y + height / 2 - within.y;
    // As floats, which is how the box is returned.
    return (float)shorter >= filter->min_size && (float)(width * height) >= filter->min_area &&
           (float)box->visible >= filter->min_visibility &&
           (filter->max_aspect_ratio == 0 || longer <= shorter * filter->max_aspect_ratio) &&
           (rect_empty(within) || (x > 0 && x < within.width && y > 0 && y < within.height));
}

static bool swap_keypoints(struct group *group, node_ref node, struct augd_error *error) {
    int32_t per_set = group->annotate->annotate.given->sample->keypoints_per_set;
    const int32_t *pairs = node->swap.pairs;
    for (int32_t i = 0; group->keypoint_count && i < 2 * node->swap.count; i++)
        if (pairs[i] < 0 || pairs[i] >= per_set)
            return fail(error, AUGD_BAD_SAMPLE, "the flip swaps keypoint %d, but each set has only %d",
                        pairs[i], per_set);
    for (struct keypoint *set = group->keypoints; set < group->keypoints + group->keypoint_count;
         set += per_set)
        for (const int32_t *pair = pairs; pair < pairs + 2 * node->swap.count; pair += 2) {
            struct keypoint first = set[pair[0]];
            set[pair[0]] = set[pair[1]];
            set[pair[1]] = first;
        }
    return true;
}

static bool charge_motion(struct follower *follower, const struct group *group, node_ref field) {
    double points = 4.0 * group->box_count + group->keypoint_count;
    double work = points ? points * (POINT_WORK + (field ? FIELD_STEPS * field_work(field) : 0)) : 0;
    if (!(work <= (double)(MOST_WORK - follower->work)))
        return fail(follower->error, AUGD_OVER_LIMIT, "moving %.0f box corners and keypoints through %s",
                    points,
                    field ? "so smooth an elastic field is over the limit: use a smaller sigma"
                          : "so many steps is over the limit: use fewer");
    follower->work += (int64_t)work;
    return true;
}

static bool follow_motion(struct follower *follower, struct group *group, node_ref node) {
    struct motion motion = {.displacement = node->kind == NODE_WARP ? node->other : NO_NODE};
    // Without an inverse this gives zeros, which put every point beyond the horizon.
    matrix_invert(node_matrix(node, follower->finished), 1e-30, &motion.forward);
    if (!charge_motion(follower, group, motion.displacement))
        return false;
    const struct annotations *given = group->annotate->annotate.given;
    group->pinned |= node->kind == NODE_TURN && given->sample->mask_kind == AUGD_INSTANCE_MASKS &&
                     given->mask_shape.channels == group->box_count;
    move_group(group, &motion, node->shape, node->kind != NODE_FLIP && node->kind != NODE_RESIZE);
    return true;
}

static bool follow_node(struct follower *follower, struct group *group, node_ref node) {
    switch (node->kind) {
    case NODE_WINDOW:
    case NODE_FLIP:
    case NODE_RESIZE:
    case NODE_ZOOM:
    case NODE_WARP:
    case NODE_TURN: return follow_motion(follower, group, node);
    case NODE_PASTE:
        if (node->joins)
            cover_group(group, node->pasted);
        return true;
    case NODE_SANITIZE:
        for (int32_t i = 0; i < group->box_count; i++)
            if (!passes_filter(&group->boxes[i], node->filter))
                drop(group, &group->boxes[i]);
        return true;
    case NODE_SWAP: return swap_keypoints(group, node, follower->error);
    default: return true;
    }
}

static bool start_group(struct follower *follower, node_ref annotate, struct group **started) {
    if (++follower->group_count > LIMIT_JOINED_SAMPLES)
        return fail(follower->error, AUGD_OVER_LIMIT,
                    "mixing joins the targets of over the limit of %d samples", LIMIT_JOINED_SAMPLES);
    const struct augd_sample *sample = annotate->annotate.given->sample;
    struct group group = {.annotate = annotate,
                          .box_count = sample->boxes ? sample->box_count : 0,
                          .keypoint_count =
                              sample->keypoints ? sample->keypoint_sets * sample->keypoints_per_set : 0};
    group.boxes = arena_alloc(follower->arena, group.box_count * sizeof *group.boxes);
    group.keypoints = arena_alloc(follower->arena, group.keypoint_count * sizeof *group.keypoints);
    if (!group.boxes || !group.keypoints || !(*started = arena_copy(follower->arena, &group, sizeof group)))
        return fail(follower->error, AUGD_NO_MEMORY, "out of memory");
    for (int32_t i = 0; i < group.box_count; i++) {
        const float *box = sample->boxes + 4 * i;
        group.boxes[i] = (struct box){{box[0], box[1]}, {box[2], box[3]}, 1, false};
        clip_box(&group, &group.boxes[i], rect_of(annotate->shape));
    }
    for (int32_t i = 0; i < group.keypoint_count; i++) {
        const float *point = sample->keypoints + 3 * i;
        group.keypoints[i] = (struct keypoint){{point[0], point[1]}, point[2]};
    }
    return true;
}

bool instances_follow(struct follower *follower, node_ref node, struct group **groups) {
    *groups = NULL;
    if (!(node->carries & (CARRIES_INSTANCES | CARRIES_MASK)))
        return true;
    if (node->kind == NODE_ANNOTATE)
        return start_group(follower, node, groups);
    if (!instances_follow(follower, node->in, groups))
        return false;
    for (; *groups; groups = &(*groups)->next)
        if (!follow_node(follower, *groups, node))
            return false;
    if (node->joins && !instances_follow(follower, node->other, groups))
        return false;
    for (struct group *top = *groups; top && node->kind == NODE_PASTE; top = top->next)
        move_group(top, &(struct motion){matrix_axes(1, node->pasted.x, 1, node->pasted.y), NO_NODE},
                   node->shape, true);
    return true;
}
