// A per-pixel step needs nothing but its own pixel, so it rides on whichever read makes that pixel.
#include <math.h>

#include "server/plan/geometry.h"
#include "server/plan/lower.h"
#include "server/plan/passes.h"
#include "server/plan/range.h"
#include "shaders/pixel.h"

// A merged gain beyond these could be flushed to zero, or overflow, where the two alone would not.
#define SMALLEST_MERGED_GAIN 0x1p-40
#define LARGEST_MERGED_GAIN 0x1p40

static bool merge_scale(const struct piece *piece, node_ref node, struct affine *merged) {
    bool moderate = true;
    for (int32_t c = 0; c < piece->channel + piece->channels; c++) {
        merged[c] = piece->scale ? piece->scale[c] : (struct affine){piece->unit, 0};
        if (c < node->scale.channels) {
            double gain = node->scale.gain[c];
            merged[c] =
                (struct affine){merged[c].gain * gain, merged[c].offset * gain + node->scale.offset[c]};
            gain = fabs(merged[c].gain);
            moderate &= gain == 0 || (gain >= SMALLEST_MERGED_GAIN && gain <= LARGEST_MERGED_GAIN);
        }
    }
    return moderate;
}

// Two scales in a row are one, which rounds less.
void lower_scale(struct draft *draft, struct visit *visit) {
    pieces_take(draft, visit, visit->in, visit->need, 0);
    for (int32_t i = 0; i < visit->piece_count; i++) {
        struct piece *piece = &visit->pieces[i];
        struct affine *merged = draft_alloc(draft, visit->node->shape.channels * sizeof *merged);
        if (!merge_scale(piece, visit->node, merged)) {
            piece_settle(draft, piece);
            merge_scale(piece, visit->node, merged);
        }
        piece->scale = merged;
        piece->unit = 1;
    }
}

void lower_noise(struct draft *draft, struct visit *visit) {
    pieces_take(draft, visit, visit->in, visit->need, 0);
    for (int32_t i = 0; i < visit->piece_count; i++) {
        piece_settle(draft, &visit->pieces[i]);
        piece_add_step(draft, &visit->pieces[i], STEP_NOISE, visit->node->noise.channels)->node = visit->node;
    }
}

void lower_step(struct draft *draft, struct visit *visit) {
    node_ref node = visit->node;
    int kind = node->step.kind;
    bool mixes = kind == STEP_MATRIX || kind == STEP_HSV || kind == STEP_LEVELS;
    for (int32_t i = 0; mixes && i < visit->in->piece_count; i++)
        if (visit->in->pieces[i].channels < node->in->shape.channels)
            visit_store(draft, visit->in);
    pieces_take(draft, visit, visit->in, visit->need, 0);
    if (kind == STEP_CLAMP &&
        range_within(visit->in->range, node->step.arguments[0], node->step.arguments[1]))
        return;

    for (int32_t i = 0; i < visit->piece_count; i++) {
        struct piece *piece = &visit->pieces[i];
        // The steps that mix channels give the same colours at any scale, so a unit can wait.
        if (!mixes || piece->scale)
            piece_settle(draft, piece);
        piece_add_step(draft, piece, kind, node->step.channels)->node = node;
        if (kind == STEP_MATRIX) {
            piece->mixed_from = piece->mixed_from ? piece->mixed_from : piece->channels;
            piece->channels = node->shape.channels;
        }
    }
}

// One side must lie in memory, and a sum does not care which. Units fold into the gains.
void lower_blend(struct draft *draft, struct visit *visit) {
    int demands = VIEW_FORWARDS | VIEW_FLOATS;
    bool swapped = visit_has_view(draft, visit->in, demands) && !visit_has_view(draft, visit->other, demands);
    float gains[2] = {visit->node->blend.gain, visit->node->blend.other_gain};
    struct view other = visit_view(draft, swapped ? visit->in : visit->other, demands);
    pieces_take(draft, visit, swapped ? visit->other : visit->in, visit->need, 0);
    for (int32_t i = 0; i < visit->piece_count; i++) {
        struct piece *piece = &visit->pieces[i];
        if (piece->scale)
            piece_settle(draft, piece);
        struct piece_step *step = piece_add_step(draft, piece, STEP_BLEND, visit->node->shape.channels);
        step->other = other;
        step->gain = (float)(gains[swapped] * piece->unit);
        step->other_gain = (float)(gains[!swapped] * other.unit);
        piece->unit = 1;
        piece->stage = larger(piece->stage, other.stage);
        piece->forwards_only = true;
    }
}

// Reduces a whole image, and returns the first stage that may read the result. The pass that makes the pixels
// both reduces and stores them; pixels that only need loading are read again instead.
static int32_t reduce(struct draft *draft, struct visit *image, const struct reduction *reduction) {
    if (image->piece_count > 1)
        visit_store(draft, image);
    struct piece piece = image->pieces[0];
    if (piece.read->kind == READ_GATHER && !piece.steps) {
        passes_write(draft, &piece, NULL, reduction);
    } else {
        struct view view = view_of_scratch(draft, image, AUGD_FLOAT32, 1);
        passes_write(draft, &piece, &view, reduction);
        view.stage = piece.stage + 1;
        pieces_set(draft, image, piece_of_view(draft, view));
    }
    return piece.stage + 1;
}

static void reduce_into_step(struct draft *draft, struct visit *visit, struct reduction reduction, int kind,
                             int32_t arguments_at) {
    reduction.lanes = visit->node->whole.channels;
    int32_t stage = reduce(draft, visit->in, &reduction);
    pieces_take(draft, visit, visit->in, visit->need, 0);
    piece_settle(draft, visit->pieces);
    piece_add_step(draft, visit->pieces, kind, reduction.lanes)->arguments_at = arguments_at;
    visit->pieces->stage = stage;
}

void lower_contrast(struct draft *draft, struct visit *visit) {
    const float *weights = visit->node->whole.weights;
    float gain = visit->node->whole.gain;
    int32_t arguments_at = draft_floats(draft, (const float[2 * LANES]){gain, gain, gain, gain}, 2 * LANES);
    struct reduction mean = {.kind = REDUCE_MEAN, .result_at = arguments_at + LANES};
    mean.totals_at = draft_zeros(draft, 2 * LANES);
    mean.finish_at = draft_floats(draft, (const float[LANES]){weights[0], weights[1], weights[2]}, LANES);
    reduce_into_step(draft, visit, mean, STEP_SCALE, arguments_at);
}

static void lower_by_lane(struct draft *draft, struct visit *visit, int reduce_kind, int step_kind,
                          int32_t words) {
    int32_t at = draft_zeros(draft, 2 * words);
    struct reduction reduction = {.kind = reduce_kind, .totals_at = at, .result_at = at + words};
    reduce_into_step(draft, visit, reduction, step_kind, reduction.result_at);
}

void lower_stretch(struct draft *draft, struct visit *visit) {
    lower_by_lane(draft, visit, REDUCE_RANGE, STEP_SCALE, 2 * LANES);
}

void lower_equalize(struct draft *draft, struct visit *visit) {
    lower_by_lane(draft, visit, REDUCE_HISTOGRAM, STEP_TABLE, LEVELS * visit->node->whole.channels);
}

void lower_orient(struct draft *draft, struct visit *visit) {
    struct shape shape = visit->node->shape;
    const float centre[2] = {(float)(shape.width - 1) / 2, (float)(shape.height - 1) / 2};
    struct reduction votes = {.kind = REDUCE_ORIENTATION, .lanes = 2};
    votes.totals_at = draft_zeros(draft, 2 * ORIENTATION_BINS);
    votes.finish_at = draft_floats(draft, centre, 2);
    votes.result_at = draft_zeros(draft, 1 + 9);
    draft_angle(draft, visit->node, votes.result_at);
    visit->turn_at = votes.result_at + 1;
    visit->turn_stage = reduce(draft, visit->other, &votes);
    pieces_take(draft, visit, visit->in, visit->need, 0);
}
