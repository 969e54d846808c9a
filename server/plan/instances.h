// Follows boxes and keypoints from the inputs to a node, on the host.
#pragma once

#include "server/plan/geometry.h"
#include "server/plan/node.h"
#include "server/plan/targets.h"

// In continuous coordinates: pixel i spans i to i + 1.
struct box {
    struct point low, high;
    double visible; // the share not clipped or covered so far; 0 once it is gone
    bool dropped;
};

struct keypoint {
    struct point at; // a pixel index
    float visibility;
};

// The instances that came with one sample.
struct group {
    struct group *next;
    node_ref annotate;
    struct box *boxes;
    struct keypoint *keypoints;
    int32_t box_count, keypoint_count;
    bool pinned; // its masks were counted before an angle was known, so no more boxes may be dropped
};

// The work of moving a keypoint or a box's corner, where one noise value of an elastic field is 1.
enum { POINT_WORK = 8 };

struct follower {
    struct arena *arena;
    struct augd_error *error;
    const struct finished *finished; // NULL before the run, when a turn counts as none
    int32_t group_count;
    int64_t work;
};

// Whether a walk along every way to `node` is short enough.
bool trail_check(node_ref node, struct augd_error *error);

// The groups come in the order of a walk that takes `in` before `other`.
bool instances_follow(struct follower *follower, node_ref node, struct group **groups);

// Whether item `index` of the group's `count` keypoint sets or masks is left. They go with their boxes
// when there are as many.
static inline bool group_keeps(const struct group *group, int32_t index, int32_t count) {
    return count != group->box_count || !group->boxes[index].dropped;
}

// The angle that a NODE_ORIENT found, in degrees.
float finished_angle(const struct finished *finished, node_ref orient);
// From a node's pixel to that of its `in`; an elastic displacement is left out.
struct matrix node_matrix(node_ref node, const struct finished *finished);
