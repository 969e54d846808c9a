#include "server/plan/piece.h"

#include <math.h>

#include "server/plan/geometry.h"
#include "server/plan/passes.h"

void pieces_take(struct draft *draft, struct visit *visit, const struct visit *from, struct rect area,
                 int32_t spare) {
    visit->pieces = draft_alloc(draft, (from->piece_count + spare) * sizeof *visit->pieces);
    visit->piece_count = 0;
    pieces_append(visit, from, area);
}

struct piece *pieces_append(struct visit *visit, const struct visit *from, struct rect area) {
    struct piece *first = visit->pieces + visit->piece_count;
    for (int32_t i = 0; i < from->piece_count; i++) {
        struct rect shown = rect_overlap(from->pieces[i].area, area);
        if (!rect_empty(shown)) {
            struct piece *copy = &visit->pieces[visit->piece_count++];
            *copy = from->pieces[i];
            copy->area = shown;
        }
    }
    return first;
}

void pieces_set(struct draft *draft, struct visit *visit, struct piece piece) {
    piece.area = visit->need;
    piece.channel = 0;
    piece.channels = visit->node->shape.channels;
    visit->pieces = draft_alloc(draft, sizeof piece);
    visit->pieces[0] = piece;
    visit->piece_count = 1;
}

struct piece piece_of_read(struct draft *draft, struct read read, double unit) {
    struct read *copy = draft_alloc(draft, sizeof read);
    *copy = read;
    return (struct piece){.read = copy,
                          .x = {0, 1},
                          .y = {0, 1},
                          .stage = larger(read.source.stage, read.displacement.stage),
                          .unit = unit};
}

struct piece piece_of_view(struct draft *draft, struct view view) {
    struct piece piece = piece_of_read(draft, (struct read){.kind = READ_GATHER, .source = view}, view.unit);
    piece.x = view.x;
    piece.y = view.y;
    return piece;
}

struct piece piece_of_fill(struct draft *draft, const struct colour *colour) {
    return piece_of_read(draft, (struct read){.kind = READ_FILL, .source.unit = 1, .fill = colour}, 1);
}

struct step *piece_add_step(struct draft *draft, struct piece *piece, int kind, int32_t channels) {
    struct step *step = draft_alloc(draft, sizeof *step);
    step->before = piece->steps;
    step->kind = kind;
    step->channels = channels;
    step->arguments_at = -1;
    step->x = piece->x;
    step->y = piece->y;
    piece->steps = step;
    return step;
}

void piece_settle(struct draft *draft, struct piece *piece) {
    if (!piece->scale && piece->unit == 1)
        return;
    int32_t channels = piece->channel + piece->channels;
    const struct affine *scale = piece->scale;
    if (!scale) {
        struct affine *uniform = draft_alloc(draft, channels * sizeof *uniform);
        for (int32_t c = 0; c < channels; c++)
            uniform[c] = (struct affine){piece->unit, 0};
        scale = uniform;
    }
    piece_add_step(draft, piece, STEP_SCALE, channels)->scale = scale;
    piece->scale = NULL;
    piece->unit = 1;
}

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
