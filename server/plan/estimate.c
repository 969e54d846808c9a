// What a unit will cost, from its survey alone.
#include "server/plan/geometry.h"
#include "server/plan/survey.h"
#include "shaders/pixel.h"

// Work for one value, relative to a scale.
enum {
    MOVE_WORK = 2,
    SLOW_STEP_WORK = 4, // HSV, powers and tables
    NOISE_WORK = 16,
    REDUCE_WORK = 4,
    HISTOGRAM_WORK = 16,
    VOTE_WORK = 64,
    WARP_TAP_WORK = 5,
    NODE_WORK = 1000,  // compiling it, and starting its passes
    NODE_BYTES = 1024, // its pieces, passes and arguments
    TABLE_COPIES = 4,  // for pieces, and for what the words leave behind as they grow
};

static uint64_t values_of(const struct visit *visit) {
    return (uint64_t)rect_area(visit->need) * visit->node->shape.channels;
}

static uint64_t separable_work(const struct visit *visit, int32_t across_taps, int32_t down_taps) {
    uint64_t columns =
        (uint64_t)visit_reach(visit, visit->need).width * visit->need.height * visit->node->shape.channels;
    return columns * down_taps + values_of(visit) * across_taps;
}

static uint64_t work_of(const struct visit *visit) {
    node_ref node = visit->node;
    uint64_t values = values_of(visit);
    switch (node->kind) {
    case NODE_ZOOM:
    case NODE_RESIZE:
        return separable_work(visit, resampling_taps(resampling_of(node, true)),
                              resampling_taps(resampling_of(node, false)));
    case NODE_WARP:
    case NODE_TURN: {
        int filter = node->warp->filter;
        return values * WARP_TAP_WORK * (filter == FILTER_BICUBIC ? 16 : filter == FILTER_BILINEAR ? 4 : 2);
    }
    case NODE_CONVOLVE:
        return separable_work(visit, node->convolution->across_taps, node->convolution->down_taps);
    case NODE_SCALE: return values;
    case NODE_NOISE: return values * NOISE_WORK;
    case NODE_STEP:
        return values * (node->step.kind == STEP_HSV || node->step.kind == STEP_POWER ? SLOW_STEP_WORK : 1);
    case NODE_INPUT:
    case NODE_BLEND: return values * MOVE_WORK;
    case NODE_CONTRAST:
    case NODE_STRETCH: return values_of(visit->in) * REDUCE_WORK + values;
    case NODE_EQUALIZE: return values_of(visit->in) * HISTOGRAM_WORK + values * SLOW_STEP_WORK;
    case NODE_ORIENT: return values_of(visit->other) * VOTE_WORK;
    default: return 0; // moves fold into other nodes' reads
    }
}

// A crop of an input is read where it lies.
static uint64_t scratch_bytes(const struct visit *visit) {
    const struct visit *source = visit;
    while (source->node->kind == NODE_ANNOTATE || source->node->kind == NODE_SANITIZE ||
           (source->node->kind == NODE_WINDOW && !source->node->window.fill))
        source = source->in;
    return source->node->kind == NODE_INPUT ? 0 : values_of(visit) * sizeof(float);
}

// Whether a flip might meet a pass that cannot run mirrored.
static bool stops_flips(const struct visit *visit) {
    for (; visit; visit = visit->in) {
        enum node_kind kind = visit->node->kind;
        if (visit->other || kind == NODE_CONVOLVE)
            return true;
        if (kind == NODE_FLIP || kind == NODE_RESIZE || kind == NODE_ZOOM || kind == NODE_WARP)
            break;
    }
    return false;
}

// Counts each reason to store an image as floats. The one left out, a long run of pads or pastes, is covered
// by the engines' reuse of scratch.
static uint64_t bytes_of(const struct visit *visit) {
    node_ref node = visit->node;
    struct rect need = visit->need;
    uint64_t bytes = visit_is_shared(visit) ? scratch_bytes(visit) : 0;
    int64_t words = need.width + need.height;
    switch (node->kind) {
    case NODE_ZOOM:
    case NODE_RESIZE:
        words = weight_table_words(resampling_taps(resampling_of(node, true)), need.width, false) +
                weight_table_words(resampling_taps(resampling_of(node, false)), need.height, false);
        bytes += scratch_bytes(visit->in);
        break;
    case NODE_EQUALIZE: words += 2 * LEVELS * LANES; // fall through
    case NODE_WARP:
    case NODE_TURN:
    case NODE_CONVOLVE:
    case NODE_CONTRAST:
    case NODE_STRETCH: bytes += scratch_bytes(visit->in); break;
    case NODE_WINDOW: bytes += node->window.border == BORDER_FILL ? 0 : scratch_bytes(visit->in); break;
    case NODE_FLIP: bytes += stops_flips(visit->in) ? scratch_bytes(visit->in) : 0; break;
    case NODE_SELECT: bytes += scratch_bytes(visit->in) + scratch_bytes(visit); break;
    default: break;
    }
    if (visit->other && node->kind != NODE_PASTE && node->kind != NODE_STACK)
        bytes += values_of(visit->other) * sizeof(float);
    return bytes + words * TABLE_COPIES * sizeof(union word);
}

bool plan_estimate(const struct root *roots, int32_t root_count, struct arena *arena,
                   struct estimate *estimate) {
    struct survey survey;
    if (!survey_unit(&(struct unit){.roots = roots, .root_count = root_count}, arena, &survey))
        return false;
    *estimate = (struct estimate){0};
    for (const struct visit *visit = survey.first; visit; visit = visit->later) {
        bool runs = !rect_empty(visit->need) || visit->node->kind == NODE_ORIENT;
        estimate->work += NODE_WORK + (runs ? work_of(visit) : 0);
        estimate->working_bytes += NODE_BYTES + (runs ? bytes_of(visit) : 0);
    }
    for (int32_t i = 0; i < root_count; i++)
        estimate->work += values_of(survey.roots[i]) * MOVE_WORK;
    return true;
}
