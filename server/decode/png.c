#include <spng.h>
#include <string.h>

#include "proto/error.h"
#include "server/decode/codec.h"
#include "server/decode/exif.h"
#include "server/decode/integers.h"

enum {
    SIGNATURE_SIZE = 8,
    CHUNK_FRAME = 12, // length, name and checksum
    HEADER_LENGTH = 13,
    DEPTH_OFFSET = SIGNATURE_SIZE + 16,
    BEST_DEFLATE_RATIO = 1032,
};

// Bits of the colour type.
enum { HAS_PALETTE = 1, HAS_COLOUR = 2, HAS_ALPHA = 4 };

struct chunk {
    const uint8_t *body;
    size_t length;
    char name[5];
};

static bool next_chunk(const uint8_t *bytes, size_t size, size_t *at, struct chunk *chunk) {
    if (size - *at < CHUNK_FRAME)
        return false;
    *chunk = (struct chunk){.body = bytes + *at + 8, .length = big_endian(bytes + *at, 4)};
    memcpy(chunk->name, bytes + *at + 4, 4);
    if (chunk->length > size - *at - CHUNK_FRAME)
        return false;
    *at += chunk->length + CHUNK_FRAME;
    return true;
}

static bool named(const struct chunk *chunk, const char *name) {
    return strcmp(chunk->name, name) == 0;
}

// libspng converts to RGB and RGBA at 8 bits, but only to RGBA at 16.
static int32_t decoded_channels(enum decode_mode mode, int32_t stored, const struct header *header) {
    int32_t wanted = mode_channels(mode, header->own_channels);
    bool wants_alpha = wanted % 2 == 0;
    if (mode == DECODE_MASK && stored == 1)
        return 1;
    if (header->type == AUGD_UINT16)
        return wants_alpha ? 4 : stored;
    if (wanted == 1 && stored == 1 && header->own_channels <= 2)
        return 1;
    return wants_alpha ? 4 : 3;
}

static bool read_png_header(const struct encoded *file, struct header *header, struct augd_error *error) {
    size_t at = SIGNATURE_SIZE;
    struct chunk chunk;
    if (!next_chunk(file->bytes, file->size, &at, &chunk))
        return fail(error, AUGD_BAD_SAMPLE, "the PNG file is truncated");
    if (!named(&chunk, "IHDR") || chunk.length != HEADER_LENGTH)
        return fail(error, AUGD_BAD_SAMPLE, "the PNG file is damaged: it does not start with a header");
    uint32_t width = big_endian(chunk.body, 4), height = big_endian(chunk.body + 4, 4);
    uint32_t depth = big_endian(chunk.body + 8, 1), colour = big_endian(chunk.body + 9, 1);
    if (width > INT32_MAX || height > INT32_MAX)
        return fail(error, AUGD_BAD_SAMPLE, "the PNG file is damaged: its size is invalid");
    bool alpha = colour & HAS_ALPHA, transparent = false, has_pixels = false;
    while (next_chunk(file->bytes, file->size, &at, &chunk) && !named(&chunk, "IEND")) {
        transparent |= named(&chunk, "tRNS") && !has_pixels;
        has_pixels |= named(&chunk, "IDAT");
        if (named(&chunk, "eXIf"))
            header->orientation = exif_orientation(chunk.body, chunk.length);
    }
    if (!has_pixels)
        return fail(error, AUGD_BAD_SAMPLE, "the PNG file is truncated");
    int32_t colours = colour & HAS_COLOUR ? 3 : 1, stored = colour & HAS_PALETTE ? 1 : colours + alpha;
    uint64_t values = (uint64_t)width * height * (uint32_t)stored;
    header->width = (int32_t)width;
    header->height = (int32_t)height;
    header->type = depth == 16 ? AUGD_UINT16 : AUGD_UINT8;
    header->own_channels = colours + (alpha || transparent);
    header->channels = decoded_channels(file->mode, stored, header);
    header->least_size = values / 8 / BEST_DEFLATE_RATIO * depth;
    header->working_bytes = (128 << 10) + (size_t)width * 32; // zlib's window and a few rows
    header->cost_ns = (int64_t)((values + file->size * 4) * 2 & INT64_MAX);
    return true;
}

// Metadata can be damaged, or inflate without bound, and changes no pixel: libspng never sees it.
static size_t drop_metadata(uint8_t *bytes, size_t size) {
    size_t at = SIGNATURE_SIZE, kept = SIGNATURE_SIZE;
    struct chunk chunk;
    while (next_chunk(bytes, size, &at, &chunk) && !named(&chunk, "IEND")) {
        if (named(&chunk, "IHDR") || named(&chunk, "PLTE") || named(&chunk, "tRNS") ||
            named(&chunk, "IDAT")) {
            memmove(bytes + kept, chunk.body - 8, chunk.length + CHUNK_FRAME);
            kept += chunk.length + CHUNK_FRAME;
        }
    }
    return kept;
}

static int output_format(const struct decode_task *task) {
    const struct header *header = task->header;
    if (header->type == AUGD_UINT16)
        return header->channels == 4 ? SPNG_FMT_RGBA16 : SPNG_FMT_PNG;
    if (header->channels == 1)
        return task->mode == DECODE_MASK ? SPNG_FMT_PNG : SPNG_FMT_G8;
    return header->channels == 4 ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8;
}

// Spreads labels of 1, 2 or 4 bits to a byte each, from the end so that it can work in place.
static void unpack_labels(uint8_t *pixels, size_t width, size_t height, size_t depth) {
    size_t stride = (width * depth + 7) / 8;
    for (size_t y = height; y-- > 0;)
        for (size_t x = width; x-- > 0;) {
            size_t bit = x * depth;
            pixels[y * width + x] =
                pixels[y * stride + bit / 8] >> (8 - depth - bit % 8) & ((1U << depth) - 1);
        }
}

static bool decode_png(const struct decode_task *task, struct augd_error *error) {
    const struct header *header = task->header;
    size_t width = (size_t)header->width, height = (size_t)header->height, depth = task->bytes[DEPTH_OFFSET];
    size_t size = width * height * (size_t)header->channels * type_size(header->type);
    int format = output_format(task);
    if (format == SPNG_FMT_PNG && depth < 8)
        memset(task->pixels, 0, size); // libspng merges the bits of interlaced passes into what is there
    spng_ctx *png = spng_ctx_new(0);
    int status =
        png ? spng_set_png_buffer(png, task->bytes, drop_metadata(task->bytes, task->size)) : SPNG_EMEM;
    if (status == SPNG_OK)
        status =
            spng_decode_image(png, task->pixels, size, format, header->channels == 4 ? SPNG_DECODE_TRNS : 0);
    spng_ctx_free(png);
    if (status == SPNG_IO_EOF)
        return fail(error, AUGD_BAD_SAMPLE, "the PNG file is truncated");
    if (status != SPNG_OK)
        return fail(error, status == SPNG_EMEM ? AUGD_NO_MEMORY : AUGD_BAD_SAMPLE,
                    "the PNG file cannot be decoded: %s", spng_strerror(status));
    if (format == SPNG_FMT_PNG && depth < 8)
        unpack_labels(task->pixels, width, height, depth);
    return true;
}

const struct codec png_codec = {read_png_header, decode_png};
