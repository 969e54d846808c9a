#include "server/plan/geometry.h"
#include "server/plan/lower.h"
#include "shaders/warp.h"

// Past this, the passes' overheads outweigh one store.
enum { MOST_PIECES = 24, SIDES = 4 };

// A move only renames positions: each pixel keeps its read coordinates, and so its value.
static void move_pieces(struct piece *piece, const struct piece *end, int32_t x, int32_t y) {
    for (; piece < end; piece++) {
        piece->area = rect_moved(piece->area, x, y);
        piece->x.origin -= piece->x.step * x;
        piece->y.origin -= piece->y.step * y;
    }
}

// What is left of `area` around a hole inside it; some sides may be empty.
static void sides_around(struct rect area, struct rect hole, struct rect sides[SIDES]) {
    if (rect_empty(hole))
        hole = (struct rect){area.x, area.y + area.height, area.width, 0};
    int32_t right = hole.x + hole.width, bottom = hole.y + hole.height;
    sides[0] = (struct rect){area.x, area.y, area.width, hole.y - area.y};
    sides[1] = (struct rect){area.x, hole.y, hole.x - area.x, hole.height};
    sides[2] = (struct rect){right, hole.y, area.x + area.width - right, hole.height};
    sides[3] = (struct rect){area.x, bottom, area.width, area.y + area.height - bottom};
}

static void limit_pieces(struct draft *draft, struct visit *visit) {
    if (visit->piece_count > MOST_PIECES)
        visit_store(draft, visit);
}

static bool is_gather(const struct visit *visit) {
    return visit->piece_count == 1 && visit->pieces->read->kind == READ_GATHER && !visit->pieces->steps;
}

// Turns indices on the piece's canvas, in place, into those of its surface.
static void look_through(int32_t *restrict indices, int32_t count, struct axis axis, struct lookup lookup) {
    if (!lookup.entries) {
        int32_t back = axis.step < 0 ? -1 : 0;
        for (int32_t i = 0; i < count; i++)
            indices[i] = (axis.origin + ((indices[i] ^ back) - back)) | (indices[i] >> 31);
        return;
    }
    for (int32_t i = 0; i < count; i++)
        indices[i] = indices[i] < 0 ? -1 : lookup.entries[axis_at(axis, indices[i]) - lookup.first];
}

// A gather of a gather is one gather, through the composed tables. `indices` has the source's column for each
// column of the need, and then its row for each row.
static void gather(struct draft *draft, struct visit *visit, int32_t *indices, const struct colour *fill) {
    if (!is_gather(visit->in))
        visit_store(draft, visit->in);
    struct rect need = visit->need;
    struct piece piece = visit->in->pieces[0];
    struct read *read = draft_alloc(draft, sizeof *read);
    *read = *piece.read;
    look_through(indices, need.width, piece.x, read->columns);
    look_through(indices + need.width, need.height, piece.y, read->rows);
    read->columns = (struct lookup){indices, need.x};
    read->rows = (struct lookup){indices + need.width, need.y};
    if (fill)
        read->fill = fill;
    piece.read = read;
    piece.x = piece.y = (struct axis){0, 1};
    pieces_set(draft, visit, piece);
}

static int32_t *new_indices(struct draft *draft, const struct visit *visit) {
    return draft_alloc(draft, (visit->need.width + visit->need.height) * sizeof(int32_t));
}

static void border_indices(int32_t *indices, int32_t first, int32_t count, int32_t size, int border) {
    if (border == BORDER_FILL) // a constant lets the common case vectorise
        for (int32_t i = 0; i < count; i++)
            indices[i] = border_index(first + i, size, BORDER_FILL);
    else
        for (int32_t i = 0; i < count; i++)
            indices[i] = border_index(first + i, size, border);
}

// A gather has one fill, which passes through whatever follows the read.
static bool can_fill(const struct visit *visit, const struct colour *fill) {
    const struct piece *piece = visit->pieces;
    if (!is_gather(visit) || piece->scale || piece->read_channel)
        return false;
    for (int32_t c = 0; piece->read->fill && c < smaller(piece->channels, LIMIT_CHANNELS); c++)
        if (piece->read->fill->channel[c] != fill->channel[c])
            return false;
    return true;
}

void lower_window(struct draft *draft, struct visit *visit) {
    node_ref node = visit->node;
    struct shape source = node->in->shape;
    int32_t x = node->window.area.x, y = node->window.area.y;
    int border = node->window.border;
    struct rect wanted = rect_moved(visit->need, x, y), inside = rect_overlap(wanted, rect_of(source));
    bool pads = rect_area(inside) < rect_area(wanted);

    if (pads && (border != BORDER_FILL || (!rect_empty(inside) && can_fill(visit->in, node->window.fill)))) {
        int32_t *indices = new_indices(draft, visit);
        border_indices(indices, wanted.x, wanted.width, source.width, border);
        border_indices(indices + wanted.width, wanted.y, wanted.height, source.height, border);
        gather(draft, visit, indices, border == BORDER_FILL ? node->window.fill : NULL);
        return;
    }

    // Any other padding is pieces of fill around the image, which is then never stored.
    pieces_take(draft, visit, visit->in, inside, pads ? SIDES : 0);
    if (pads) {
        struct piece fill = piece_of_fill(draft, node->window.fill);
        fill.channels = source.channels;
        struct rect sides[SIDES];
        sides_around(wanted, inside, sides);
        for (int side = 0; side < SIDES; side++)
            if (!rect_empty(fill.area = sides[side]))
                visit->pieces[visit->piece_count++] = fill;
    }
    move_pieces(visit->pieces, visit->pieces + visit->piece_count, -x, -y);
    limit_pieces(draft, visit);
}

// Tables, matrices and noise counters run backwards as well as forwards.
void lower_flip(struct draft *draft, struct visit *visit) {
    struct shape shape = visit->node->shape;
    bool horizontal = visit->node->horizontal;
    for (int32_t i = 0; i < visit->in->piece_count; i++)
        if (visit->in->pieces[i].forwards_only)
            visit_store(draft, visit->in);
    pieces_take(draft, visit, visit->in, visit_reach(visit, visit->need), 0);
    for (int32_t i = 0; i < visit->piece_count; i++) {
        struct piece *piece = &visit->pieces[i];
        struct axis *axis = horizontal ? &piece->x : &piece->y;
        *axis = (struct axis){axis_at(*axis, (horizontal ? shape.width : shape.height) - 1), -axis->step};
        piece->area = rect_flipped(piece->area, shape, horizontal);
    }
}

// Filters are linear, so here and below they work on what is stored and the unit waits.
void lower_resize(struct draft *draft, struct visit *visit) {
    struct resampling across = resampling_of(visit->node, true), down = resampling_of(visit->node, false);
    struct rect need = visit->need;
    if (across.filter == FILTER_NEAREST) {
        int32_t *indices = new_indices(draft, visit);
        for (int32_t i = 0; i < need.width; i++)
            indices[i] = resampling_start(across, need.x + i);
        for (int32_t i = 0; i < need.height; i++)
            indices[need.width + i] = resampling_start(down, need.y + i);
        gather(draft, visit, indices, NULL);
        return;
    }
    struct view source = visit_view(draft, visit->in, 0);
    bool fixed = draft->plan->surfaces[source.surface].type == AUGD_UINT8 &&
                 larger(resampling_taps(across), resampling_taps(down)) <= FIXED_MAX_TAPS;
    struct read read = {
        .kind = fixed ? READ_RESAMPLE_FIXED : READ_RESAMPLE, .visit = visit, .source = source};
    pieces_set(draft, visit, piece_of_read(draft, read, fixed ? source.unit / FIXED_ONE : source.unit));
}

void lower_warp(struct draft *draft, struct visit *visit) {
    struct read read = {.kind = READ_WARP, .visit = visit, .fill = &visit->node->warp->fill};
    if (rect_empty(visit_reach(visit, visit->need))) {
        pieces_set(draft, visit, piece_of_fill(draft, read.fill));
        return;
    }
    // A displacement is added after the matrix, so a mirror cannot hide in that.
    read.source = visit_view(draft, visit->in, visit->other ? VIEW_FORWARDS : 0);
    if (visit->other)
        read.displacement = visit_view(draft, visit->other, VIEW_FORWARDS | VIEW_FLOATS | VIEW_VALUES);
    struct piece piece = piece_of_read(draft, read, read.source.unit);
    piece.forwards_only = visit->other;
    pieces_set(draft, visit, piece);
}

// The engine writes this matrix, for the whole canvas, so no move can fold into it.
void lower_turn(struct draft *draft, struct visit *visit) {
    struct read read = {.kind = READ_WARP,
                        .visit = visit,
                        .source = visit_view(draft, visit->in, VIEW_FORWARDS),
                        .fill = &visit->node->warp->fill};
    struct piece piece = piece_of_read(draft, read, read.source.unit);
    piece.stage = larger(piece.stage, visit->other->turn_stage);
    visit->need = rect_of(visit->node->shape);
    pieces_set(draft, visit, piece);
    visit_store(draft, visit);
}

void lower_convolve(struct draft *draft, struct visit *visit) {
    struct read read = {
        .kind = READ_CONVOLVE, .visit = visit, .source = visit_view(draft, visit->in, VIEW_FORWARDS)};
    struct piece piece = piece_of_read(draft, read, read.source.unit);
    piece.forwards_only = true;
    pieces_set(draft, visit, piece);
}

// The base is cut around the top, so that no pixel is made twice and both run in one stage.
void lower_paste(struct draft *draft, struct visit *visit) {
    struct rect pasted = visit->node->pasted, covered = rect_overlap(visit->need, pasted), sides[SIDES];
    pieces_take(draft, visit, visit->other, rect_moved(covered, -pasted.x, -pasted.y),
                SIDES * visit->in->piece_count);
    move_pieces(visit->pieces, visit->pieces + visit->piece_count, pasted.x, pasted.y);
    for (int32_t i = 0; i < visit->in->piece_count; i++) {
        struct piece piece = visit->in->pieces[i];
        struct rect shown = rect_overlap(piece.area, visit->need);
        if (rect_empty(shown))
            continue;
        sides_around(shown, rect_overlap(shown, covered), sides);
        for (int side = 0; side < SIDES; side++)
            if (!rect_empty(piece.area = sides[side]))
                visit->pieces[visit->piece_count++] = piece;
    }
    limit_pieces(draft, visit);
}

// Steps and scales name channels by their place, so only bare pieces may change places.
static void make_bare(struct draft *draft, struct visit *visit) {
    for (int32_t i = 0; i < visit->piece_count; i++)
        if (!piece_is_bare(&visit->pieces[i]))
            visit_store(draft, visit);
}

// Each run of neighbouring channels is the same read from another channel on.
void lower_select(struct draft *draft, struct visit *visit) {
    const int32_t *order = visit->node->order;
    int32_t channels = visit->node->shape.channels;
    make_bare(draft, visit->in);
    if (visit->in->piece_count > 1)
        visit_store(draft, visit->in);
    visit->pieces = draft_alloc(draft, channels * sizeof *visit->pieces);
    for (int32_t c = 0; c < channels;) {
        struct piece *piece = pieces_append(visit, visit->in, visit->need);
        piece->read_channel += order[c];
        piece->channel = c++;
        while (c < channels && order[c] == order[c - 1] + 1)
            c++;
        piece->channels = c - piece->channel;
    }
}

void lower_stack(struct draft *draft, struct visit *visit) {
    make_bare(draft, visit->other);
    make_bare(draft, visit->in);
    pieces_take(draft, visit, visit->in, visit->need, visit->other->piece_count);
    struct piece *piece = pieces_append(visit, visit->other, visit->need);
    for (; piece < visit->pieces + visit->piece_count; piece++)
        piece->channel += visit->node->in->shape.channels;
}
