#include "server/plan/compile.h"

#include "proto/error.h"
#include "server/plan/geometry.h"
#include "server/plan/lower.h"
#include "server/plan/passes.h"
#include "server/plan/range.h"

// The value of a stored 1. Labels are never scaled.
static double unit_of(enum augd_type type, bool labels) {
    if (labels)
        return 1;
    return type == AUGD_UINT8 ? 1.0 / UINT8_MAX : type == AUGD_UINT16 ? 1.0 / UINT16_MAX : 1;
}

static void lower_input(struct draft *draft, struct visit *visit) {
    node_ref node = visit->node;
    struct plan_input input = {node->input.sample, node->labels, visit->need};
    struct view view = {.surface = draft_input(draft, input, node->input.type, node->shape.channels),
                        .x = {-visit->need.x, 1},
                        .y = {-visit->need.y, 1},
                        .unit = unit_of(node->input.type, node->labels)};
    pieces_set(draft, visit, piece_of_view(draft, view));
}

static void lower(struct draft *draft, struct visit *visit) {
    switch (visit->node->kind) {
    case NODE_INPUT: lower_input(draft, visit); break;
    case NODE_FILL: pieces_set(draft, visit, piece_of_fill(draft, visit->node->fill)); break;
    case NODE_WINDOW: lower_window(draft, visit); break;
    case NODE_FLIP: lower_flip(draft, visit); break;
    case NODE_ZOOM:
    case NODE_RESIZE: lower_resize(draft, visit); break;
    case NODE_WARP: lower_warp(draft, visit); break;
    case NODE_TURN: lower_turn(draft, visit); break;
    case NODE_PASTE: lower_paste(draft, visit); break;
    case NODE_CONVOLVE: lower_convolve(draft, visit); break;
    case NODE_SCALE: lower_scale(draft, visit); break;
    case NODE_NOISE: lower_noise(draft, visit); break;
    case NODE_STEP: lower_step(draft, visit); break;
    case NODE_SELECT: lower_select(draft, visit); break;
    case NODE_STACK: lower_stack(draft, visit); break;
    case NODE_BLEND: lower_blend(draft, visit); break;
    case NODE_CONTRAST: lower_contrast(draft, visit); break;
    case NODE_STRETCH: lower_stretch(draft, visit); break;
    case NODE_EQUALIZE: lower_equalize(draft, visit); break;
    case NODE_ORIENT: lower_orient(draft, visit); break;
    case NODE_ANNOTATE:
    case NODE_SANITIZE:
    case NODE_SWAP: pieces_take(draft, visit, visit->in, visit->need, 0); break;
    }
}

// Whether reading its pieces twice costs more than storing them.
static bool is_costly(const struct visit *visit) {
    for (int32_t i = 0; i < visit->piece_count; i++) {
        const struct piece *piece = &visit->pieces[i];
        if (piece->steps || (piece->read->kind != READ_GATHER && piece->read->kind != READ_FILL))
            return true;
    }
    return false;
}

static void write_output(struct draft *draft, const struct visit *visit, int32_t index, enum augd_type type) {
    struct shape shape = visit->node->shape;
    struct surface surface = {SURFACE_OUTPUT, index, type, shape.width, shape.height, shape.channels};
    struct view view = {.surface = draft_surface(draft, surface),
                        .x = {0, 1},
                        .y = {0, 1},
                        .unit = unit_of(type, visit->node->labels)};
    for (int32_t i = 0; i < visit->piece_count; i++)
        passes_write(draft, &visit->pieces[i], &view, NULL);
}

static bool write_plan(struct draft *draft, const struct unit *unit) {
    struct survey survey;
    if (!survey_unit(unit, draft->arena, &survey))
        return fail(draft->error, AUGD_NO_MEMORY, "out of memory");
    for (struct visit *visit = survey.first; visit; visit = visit->later) {
        if (!range_check(visit, draft->error))
            return false;
        if (rect_empty(visit->need) && visit->node->kind != NODE_ORIENT)
            continue;
        lower(draft, visit);
        if (visit_is_shared(visit) && is_costly(visit))
            visit_store(draft, visit);
    }
    for (int32_t i = 0; i < unit->root_count; i++)
        write_output(draft, survey.roots[i], i, unit->roots[i].type);
    draft_finish(draft);
    return true;
}

bool plan_compile(const struct unit *unit, struct arena *arena, struct compiled *compiled,
                  struct augd_error *error) {
    *compiled = (struct compiled){0};
    jmp_buf failed;
    struct draft draft = {
        .compiled = compiled, .plan = &compiled->plan, .arena = arena, .error = error, .failed = &failed};
    if (setjmp(failed))
        return false;
    return write_plan(&draft, unit);
}

bool plan_peak_angles(int32_t rows, int32_t bins, enum augd_type type, struct arena *arena,
                      struct plan *plan) {
    const struct surface surfaces[] = {{SURFACE_INPUT, 0, type, bins, rows, 1},
                                       {SURFACE_OUTPUT, 0, AUGD_FLOAT32, 1, rows, 1}};
    const struct pass pass = {.read = READ_PEAK,
                              .read_lanes = 1,
                              .source = 0,
                              .source_width = bins,
                              .source_height = rows,
                              .displacement = NO_SURFACE,
                              .target = 1,
                              .width = 1,
                              .height = rows,
                              .store_lanes = 1};
    *plan = (struct plan){.surfaces = arena_copy(arena, surfaces, sizeof surfaces),
                          .passes = arena_copy(arena, &pass, sizeof pass),
                          .words = arena_zeroed(arena, 1, sizeof(union word)),
                          .surface_count = 2,
                          .pass_count = 1};
    return plan->surfaces && plan->passes && plan->words;
}
