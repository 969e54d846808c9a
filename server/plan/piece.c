#include "server/plan/piece.h"

#include "server/plan/geometry.h"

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

struct piece_step *piece_add_step(struct draft *draft, struct piece *piece, int kind, int32_t channels) {
    struct piece_step *step = draft_alloc(draft, sizeof *step);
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
