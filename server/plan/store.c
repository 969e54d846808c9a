#include "server/plan/store.h"

#include <math.h>

#include "server/plan/geometry.h"
#include "server/plan/passes.h"

static bool fill_is_bytes(const struct piece *piece, double unit) {
    for (int32_t c = 0; piece->read->fill && c < smaller(piece->channels, LIMIT_CHANNELS); c++) {
        float level = stored_fill(piece->read, piece->read_channel + c, unit);
        if (level < 0 || level > UINT8_MAX || level != floorf(level))
            return false;
    }
    return true;
}

// Bytes that are only moved stay bytes: nothing rounds, and a later resize can work in integers.
static bool stays_bytes(const struct draft *draft, const struct piece *piece, double unit) {
    const struct read *read = piece->read;
    if (!piece_is_bare(piece) || !fill_is_bytes(piece, unit))
        return false;
    if (read->kind == READ_FILL)
        return true;
    bool moves = read->kind == READ_GATHER ||
                 (read->kind == READ_WARP && read->visit->node->warp->filter == FILTER_NEAREST);
    return moves && piece->unit == unit && draft->plan->surfaces[read->source.surface].type == AUGD_UINT8;
}

struct view view_of_scratch(struct draft *draft, const struct visit *visit, enum augd_type type,
                            double unit) {
    struct rect need = visit->need;
    struct surface surface = {SURFACE_SCRATCH, 0, type, need.width, need.height, visit->node->shape.channels};
    return (struct view){
        .surface = draft_surface(draft, surface), .x = {-need.x, 1}, .y = {-need.y, 1}, .unit = unit};
}

// Unless true values are asked for, the scratch keeps the unit of what is read, which saves a step.
static struct view store(struct draft *draft, const struct visit *visit, int demands) {
    const struct piece *main = NULL;
    for (int32_t i = 0; i < visit->piece_count; i++)
        if (visit->pieces[i].read->kind != READ_FILL &&
            (!main || rect_area(visit->pieces[i].area) > rect_area(main->area)))
            main = &visit->pieces[i];
    double unit = main && !(demands & VIEW_VALUES) ? main->unit : 1;
    bool bytes = main && !(demands & VIEW_FLOATS);
    for (int32_t i = 0; bytes && i < visit->piece_count; i++)
        bytes = stays_bytes(draft, &visit->pieces[i], unit);

    struct view view = view_of_scratch(draft, visit, bytes ? AUGD_UINT8 : AUGD_FLOAT32, unit);
    for (int32_t i = 0; i < visit->piece_count; i++) {
        passes_write(draft, &visit->pieces[i], &view, NULL);
        view.stage = larger(view.stage, visit->pieces[i].stage + 1);
    }
    return view;
}

void visit_store(struct draft *draft, struct visit *visit) {
    pieces_set(draft, visit, piece_of_view(draft, store(draft, visit, 0)));
}

bool visit_has_view(const struct draft *draft, const struct visit *visit, int demands) {
    const struct piece *piece = visit->pieces;
    if (visit->piece_count != 1 || !piece_is_bare(piece) || piece->read->kind != READ_GATHER ||
        piece->read->columns.entries)
        return false;
    const struct view *source = &piece->read->source;
    const struct surface *surface = &draft->plan->surfaces[source->surface];
    bool floats = surface->role == SURFACE_SCRATCH && surface->type == AUGD_FLOAT32;
    bool values = piece->unit == 1 && source->channel + piece->read_channel == 0;
    return (!(demands & VIEW_FORWARDS) || (piece->x.step > 0 && piece->y.step > 0)) &&
           (!(demands & VIEW_FLOATS) || floats) && (!(demands & VIEW_VALUES) || values);
}

struct view visit_view(struct draft *draft, struct visit *visit, int demands) {
    if (visit_has_view(draft, visit, demands)) {
        const struct piece *piece = visit->pieces;
        const struct view *source = &piece->read->source;
        return (struct view){source->surface, source->channel + piece->read_channel,
                             piece->x,        piece->y,
                             piece->unit,     piece->stage};
    }
    // Other readers get the stored pixels too, unless they can already read some earlier or narrower ones.
    bool had_view = visit_has_view(draft, visit, 0);
    struct view view = store(draft, visit, demands);
    if (!had_view)
        pieces_set(draft, visit, piece_of_view(draft, view));
    return view;
}
