// What an output returns beside its pixels.
#include "server/plan/targets.h"

#include "proto/error.h"
#include "server/plan/instances.h"

static const struct augd_sample *sample_of(const struct group *group) {
    return group->annotate->annotate.given->sample;
}

static bool out_of_memory(struct augd_error *error) {
    return fail(error, AUGD_NO_MEMORY, "out of memory");
}

static bool gather_boxes(const struct follower *follower, const struct group *groups, const float **boxes,
                         int32_t *count) {
    size_t room = 0;
    for (const struct group *group = groups; group; group = group->next)
        room += group->box_count;
    float *next = arena_alloc(follower->arena, room * 4 * sizeof *next);
    if (!(*boxes = next))
        return out_of_memory(follower->error);
    *count = 0;
    for (const struct group *group = groups; group; group = group->next)
        for (const struct box *box = group->boxes; box < group->boxes + group->box_count; box++)
            if (!box->dropped) {
                *next++ = (float)box->low.x;
                *next++ = (float)box->low.y;
                *next++ = (float)box->high.x;
                *next++ = (float)box->high.y;
                ++*count;
            }
    return true;
}

bool graph_boxes(struct graph *graph, node_ref node, const float **boxes, int32_t *count, int64_t *points) {
    struct follower follower = {.arena = graph->arena, .error = &graph->error};
    struct group *groups;
    if (!node || !trail_check(node, &graph->error) || !instances_follow(&follower, node, &groups))
        return false;
    *points = follower.work / POINT_WORK;
    return gather_boxes(&follower, groups, boxes, count);
}

static bool gather_keypoints(const struct follower *follower, const struct group *groups,
                             struct augd_output *output) {
    size_t room = 0;
    output->keypoint_sets = output->keypoints_per_set = 0;
    for (const struct group *group = groups; group; group = group->next) {
        int32_t per_set = sample_of(group)->keypoints_per_set;
        if (room && group->keypoint_count && per_set != output->keypoints_per_set)
            return fail(follower->error, AUGD_BAD_SAMPLE, "sets of %d and of %d keypoints cannot be mixed",
                        output->keypoints_per_set, per_set);
        if (!room && sample_of(group)->keypoints)
            output->keypoints_per_set = per_set;
        room += group->keypoint_count;
    }
    float *next = arena_alloc(follower->arena, room * 3 * sizeof *next);
    if (!(output->keypoints = next))
        return out_of_memory(follower->error);

    int32_t per_set = output->keypoints_per_set;
    for (const struct group *group = groups; group; group = group->next) {
        int32_t sets = sample_of(group)->keypoints ? sample_of(group)->keypoint_sets : 0;
        for (int32_t set = 0; set < sets && sample_of(group)->keypoints_per_set == per_set; set++) {
            if (!group_keeps(group, set, sets))
                continue;
            for (int32_t i = set * per_set; i < (set + 1) * per_set; i++) {
                *next++ = (float)group->keypoints[i].at.x;
                *next++ = (float)group->keypoints[i].at.y;
                *next++ = group->keypoints[i].visibility;
            }
            output->keypoint_sets++;
        }
    }
    return true;
}

// Instances are boxes where there are any, else masks, else sets of keypoints.
static int32_t instance_count(const struct group *group) {
    const struct augd_sample *sample = sample_of(group);
    if (sample->boxes)
        return group->box_count;
    if (sample->mask_kind == AUGD_INSTANCE_MASKS)
        return group->annotate->annotate.given->mask_shape.channels;
    return sample->keypoints ? sample->keypoint_sets : 0;
}

static bool gather_kept(const struct follower *follower, const struct group *groups,
                        struct augd_output *output) {
    size_t room = 0;
    for (const struct group *group = groups; group; group = group->next)
        room += instance_count(group);
    int32_t *kept = arena_alloc(follower->arena, 2 * room * sizeof *kept), count = 0;
    if (!kept)
        return out_of_memory(follower->error);
    for (const struct group *group = groups; group; group = group->next)
        for (int32_t i = 0, instances = instance_count(group); i < instances; i++)
            if (group_keeps(group, i, instances)) {
                kept[room + count] = group->annotate->in->input.sample;
                kept[count++] = i;
            }
    output->kept = kept;
    output->kept_from = groups && groups->next ? kept + room : NULL;
    output->kept_count = count;
    return true;
}

static bool gather_instances(struct follower *follower, node_ref root, struct augd_output *output) {
    struct group *groups;
    if (!instances_follow(follower, root, &groups))
        return false;
    bool boxes = false, keypoints = false;
    for (const struct group *group = groups; group; group = group->next) {
        boxes |= sample_of(group)->boxes != NULL;
        keypoints |= sample_of(group)->keypoints != NULL;
    }
    return (!boxes || gather_boxes(follower, groups, &output->boxes, &output->box_count)) &&
           (!keypoints || gather_keypoints(follower, groups, output)) &&
           gather_kept(follower, groups, output);
}

// The way back from an output to its own sample, through whatever was mixed with it.
struct path {
    int32_t sample;
    const struct finished *finished;
    struct matrix matrix;
    double *angles;
    int32_t angle_count;
};

static bool walk_back(struct path *path, node_ref node) {
    if (!node->in)
        return node->kind == NODE_INPUT && node->input.sample == path->sample;
    if (walk_back(path, node->in)) {
        path->matrix = matrix_product(path->matrix, node_matrix(node, path->finished));
        if (node->kind == NODE_ORIENT)
            path->angles[path->angle_count++] = finished_angle(path->finished, node);
        return true;
    }
    if (!node->joins || !walk_back(path, node->other))
        return false;
    if (node->kind == NODE_PASTE)
        path->matrix = matrix_product(path->matrix, matrix_axes(1, -node->pasted.x, 1, -node->pasted.y));
    return true;
}

bool targets_finish(node_ref root, int32_t sample, bool matrix, const struct finished *finished,
                    struct arena *arena, struct augd_output *output, struct augd_error *error) {
    bool instances = root->carries & CARRIES_INSTANCES, angles = root->carries & CARRIES_ANGLES;
    if (!instances && !angles && !matrix)
        return true;
    struct follower follower = {.arena = arena, .error = error, .finished = finished};
    if (!trail_check(root, error) || (instances && !gather_instances(&follower, root, output)))
        return false;
    if (!angles && !matrix)
        return true;

    struct path path = {.sample = sample, .finished = finished, .matrix = matrix_axes(1, 0, 1, 0)};
    if (!(path.angles = arena_alloc(arena, finished->compiled->plan.angle_count * sizeof *path.angles)))
        return out_of_memory(error);
    walk_back(&path, root);
    output->angles = path.angle_count ? path.angles : NULL;
    output->angle_count = path.angle_count;
    return !matrix || (output->matrix = arena_copy(arena, path.matrix.at, sizeof path.matrix.at)) ||
           out_of_memory(error);
}
