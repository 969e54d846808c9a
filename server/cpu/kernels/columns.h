// A tile's source columns, arranged so that pick() fetches a vector of them at a time.
#pragma once

#include "server/cpu/kernels/run.h"

_Static_assert(PERMUTED_REACH * sizeof(float) <= BLOCK_SLACK, "pick() may start on a block's last float");

struct columns {
    int first, span;                    // the source columns that the tile reads
    int reach;                          // above every index
    int32_t base[TILE_WIDTH / VECTOR];  // of each vector, from `first`
    int32_t index[TILE_WIDTH + VECTOR]; // from its vector's base
};

// `starts` has each output's first column, or -1 for none, which reads as its vector's base.
FUNCTION void arrange_columns(struct columns *columns, const union word *starts, int width, int taps) {
    uint first = UINT32_MAX;
    int last = -1;
    for (int x = 0; x < width; x++) {
        first = starts[x].u < first ? starts[x].u : first;
        last = greater(last, starts[x].i);
    }
    columns->first = last < 0 ? 0 : (int)first;
    columns->span = greater(last, 0) + taps - columns->first;
    columns->reach = 1;
    for (int x = 0; x < width; x += VECTOR) {
        int count = lesser(VECTOR, width - x);
        uint base = (uint)greater(last, 0);
        for (int i = 0; i < count; i++)
            base = starts[x + i].u < base ? starts[x + i].u : base;
        columns->base[x / VECTOR] = (int)base - columns->first;
        store_ints(columns->index + x, (vint){0});
        for (int i = 0; i < count; i++) {
            columns->index[x + i] = greater(starts[x + i].i - (int)base, 0);
            columns->reach = greater(columns->reach, columns->index[x + i] + 1);
        }
    }
}

// The floats between the lanes of a loaded source row, with room for whole vectors past its end.
FUNCTION int row_pitch(int span) {
    return whole_vectors(span) + 4 * VECTOR;
}
