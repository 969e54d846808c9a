// READ_GATHER: crops, flips, pads and nearest resizes.
#include "server/cpu/kernels/columns.h"

static bool is_plain_run(const union word *starts, int width) {
    int strays = 0;
    for (int x = 0; x < width; x++)
        strays += starts[x].i != starts[0].i + x;
    return strays == 0 && starts[0].i >= 0;
}

static void pick_row(const struct run *run, const struct columns *columns, const int32_t *outside,
                     const float *row, int pitch, float *to) {
    int reach = columns->reach, width = run->width;
    for (int lane = 0; lane < run->source.channels; lane++, row += pitch, to += LANE_PITCH) {
        float fill = run->pass->fill[lane];
        for (int x = 0; x < width; x += VECTOR) {
            vfloat picked = pick(row + columns->base[x / VECTOR], load_ints(columns->index + x), reach);
            store_floats(to + x, fill_where(load_ints(outside + x), fill, picked));
        }
    }
}

bool read_gather(struct run *run) {
    const struct pass *pass = run->pass;
    const union word *starts = run->words + pass->columns_at + run->x, *rows = run->words + pass->rows_at;
    bool plain = is_plain_run(starts, run->width);
    struct columns columns;
    int32_t outside[TILE_WIDTH];
    float *row = NULL;
    int pitch = 0;
    if (!plain) {
        arrange_columns(&columns, starts, run->width, 1);
        for (int x = 0; x < whole_vectors(run->width); x++)
            outside[x] = x < run->width && starts[x].i < 0 ? -1 : 0;
        pitch = row_pitch(columns.span);
        row = blocks_take(&run->workspace->blocks, (size_t)pitch * LANES * sizeof *row);
        if (!row)
            return false;
    }
    for (int y = 0, loaded = -1; y < pass->height; y++) {
        float *to = next_row(run);
        if (!run->source_is_scratch && y + ROWS_AHEAD < pass->height && rows[y + ROWS_AHEAD].i >= 0)
            prefetch_row(&run->source, plain ? starts[0].i : columns.first, rows[y + ROWS_AHEAD].i,
                         plain ? run->width : columns.span);
        if (rows[y].i < 0) {
            for (int lane = 0; lane < pass->read_lanes; lane++)
                fill_floats(to + lane * LANE_PITCH, pass->fill[lane], whole_vectors(run->width));
        } else if (plain) {
            load_row(run->workspace, &run->source, starts[0].i, rows[y].i, run->width, to, LANE_PITCH);
        } else {
            if (rows[y].i != loaded)
                load_row(run->workspace, &run->source, columns.first, rows[y].i, columns.span, row, pitch);
            loaded = rows[y].i;
            pick_row(run, &columns, outside, row, pitch, to);
        }
        row_done(run);
    }
    blocks_give(&run->workspace->blocks, row);
    return true;
}
