// READ_RESAMPLE and READ_CONVOLVE: separable filters in floats, down first and then across.
#include "server/cpu/kernels/columns.h"
#include "shaders/warp.h"

enum { MOST_ROWS = 64, SIDE_BY_SIDE = 4 };

// Source rows as planar floats: the source itself where it is such already, else a ring of converted rows.
struct rows {
    struct run *run;
    int first, span; // the columns held
    ptrdiff_t pitch; // floats between lanes
    int capacity;    // this many neighbouring rows are valid at once
    float *ring;
    int held[MOST_ROWS];
};

static bool rows_open(struct rows *rows, struct run *run, int first, int span) {
    *rows = (struct rows){.run = run, .first = first, .span = span, .capacity = MOST_ROWS};
    if (run->source_is_scratch && run->source.type == AUGD_FLOAT32 && is_planar(&run->source)) {
        rows->pitch = run->source.channel_stride / (ptrdiff_t)sizeof(float);
        return true;
    }
    rows->pitch = row_pitch(span);
    int row_bytes = (int)rows->pitch * run->source.channels * (int)sizeof(float);
    rows->capacity = greater(1, lesser(lesser(run->pass->row_taps, MOST_ROWS), ROW_CACHE_BYTES / row_bytes));
    memset(rows->held, -1, sizeof rows->held);
    rows->ring = blocks_take(&run->workspace->blocks, (size_t)rows->capacity * (size_t)row_bytes);
    return rows->ring != NULL;
}

static const float *rows_at(struct rows *rows, int y) {
    struct run *run = rows->run;
    if (!rows->ring)
        return (const float *)tensor_at(&run->source, rows->first, y, 0);
    int slot = y % rows->capacity;
    float *row = rows->ring + slot * rows->pitch * run->source.channels;
    if (rows->held[slot] != y) {
        prefetch_row(&run->source, rows->first, lesser(y + ROWS_AHEAD, run->source.height - 1), rows->span);
        load_row(run->workspace, &run->source, rows->first, y, rows->span, row, rows->pitch);
    }
    rows->held[slot] = y;
    return row;
}

// to[x] (+)= the sum over k of weights[k] * from[k][offset + x]. Several vectors at once hide the adds'
// latency.
FUNCTION void weigh_vectors(int vectors, float *to, const float *const *from, ptrdiff_t offset,
                            const float *weights, int taps, bool add) {
    vfloat sums[SIDE_BY_SIDE] = {{0}};
    for (int v = 0; add && v < vectors; v++)
        sums[v] = load_floats(to + v * VECTOR);
    for (int k = 0; k < taps; k++)
        for (int v = 0; v < vectors; v++)
            sums[v] += weights[k] * load_floats(from[k] + offset + v * VECTOR);
    for (int v = 0; v < vectors; v++)
        store_floats(to + v * VECTOR, sums[v]);
}

static void weigh(float *to, const float *const *from, ptrdiff_t offset, const float *weights, int taps,
                  int count, bool add) {
    int x = 0;
    for (; x + (SIDE_BY_SIDE - 1) * VECTOR < count; x += SIDE_BY_SIDE * VECTOR)
        weigh_vectors(SIDE_BY_SIDE, to + x, from, offset + x, weights, taps, add);
    if (x + 2 * VECTOR < count)
        weigh_vectors(3, to + x, from, offset + x, weights, taps, add);
    else if (x + VECTOR < count)
        weigh_vectors(2, to + x, from, offset + x, weights, taps, add);
    else if (x < count)
        weigh_vectors(1, to + x, from, offset + x, weights, taps, add);
}

// Sums source rows from `top` on into `to`. Tap k's weight is weights[k * weight_stride].
static void filter_down(struct rows *rows, int top, const union word *weights, int weight_stride, float *to,
                        int pitch) {
    const struct pass *pass = rows->run->pass;
    for (int done = 0; done < pass->row_taps; done += rows->capacity) {
        int taps = lesser(rows->capacity, pass->row_taps - done);
        const float *from[MOST_ROWS];
        float row_weights[MOST_ROWS];
        for (int k = 0; k < taps; k++) {
            int y = top + done + k;
            bool inside = y >= 0 && y < pass->source_height;
            from[k] = rows_at(rows, inside ? y : border_index(y, pass->source_height, pass->border));
            row_weights[k] = weights[(ptrdiff_t)(done + k) * weight_stride].f;
        }
        for (int lane = 0; lane < pass->read_lanes; lane++)
            weigh(to + lane * pitch, from, lane * rows->pitch, row_weights, taps, rows->span, done > 0);
    }
}

// `weights` is [taps][whole vectors of the tile].
FUNCTION void resample_across(int lanes, int reach, const struct run *run, const struct columns *columns,
                              const float *weights, const float *row, int pitch, float *to) {
    int width = whole_vectors(run->width), taps = run->pass->column_taps;
    for (int x = 0; x < width; x += VECTOR) {
        const float *from = row + columns->base[x / VECTOR];
        vint index = load_ints(columns->index + x);
        vfloat sums[LANES] = {{0}};
        for (int k = 0; k < taps; k++)
            for (int lane = 0; lane < lanes; lane++)
                sums[lane] +=
                    load_floats(weights + k * width + x) * pick(from + lane * pitch + k, index, reach);
        for (int lane = 0; lane < lanes; lane++)
            store_floats(to + lane * LANE_PITCH + x, sums[lane]);
    }
}

static void resample_row(const struct run *run, const struct columns *columns, const float *weights,
                         const float *row, int pitch, float *to) {
    int lanes = run->source.channels, reach = columns->reach;
    if (lanes == 3 && reach <= VECTOR)
        resample_across(3, VECTOR, run, columns, weights, row, pitch, to);
    else if (lanes == 3 && reach <= 2 * VECTOR)
        resample_across(3, 2 * VECTOR, run, columns, weights, row, pitch, to);
    else if (lanes == 3)
        resample_across(3, reach, run, columns, weights, row, pitch, to);
    else
        for (int lane = 0; lane < lanes; lane++)
            resample_across(1, reach, run, columns, weights, row + lane * pitch, pitch,
                            to + lane * LANE_PITCH);
}

bool read_resample(struct run *run) {
    const struct pass *pass = run->pass;
    struct blocks *blocks = &run->workspace->blocks;
    const union word *across = run->words + pass->columns_at + run->x, *down = run->words + pass->rows_at;
    struct columns columns = {0};
    arrange_columns(&columns, across, run->width, pass->column_taps);
    int pitch = row_pitch(columns.span);
    size_t width = (size_t)whole_vectors(run->width);
    float *row =
        blocks_take(blocks, ((size_t)pitch * LANES + (size_t)pass->column_taps * width) * sizeof *row);
    struct rows rows;
    bool ready = rows_open(&rows, run, columns.first, columns.span) && row;
    if (ready) {
        float *weights = row + pitch * LANES;
        for (int k = 0; k < pass->column_taps; k++)
            memcpy(weights + k * width, across + (ptrdiff_t)(k + 1) * pass->width,
                   (size_t)run->width * sizeof(float));
        for (int y = 0; y < pass->height; y++) {
            filter_down(&rows, down[y].i, down + pass->height + y, pass->height, row, pitch);
            resample_row(run, &columns, weights, row, pitch, next_row(run));
            row_done(run);
        }
    }
    blocks_give(blocks, rows.ring);
    blocks_give(blocks, row);
    return ready;
}

// A tile's row of column sums, with the kernel's radius on each side.
struct margins {
    int left, length;  // the source column of its first entry, and how many it has
    int before, after; // how many of them lie outside the source
    int32_t *mirror;   // the entries that those repeat
};

static void convolve_across(const struct run *run, const struct margins *margins, float *row, float *to) {
    const struct pass *pass = run->pass;
    for (int i = 0; i < margins->before; i++)
        row[i] = row[margins->mirror[i]];
    for (int i = 0; i < margins->after; i++)
        row[margins->length - 1 - i] = row[margins->mirror[margins->before + i]];
    for (int done = 0; done < pass->column_taps; done += MOST_ROWS) {
        int taps = lesser(MOST_ROWS, pass->column_taps - done);
        const float *from[MOST_ROWS];
        for (int k = 0; k < taps; k++)
            from[k] = row + done + k;
        weigh(to, from, 0, &run->words[pass->columns_at + done].f, taps, run->width, done > 0);
    }
}

static void add_centre(const struct run *run, const struct margins *margins, int source_y,
                       const float *restrict centre, float *restrict to) {
    const struct pass *pass = run->pass;
    int width = run->width, radius = pass->row_taps / 2;
    float gain = pass->centre_gain;
    for (int x = 0; x < whole_vectors(width); x++)
        to[x] += gain * centre[x];
    if (pass->border != BORDER_KEEP)
        return;
    bool whole_row = source_y < radius || source_y + radius >= pass->source_height;
    for (int x = 0; x < (whole_row ? width : lesser(margins->before, width)); x++)
        to[x] = centre[x];
    for (int x = greater(0, width - margins->after); x < width; x++)
        to[x] = centre[x];
}

static void convolve_rows(struct run *run, struct rows *rows, const struct margins *margins, float *row,
                          int pitch) {
    const struct pass *pass = run->pass;
    for (int y = pass->origin_y; y < pass->origin_y + pass->height; y++) {
        filter_down(rows, y - pass->row_taps / 2, run->words + pass->rows_at, 1, row + margins->before,
                    pitch);
        for (int lane = 0; lane < pass->read_lanes; lane++) {
            float *to = next_row(run) + lane * LANE_PITCH;
            convolve_across(run, margins, row + lane * pitch, to);
            if (pass->centre_gain != 0 || pass->border == BORDER_KEEP) {
                const float *centre =
                    rows_at(rows, y) + lane * rows->pitch + run->x + pass->origin_x - rows->first;
                add_centre(run, margins, y, centre, to);
            }
        }
        row_done(run);
    }
}

bool read_convolve(struct run *run) {
    const struct pass *pass = run->pass;
    struct blocks *blocks = &run->workspace->blocks;
    struct margins margins = {.left = run->x + pass->origin_x - pass->column_taps / 2,
                              .length = run->width + pass->column_taps - 1};
    margins.before = greater(0, -margins.left);
    margins.after = greater(0, margins.left + margins.length - pass->source_width);
    int pitch = row_pitch(margins.length);
    float *block = blocks_take(blocks, (size_t)(VECTOR + pitch * LANES + pass->column_taps) * sizeof *block);
    struct rows rows;
    bool ready = rows_open(&rows, run, margins.left + margins.before,
                           margins.length - margins.before - margins.after) &&
                 block;
    if (ready) {
        margins.mirror = (int32_t *)(block + VECTOR + pitch * LANES);
        for (int i = 0; i < margins.before + margins.after; i++) {
            int entry = i < margins.before ? i : margins.length - 1 - (i - margins.before);
            margins.mirror[i] =
                border_index(margins.left + entry, pass->source_width, pass->border) - margins.left;
        }
        // Placed so that the column sums are stored aligned.
        convolve_rows(run, &rows, &margins, block + whole_vectors(margins.before) - margins.before, pitch);
    }
    blocks_give(blocks, rows.ring);
    blocks_give(blocks, block);
    return ready;
}
