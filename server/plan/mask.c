// Builds a mask's nodes by repeating its image's geometry with nearest sampling.
#include "server/plan/mask.h"

#include <assert.h>

#include "proto/error.h"
#include "proto/names.h"
#include "server/plan/instances.h"

struct tracer {
    struct graph *graph;
    const struct annotations *first; // all joined masks must be like this one
    const struct group *group;       // the next to be reached
    bool failed;
};

bool label_check(int32_t label, enum augd_type type, struct augd_error *error) {
    int32_t high = type == AUGD_UINT8 ? UINT8_MAX : type == AUGD_UINT16 ? UINT16_MAX : LIMIT_LABEL;
    int32_t low = type == AUGD_INT32 ? -LIMIT_LABEL : 0;
    return (label >= low && label <= high) ||
           fail(error, AUGD_BAD_SAMPLE, "the mask fill %d is outside %d..%d, which a %s mask can hold", label,
                low, high, TYPE_NAMES.text[type]);
}

static node_ref checked(struct tracer *tracer, node_ref node) {
    tracer->failed |= !node;
    return node;
}

static node_ref refuse(struct tracer *tracer, const char *cause) {
    fail(&tracer->graph->error, AUGD_BAD_SAMPLE, "%s", cause);
    return checked(tracer, NO_NODE);
}

static bool is_semantic(const struct tracer *tracer) {
    return tracer->first->sample->mask_kind == AUGD_SEMANTIC_MASK;
}

static struct colour fill_for(struct tracer *tracer, const struct colour *step_fill) {
    const struct annotations *given = tracer->first;
    int32_t label = given->has_mask_fill ? given->mask_fill : step_fill ? step_fill->label : 0;
    tracer->failed |= !label_check(label, given->mask_type, &tracer->graph->error);
    struct colour fill = {.label = label};
    for (int32_t c = 0; c < LIMIT_CHANNELS; c++)
        fill.channel[c] = (float)label;
    return fill;
}

// Instances that will be dropped are left out from the start.
static node_ref trace_input(struct tracer *tracer, node_ref annotate) {
    const struct annotations *given = annotate->annotate.given;
    const struct group *group = tracer->group;
    assert(group);
    tracer->group = group->next;
    int32_t count = given->mask_shape.channels, kept = 0;
    if (given->sample->mask_kind != tracer->first->sample->mask_kind ||
        (count && given->mask_type != tracer->first->mask_type))
        return refuse(tracer, "samples that are mixed must all have masks of one kind and type");
    if (is_semantic(tracer))
        return annotate->annotate.mask;
    int32_t *order = arena_alloc(tracer->graph->arena, count * sizeof *order);
    if (!order) {
        fail(&tracer->graph->error, AUGD_NO_MEMORY, "out of memory");
        return checked(tracer, NO_NODE);
    }
    for (int32_t i = 0; i < count; i++)
        if (group_keeps(group, i, count))
            order[kept++] = i;
    return kept ? checked(tracer, graph_select(tracer->graph, annotate->annotate.mask, order, kept))
                : NO_NODE;
}

static node_ref trace_geometry(struct tracer *tracer, node_ref node, node_ref mask) {
    struct graph *graph = tracer->graph;
    switch (node->kind) {
    case NODE_WINDOW: {
        struct colour fill = fill_for(tracer, node->window.fill);
        return graph_window(graph, mask, node->window.area, node->window.border, &fill);
    }
    case NODE_FLIP: return graph_flip(graph, mask, node->horizontal);
    case NODE_RESIZE:
        return graph_resize(graph, mask, node->shape.width, node->shape.height, FILTER_NEAREST, false);
    case NODE_ZOOM:
    case NODE_WARP:
    case NODE_TURN: {
        struct warp warp = *node->warp;
        warp.filter = FILTER_NEAREST;
        warp.fill = fill_for(tracer, &node->warp->fill);
        return node->kind != NODE_TURN ? graph_warp(graph, mask, &warp)
                                       : graph_turn(graph, mask, node->other, &warp);
    }
    default: return mask;
    }
}

static node_ref blank(struct tracer *tracer, node_ref size, node_ref channels, const struct colour *fill) {
    struct shape shape = {size->shape.width, size->shape.height, channels->shape.channels};
    return graph_fill(tracer->graph, shape, fill);
}

static node_ref join_semantic(struct tracer *tracer, node_ref node, node_ref own, node_ref other) {
    if (node->kind == NODE_BLEND)
        return refuse(tracer, "mixup cannot blend semantic masks: use cutmix, or leave the masks out");
    if (!own || !other) {
        struct colour fill = fill_for(tracer, own ? node->other->fill : node->in->fill);
        own = own ? own : blank(tracer, node->in, other, &fill);
        other = other ? other : blank(tracer, node->other, own, &fill);
    }
    return checked(tracer, graph_paste(tracer->graph, own, other, node->pasted.x, node->pasted.y, false));
}

static node_ref join_instances(struct tracer *tracer, node_ref node, node_ref own, node_ref other) {
    struct graph *graph = tracer->graph;
    if (node->kind == NODE_PASTE) {
        int32_t x = node->pasted.x, y = node->pasted.y;
        if (own)
            own =
                checked(tracer, graph_paste(graph, own, blank(tracer, node->other, own, NULL), x, y, false));
        if (other)
            other =
                checked(tracer, graph_paste(graph, blank(tracer, node->in, other, NULL), other, x, y, false));
    }
    return own && other ? checked(tracer, graph_stack(graph, own, other)) : own ? own : other;
}

// NO_NODE for a plain colour, for no instances, and after a failure.
static node_ref trace(struct tracer *tracer, node_ref node) {
    if (node->kind == NODE_FILL)
        return NO_NODE;
    if (!(node->carries & CARRIES_MASK))
        return refuse(tracer, "a sample with a mask cannot be mixed with one that has none");
    if (node->kind == NODE_ANNOTATE)
        return trace_input(tracer, node);
    node_ref own = trace(tracer, node->in);
    node_ref other = node->joins && !tracer->failed ? trace(tracer, node->other) : NO_NODE;
    if (tracer->failed)
        return NO_NODE;
    if (node->joins)
        return is_semantic(tracer) ? join_semantic(tracer, node, own, other)
                                   : join_instances(tracer, node, own, other);
    return own ? checked(tracer, trace_geometry(tracer, node, own)) : NO_NODE;
}

// An empty stack's type says nothing, so one with masks speaks for the rest.
static const struct annotations *first_masked(const struct group *group) {
    const struct annotations *first = NULL;
    for (; group; group = group->next) {
        const struct annotations *given = group->annotate->annotate.given;
        if (group->annotate->annotate.mask)
            return given;
        if (!first && given->sample->mask_kind != AUGD_NO_MASK)
            first = given;
    }
    return first;
}

bool graph_mask(struct graph *graph, node_ref root, struct mask *mask) {
    *mask = (struct mask){.kind = AUGD_NO_MASK};
    if (!(root->carries & CARRIES_MASK))
        return true;
    struct follower follower = {.arena = graph->arena, .error = &graph->error};
    struct group *groups;
    if (!trail_check(root, &graph->error) || !instances_follow(&follower, root, &groups))
        return false;
    struct tracer tracer = {.graph = graph, .first = first_masked(groups), .group = groups};
    assert(tracer.first);
    node_ref node = trace(&tracer, root);
    *mask = (struct mask){.kind = tracer.first->sample->mask_kind,
                          .type = tracer.first->mask_type,
                          .shape = {root->shape.width, root->shape.height, node ? node->shape.channels : 0},
                          .node = node};
    return !tracer.failed;
}
