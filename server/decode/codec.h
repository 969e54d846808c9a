// What decode.c asks of each file format.
#pragma once

#include "server/decode/decode.h"

// What a file's headers say. Sizes are as stored, before any EXIF turn.
struct header {
    const struct codec *codec;
    int32_t width, height;
    enum augd_type type;
    int32_t own_channels; // as DECODE_UNCHANGED gives them
    int32_t channels;     // as the codec writes them for the mode asked
    bool cmyk;            // those are inverted C, M, Y and K
    int32_t orientation;
    struct {
        int32_t step;   // regions start on multiples of this; 0 where the codec decodes whole images only
        int32_t margin; // columns at a region's sides that may differ from the whole image's
    } crop;
    uint64_t least_size; // a shorter file cannot hold this many pixels
    size_t working_bytes;
    int64_t cost_ns;
};

struct decode_task {
    uint8_t *bytes; // a private copy, which the codec may rewrite
    size_t size;
    enum decode_mode mode;
    const struct header *header;
    struct rect region;
    uint8_t *pixels; // the region, packed, with header->channels
};

struct codec {
    // Stays inside the file even while its bytes change.
    bool (*read_header)(const struct encoded *file, struct header *header, struct augd_error *error);
    bool (*decode)(const struct decode_task *task, struct augd_error *error);
};

extern const struct codec jpeg_codec, png_codec, webp_codec;

static inline int32_t mode_channels(enum decode_mode mode, int32_t own_channels) {
    switch (mode) {
    case DECODE_RGB: return 3;
    case DECODE_RGBA: return 4;
    case DECODE_UNCHANGED: return own_channels;
    default: return 1;
    }
}
