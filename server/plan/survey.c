#include "server/plan/survey.h"

#include <math.h>

#include "server/plan/geometry.h"
#include "server/plan/range.h"
#include "shaders/warp.h"

enum { FIRST_BUCKETS = 32 }; // enough for an ordinary unit

struct walk {
    const struct unit *unit;
    struct arena *arena;
    struct survey *survey;
    struct visit **buckets;
    uint32_t bucket_count, visit_count; // the first is a power of two
};

static struct visit **bucket_of(const struct walk *walk, node_ref node) {
    return &walk->buckets[node->id & (walk->bucket_count - 1)];
}

static void file_visit(const struct walk *walk, struct visit *visit) {
    struct visit **bucket = bucket_of(walk, visit->node);
    visit->same_bucket = *bucket;
    *bucket = visit;
}

static bool make_room(struct walk *walk) {
    if (++walk->visit_count <= 2 * walk->bucket_count)
        return true;
    walk->bucket_count *= 4;
    if (!(walk->buckets = arena_zeroed(walk->arena, walk->bucket_count, sizeof(struct visit *))))
        return false;
    for (struct visit *visit = walk->survey->first; visit; visit = visit->later)
        file_visit(walk, visit);
    return true;
}

static struct visit *visit_node(struct walk *walk, node_ref node) {
    for (struct visit *seen = *bucket_of(walk, node); seen; seen = seen->same_bucket)
        if (seen->node == node)
            return seen;

    struct visit *in = NULL, *other = NULL;
    if ((node->in && !(in = visit_node(walk, node->in))) ||
        (node->other && !(other = visit_node(walk, node->other))))
        return NULL;
    struct visit *visit = arena_alloc(walk->arena, sizeof *visit);
    if (!visit || !make_room(walk))
        return NULL;
    struct survey *survey = walk->survey;
    visit->node = node;
    visit->in = in;
    visit->other = other;
    visit->earlier = survey->last;
    visit->later = NULL;
    visit->need = (struct rect){0};
    visit->pulled = 0;
    visit->piece_count = 0;
    range_find(visit, walk->unit);
    file_visit(walk, visit);

    *(survey->last ? &survey->last->later : &survey->first) = visit;
    return survey->last = visit;
}

struct span {
    int32_t first, count;
};

// The pixels that indices `first` to `last` read on an axis of `size` pixels.
static struct span bordered_span(int32_t first, int32_t last, int32_t size, int border) {
    if (border == BORDER_REFLECT || border == BORDER_SYMMETRIC) {
        // Both ends stay where they are, so that a window's reflections are the image's.
        int32_t low = last >= size ? smaller(first, 2 * size - 2 - last) : first;
        int32_t high = first < 0 ? larger(last, -first) : last;
        first = low;
        last = high;
    } else if (border != BORDER_FILL) {
        first = smaller(first, size - 1);
        last = larger(last, 0);
    }
    first = larger(first, 0);
    return (struct span){first, smaller(last, size - 1) - first + 1};
}

static struct rect rect_of_spans(struct span across, struct span down) {
    return (struct rect){across.first, down.first, across.count, down.count};
}

static struct rect bordered(struct rect area, struct shape shape, int border) {
    return rect_of_spans(bordered_span(area.x, area.x + area.width - 1, shape.width, border),
                         bordered_span(area.y, area.y + area.height - 1, shape.height, border));
}

struct resampling resampling_of(node_ref node, bool across) {
    int32_t from = across ? node->in->shape.width : node->in->shape.height;
    int32_t to = across ? node->shape.width : node->shape.height;
    if (node->kind == NODE_RESIZE)
        return resampling_between(from, to, node->resize.filter, node->resize.antialias);
    double ratio = node->warp->matrix[across ? 0 : 4], first = node->warp->matrix[across ? 2 : 5];
    return (struct resampling){from, to, node->warp->filter, false, ratio, first + (1 - ratio) / 2};
}

static struct span resampled_span(struct resampling axis, int32_t first, int32_t count) {
    int32_t start = resampling_start(axis, first);
    return (struct span){start, resampling_start(axis, first + count - 1) + resampling_taps(axis) - start};
}

static int32_t whole_position(double position) {
    return (int32_t)floor(held(position, -2 * FARTHEST_POSITION, 2 * FARTHEST_POSITION));
}

// Straight lines stay straight on this side of the horizon, so the corners bound the rest.
static struct rect warp_reach(const struct visit *visit, struct rect area) {
    const struct warp *warp = visit->node->warp;
    struct shape source = visit->node->in->shape;
    struct point low = {INFINITY, INFINITY}, high = {-INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        struct point at = {area.x + (corner & 1) * (area.width - 1),
                           area.y + (corner >> 1) * (area.height - 1)};
        if (!matrix_apply(warp->matrix, at, &at))
            return rect_of(source);
        low = (struct point){least(low.x, at.x), least(low.y, at.y)};
        high = (struct point){greatest(high.x, at.x), greatest(high.y, at.y)};
    }
    struct range moved = visit->other ? visit->other->range : (struct range){0, 0};
    // The half pixel is for the engines' float arithmetic.
    double margin = (warp->filter == FILTER_BICUBIC ? 1 : 0) + 0.5;
    double before = moved.low - margin, after = moved.high + margin + 1;
    return rect_of_spans(bordered_span(whole_position(low.x + before), whole_position(high.x + after),
                                       source.width, warp->border),
                         bordered_span(whole_position(low.y + before), whole_position(high.y + after),
                                       source.height, warp->border));
}

struct rect visit_reach(const struct visit *visit, struct rect area) {
    node_ref node = visit->node;
    struct shape source = node->in->shape;
    switch (node->kind) {
    case NODE_WINDOW:
        return bordered(rect_moved(area, node->window.area.x, node->window.area.y), source,
                        node->window.border);
    case NODE_FLIP: return rect_flipped(area, source, node->horizontal);
    case NODE_ZOOM:
    case NODE_RESIZE:
        return rect_of_spans(resampled_span(resampling_of(node, true), area.x, area.width),
                             resampled_span(resampling_of(node, false), area.y, area.height));
    case NODE_WARP: return warp_reach(visit, area);
    case NODE_CONVOLVE: {
        int32_t across = node->convolution->across_taps / 2, down = node->convolution->down_taps / 2;
        struct rect wider = {area.x - across, area.y - down, area.width + 2 * across, area.height + 2 * down};
        return rect_overlap(wider, rect_of(source));
    }
    case NODE_TURN:
    case NODE_CONTRAST:
    case NODE_STRETCH:
    case NODE_EQUALIZE: return rect_of(source);
    default: return area;
    }
}

static void pull(struct visit *visit, struct rect area, int64_t pixels) {
    if (pixels > 0) {
        visit->need = rect_hull(visit->need, area);
        visit->pulled += pixels;
    }
}

static void pull_all(struct visit *visit, struct rect area) {
    pull(visit, area, rect_area(area));
}

static void pull_sources(struct visit *visit) {
    node_ref node = visit->node;
    // An angle is reported whether or not any pixel is shown.
    if (node->kind == NODE_ORIENT)
        pull_all(visit->other, rect_of(node->shape));
    if (rect_empty(visit->need) || !visit->in)
        return;
    if (node->kind == NODE_PASTE) {
        struct rect covered = rect_overlap(visit->need, node->pasted);
        pull(visit->in, visit->need, rect_area(visit->need) - rect_area(covered));
        pull_all(visit->other, rect_moved(covered, -node->pasted.x, -node->pasted.y));
        return;
    }
    pull_all(visit->in, visit_reach(visit, visit->need));
    if (visit->other && node->kind != NODE_ORIENT && node->kind != NODE_TURN)
        pull_all(visit->other, visit->need);
}

// Storing and loading a pixel costs about a quarter of making it.
bool visit_is_shared(const struct visit *visit) {
    return 4 * visit->pulled > 5 * rect_area(visit->need);
}

bool survey_unit(const struct unit *unit, struct arena *arena, struct survey *survey) {
    *survey = (struct survey){.roots = arena_alloc(arena, unit->root_count * sizeof *survey->roots)};
    if (!survey->roots)
        return false;
    struct visit *buckets[FIRST_BUCKETS] = {0};
    struct walk walk = {unit, arena, survey, buckets, .bucket_count = FIRST_BUCKETS};
    for (int32_t i = 0; i < unit->root_count; i++) {
        node_ref node = unit->roots[i].node;
        if (!(survey->roots[i] = visit_node(&walk, node)))
            return false;
        pull_all(survey->roots[i], rect_of(node->shape));
    }
    for (struct visit *visit = survey->last; visit; visit = visit->earlier)
        pull_sources(visit);
    return true;
}
