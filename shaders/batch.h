// How the Vulkan engine lays a batch out for its shaders; compiles as C and as GLSL.
//
// A batch is one buffer: uploaded records, tables and inputs from the bottom, then scratch, and outputs
// from the top. A dispatch has a list of entries, each a record's index and its first workgroup.
#ifndef AUGD_BATCH_H
#define AUGD_BATCH_H

#include "shaders/records.h"

// A workgroup has one invocation for each pixel of a strip, and works down a tile of a few strips.
#define STRIP_WIDTH 32
#define STRIP_HEIGHT 8
#define GROUP_SIZE (STRIP_WIDTH * STRIP_HEIGHT)
// Source columns that a separable filter holds in workgroup memory: a strip's worth when shrinking 2.8 times.
#define COLUMNS_HELD (3 * STRIP_WIDTH)

#define ENTRY_WORDS 2
#define VIEW_WORDS 6
#define RECORD_WORDS 64
#define PASS_WORDS 39

// A surface's place, in bytes. Scratch counts from the dispatch's `scratch_at`, which is known only once
// the batch is closed.
struct view {
    int at, is_scratch, type, row_stride, pixel_stride, channel_stride;
};

struct record {
#ifndef VULKAN
    struct
#endif
        pass planned;
    int words_at, views_at; // in words from the start of the buffer
    int tiles_across, strips;
    int unused[RECORD_WORDS - PASS_WORDS - 4];
};

struct dispatch_constants {
    int entries_at, entry_count, group_count, scratch_at;
};

#endif
