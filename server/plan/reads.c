// The read of a pass. Crops and flips on either side of it end here, as its tables, matrix or origin.
#include "server/plan/geometry.h"
#include "server/plan/passes.h"
#include "shaders/maths.h"

static void set_source(struct pass *pass, int32_t surface, struct rect area) {
    pass->source = surface;
    pass->source_x = area.x;
    pass->source_y = area.y;
    pass->source_width = area.width;
    pass->source_height = area.height;
}

// Writes one axis of a gather, and sets the span of the source that it reads.
static void write_lookup(union word *restrict table, struct lookup lookup, struct axis axis, int32_t first,
                         int32_t count, int32_t *lowest, int32_t *span) {
    int32_t step = axis.step;
    if (!lookup.entries) {
        for (int32_t i = 0, index = step > 0 ? 0 : count - 1; i < count; i++, index += step)
            table[i].i = index;
        *lowest = axis_lowest(axis, first, count);
        *span = count;
        return;
    }
    const int32_t *entries = lookup.entries + (axis_lowest(axis, first, count) - lookup.first);
    int32_t low = INT32_MAX, high = -1;
    for (int32_t i = 0; i < count; i++) {
        low = smaller(low, entries[i] & INT32_MAX);
        high = larger(high, entries[i]);
    }
    if (step > 0)
        for (int32_t i = 0; i < count; i++)
            table[i].i = larger(entries[i] - (low & ~(high >> 31)), -1);
    else
        for (int32_t i = 0; i < count; i++)
            table[i].i = larger(entries[count - 1 - i] - (low & ~(high >> 31)), -1);
    *lowest = low;
    *span = high < 0 ? 0 : high - low + 1;
}

static void write_gather(struct draft *draft, const struct piece *piece, struct pass *pass) {
    struct rect area = piece->area, source;
    int32_t at = draft_words(draft, area.width + area.height);
    union word *words = draft->plan->words + at;
    write_lookup(words, piece->read->columns, piece->x, area.x, area.width, &source.x, &source.width);
    write_lookup(words + area.width, piece->read->rows, piece->y, area.y, area.height, &source.y,
                 &source.height);
    if (rect_empty(source))
        return;
    pass->read = READ_GATHER;
    pass->columns_at = at;
    pass->rows_at = at + area.width;
    set_source(pass, piece->read->source.surface, source);
}

// Narrows the source to what this piece reads, and returns the view counted from that rectangle's corner.
static struct view set_reach(const struct piece *piece, struct pass *pass) {
    struct view view = piece->read->source;
    struct rect reach = visit_reach(piece->read->visit, rect_through(piece->area, piece->x, piece->y));
    if (!rect_empty(reach))
        set_source(pass, view.surface, rect_through(reach, view.x, view.y));
    view.x.origin -= pass->source_x;
    view.y.origin -= pass->source_y;
    return view;
}

static void write_resample(struct draft *draft, const struct piece *piece, struct pass *pass) {
    struct view view = set_reach(piece, pass);
    struct resampling across = resampling_of(piece->read->visit->node, true);
    struct resampling down = resampling_of(piece->read->visit->node, false);
    bool fixed = piece->read->kind == READ_RESAMPLE_FIXED, levels = view.unit == 1.0 / UINT8_MAX;
    pass->read = piece->read->kind;
    pass->column_taps = resampling_taps(across);
    pass->row_taps = resampling_taps(down);

    int64_t column_words = weight_table_words(pass->column_taps, pass->width, fixed);
    pass->columns_at =
        draft_words(draft, column_words + weight_table_words(pass->row_taps, pass->height, fixed));
    pass->rows_at = pass->columns_at + (int32_t)column_words;
    struct weight_table columns = {axis_at(piece->x, piece->area.x),
                                   piece->x.step,
                                   pass->width,
                                   view.x.origin,
                                   view.x.step,
                                   fixed,
                                   levels};
    struct weight_table rows = {axis_at(piece->y, piece->area.y),
                                piece->y.step,
                                pass->height,
                                view.y.origin,
                                view.y.step,
                                fixed,
                                levels};
    resampling_write(across, &columns, draft->plan->words + pass->columns_at);
    resampling_write(down, &rows, draft->plan->words + pass->rows_at);
}

static void write_convolve(struct draft *draft, const struct piece *piece, struct pass *pass) {
    const struct convolution *kernel = piece->read->visit->node->convolution;
    struct view view = set_reach(piece, pass);
    pass->read = READ_CONVOLVE;
    pass->columns_at = draft_floats(draft, kernel->across, pass->column_taps = kernel->across_taps);
    pass->rows_at = draft_floats(draft, kernel->down, pass->row_taps = kernel->down_taps);
    pass->origin_x = axis_at(view.x, axis_at(piece->x, piece->area.x));
    pass->origin_y = axis_at(view.y, axis_at(piece->y, piece->area.y));
    pass->centre_gain = flush_tiny(kernel->centre_gain);
    pass->border = kernel->border;
}

static void write_warp(struct draft *draft, const struct piece *piece, struct pass *pass) {
    const struct visit *visit = piece->read->visit;
    const struct warp *warp = visit->node->warp;
    struct view view = set_reach(piece, pass);
    if (pass->source == NO_SURFACE)
        return;
    pass->read = READ_WARP;
    pass->sampling = warp->filter;
    pass->border = warp->border;
    if (visit->node->kind == NODE_TURN) {
        pass->matrix_at = visit->other->turn_at;
        return;
    }

    int32_t x = axis_at(piece->x, piece->area.x), y = axis_at(piece->y, piece->area.y);
    struct matrix matrix =
        matrix_product(matrix_from(warp->matrix), matrix_axes(piece->x.step, x, piece->y.step, y));
    matrix = matrix_product(matrix_axes(view.x.step, view.x.origin, view.y.step, view.y.origin), matrix);
    float entries[9];
    for (int i = 0; i < 9; i++)
        entries[i] = (float)matrix.at[i];
    pass->matrix_at = draft_floats(draft, entries, 9);
    pass->perspective = is_perspective(warp->matrix);
    if (visit->other) {
        pass->displacement = piece->read->displacement.surface;
        pass->origin_x = axis_at(piece->read->displacement.x, x);
        pass->origin_y = axis_at(piece->read->displacement.y, y);
    }
}

// A read that never meets its source stays a fill.
void read_write(struct draft *draft, const struct piece *piece, struct pass *pass) {
    pass->read = READ_FILL;
    switch (piece->read->kind) {
    case READ_GATHER: write_gather(draft, piece, pass); break;
    case READ_RESAMPLE:
    case READ_RESAMPLE_FIXED: write_resample(draft, piece, pass); break;
    case READ_CONVOLVE: write_convolve(draft, piece, pass); break;
    case READ_WARP: write_warp(draft, piece, pass); break;
    default: break;
    }
}
