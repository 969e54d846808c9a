#include "server/decode/jpeg_markers.h"

#include <string.h>

#include "proto/bounds.h"
#include "proto/error.h"
#include "server/decode/exif.h"
#include "server/decode/integers.h"

enum {
    MARKER_BASELINE = 0xC0,
    MARKER_HUFFMAN_TABLE = 0xC4,
    MARKER_ARITHMETIC_TABLE = 0xCC,
    MARKER_LAST_FRAME = 0xCF,
    MARKER_RESTART_0 = 0xD0,
    MARKER_RESTART_7 = 0xD7,
    MARKER_END = 0xD9,
    MARKER_SCAN = 0xDA,
    MARKER_EXIF = 0xE1,
};

// Bits of a frame marker.
enum { FRAME_PROGRESSIVE = 2, FRAME_LOSSLESS = 3, FRAME_HIERARCHICAL = 4, FRAME_ARITHMETIC = 8 };

// Where in a file the walk is, and the segment that it last passed.
struct walk {
    const uint8_t *at, *end;
    uint32_t marker;
    const uint8_t *body;
    size_t length;
};

struct frame {
    uint32_t marker, components;
    uint64_t blocks;
};

// False at the end of the file. Like libjpeg, passes over anything between segments.
static bool next_segment(struct walk *walk) {
    do {
        const uint8_t *escape = memchr(walk->at, 0xFF, (size_t)(walk->end - walk->at));
        if (!escape || walk->end - escape < 2)
            return false;
        walk->marker = big_endian(escape + 1, 1);
        walk->at = escape + (walk->marker == 0xFF ? 1 : 2);
    } while (walk->marker == 0 || walk->marker == 0xFF);
    walk->length = 0;
    if (walk->marker < MARKER_BASELINE || (walk->marker >= MARKER_RESTART_0 && walk->marker <= MARKER_END))
        return true;
    if (walk->end - walk->at < 2)
        return false;
    size_t length = big_endian(walk->at, 2);
    walk->body = walk->at + 2;
    walk->length = length < 2 ? 0 : length - 2;
    if (walk->length > (size_t)(walk->end - walk->body))
        return false;
    walk->at = walk->body + walk->length;
    return true;
}

static bool is_frame(uint32_t marker) {
    return marker >= MARKER_BASELINE && marker <= MARKER_LAST_FRAME && marker != MARKER_HUFFMAN_TABLE &&
           marker != MARKER_ARITHMETIC_TABLE;
}

static bool truncated(struct augd_error *error) {
    return fail(error, AUGD_BAD_SAMPLE, "the JPEG file is truncated");
}

static bool damaged_frame(struct augd_error *error) {
    return fail(error, AUGD_BAD_SAMPLE, "the JPEG file is damaged: it has no valid frame header");
}

// libjpeg's cropping reads uninitialised memory for any sampling but 4:4:4, 4:2:2, 4:2:0, 4:4:0 and 4:1:1.
static void allow_crop(struct header *header, uint32_t components, const uint32_t sampling[]) {
    if (components == 1) {
        header->crop.step = 8;
        return;
    }
    if (components != 3 || sampling[1] != 0x11 || sampling[2] != 0x11)
        return;
    uint32_t luma = sampling[0];
    if (luma == 0x11 || luma == 0x21 || luma == 0x22 || luma == 0x12 || luma == 0x41) {
        header->crop.step = 8 * (int32_t)(luma >> 4);
        header->crop.margin = luma >> 4 > 1; // chroma is interpolated from both neighbours
    }
}

static bool read_sampling(const struct walk *walk, struct frame *frame, struct header *header) {
    uint32_t sampling[4], across = 0, down = 0, unit_blocks = 0;
    for (uint32_t i = 0; i < frame->components; i++) {
        sampling[i] = big_endian(walk->body + 7 + 3 * i, 1);
        uint32_t x = sampling[i] >> 4, y = sampling[i] & 15;
        if (x < 1 || x > 4 || y < 1 || y > 4)
            return false;
        across = x > across ? x : across;
        down = y > down ? y : down;
        unit_blocks += x * y;
    }
    if (across == 0 || down == 0)
        return false;
    uint64_t columns = (uint32_t)header->width / (8 * across), rows = (uint32_t)header->height / (8 * down);
    frame->blocks = (columns + 1) * (rows + 1) * unit_blocks;
    // A Huffman code spends at least a bit on each block.
    header->least_size = frame->marker & FRAME_ARITHMETIC ? 0 : columns * rows * unit_blocks / 8;
    allow_crop(header, frame->components, sampling);
    return true;
}

static bool read_frame(const struct walk *walk, struct frame *frame, struct header *header,
                       struct augd_error *error) {
    if (walk->length < 6 || frame->marker)
        return damaged_frame(error);
    uint32_t bits = big_endian(walk->body, 1);
    header->height = (int32_t)big_endian(walk->body + 1, 2);
    header->width = (int32_t)big_endian(walk->body + 3, 2);
    frame->components = big_endian(walk->body + 5, 1);
    frame->marker = walk->marker;
    if ((frame->marker & FRAME_LOSSLESS) == FRAME_LOSSLESS || frame->marker & FRAME_HIERARCHICAL)
        return fail(error, AUGD_BAD_SAMPLE, "lossless and hierarchical JPEG files are not supported");
    if (bits != 8)
        return fail(error, AUGD_BAD_SAMPLE, "%u-bit JPEG files are not supported, only 8-bit ones", bits);
    if (header->height == 0)
        return fail(error, AUGD_BAD_SAMPLE,
                    "JPEG files that give their height in a DNL marker are not supported");
    if (frame->components != 1 && frame->components != 3 && frame->components != 4)
        return fail(error, AUGD_BAD_SAMPLE, "JPEG files with %u components are not supported",
                    frame->components);
    if (walk->length < 6 + 3 * frame->components || !read_sampling(walk, frame, header))
        return damaged_frame(error);
    return true;
}

static void describe(const struct encoded *file, const struct frame *frame, uint32_t first_scan_components,
                     struct header *header) {
    enum { BLOCK_BYTES = 128 + 8, ROW_BUFFER_BYTES = 160, TABLE_BYTES = 256 << 10 };
    bool many_scans = frame->marker & FRAME_PROGRESSIVE || first_scan_components < frame->components;
    bool grey = frame->components == 1;
    header->type = AUGD_UINT8;
    header->own_channels = grey ? 1 : 3;
    header->cmyk = frame->components == 4;
    header->channels = mode_channels(file->mode, header->own_channels);
    if (header->cmyk)
        header->channels = 4;
    else if (header->channels == 1)
        header->channels = header->own_channels;
    header->working_bytes = TABLE_BYTES + file->size + (size_t)header->width * ROW_BUFFER_BYTES;
    if (many_scans)
        header->working_bytes += frame->blocks * BLOCK_BYTES;
    header->cost_ns = (int64_t)(frame->blocks * 20 + file->size * (many_scans ? 12 : 3));
}

bool jpeg_read_markers(const struct encoded *file, struct header *header, struct augd_error *error) {
    struct walk walk = {.at = file->bytes, .end = file->bytes + file->size};
    struct frame frame = {0};
    bool has_exif = false;
    while (next_segment(&walk) && walk.marker != MARKER_END) {
        if (walk.marker == MARKER_EXIF && !has_exif && walk.length >= 6 &&
            memcmp(walk.body, "Exif\0", 6) == 0) {
            header->orientation = exif_orientation(walk.body, walk.length);
            has_exif = true;
        } else if (is_frame(walk.marker)) {
            if (!read_frame(&walk, &frame, header, error))
                return false;
        } else if (walk.marker == MARKER_SCAN) {
            if (!frame.marker || walk.length == 0)
                return damaged_frame(error);
            describe(file, &frame, big_endian(walk.body, 1), header);
            return true;
        }
    }
    return truncated(error);
}

bool jpeg_check_scans(const uint8_t *bytes, size_t size, bool *regular, struct augd_error *error) {
    struct walk walk = {.at = bytes, .end = bytes + size};
    uint32_t scans = 0, restarts = 0;
    *regular = true;
    while (next_segment(&walk)) {
        if (walk.marker == MARKER_END)
            return true;
        if (walk.marker < MARKER_BASELINE)
            *regular = false;
        else if (walk.marker >= MARKER_RESTART_0 && walk.marker <= MARKER_RESTART_7)
            *regular &= walk.marker == MARKER_RESTART_0 + restarts++ % 8;
        else
            restarts = 0;
        if (walk.marker == MARKER_SCAN && ++scans > LIMIT_JPEG_SCANS)
            return fail(error, AUGD_OVER_LIMIT, "the JPEG file is over the limit of %d scans",
                        LIMIT_JPEG_SCANS);
    }
    return truncated(error);
}
