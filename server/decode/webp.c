#include <string.h>
#include <webp/decode.h>

#include "proto/error.h"
#include "server/decode/codec.h"
#include "server/decode/exif.h"
#include "server/decode/integers.h"

enum { RIFF_HEADER = 12, CHUNK_HEADER = 8, FIRST_CHUNK_START = 32 };

static int32_t find_orientation(const uint8_t *bytes, size_t size) {
    for (size_t at = RIFF_HEADER; at + CHUNK_HEADER <= size;) {
        size_t length = little_endian(bytes + at + 4, 4);
        if (length > size - at - CHUNK_HEADER)
            break;
        if (memcmp(bytes + at, "EXIF", 4) == 0)
            return exif_orientation(bytes + at + CHUNK_HEADER, length);
        at += CHUNK_HEADER + length + length % 2;
    }
    return 1;
}

static bool read_webp_header(const struct encoded *file, struct header *header, struct augd_error *error) {
    // libwebp gets a copy, which cannot change under it.
    uint8_t start[FIRST_CHUNK_START] = {0};
    size_t size = file->size < sizeof start ? file->size : sizeof start;
    memcpy(start, file->bytes, size);
    if ((size_t)little_endian(start + 4, 4) + CHUNK_HEADER > file->size)
        return fail(error, AUGD_BAD_SAMPLE, "the WebP file is truncated");
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(start, size, &features) != VP8_STATUS_OK)
        return fail(error, AUGD_BAD_SAMPLE, "the WebP file is damaged: it has no valid header");
    if (features.has_animation)
        return fail(error, AUGD_BAD_SAMPLE,
                    "animated WebP files are not supported; send the frames as a clip");
    size_t pixels = (size_t)features.width * (size_t)features.height;
    header->width = features.width;
    header->height = features.height;
    header->type = AUGD_UINT8;
    header->own_channels = features.has_alpha ? 4 : 3;
    header->channels = mode_channels(file->mode, header->own_channels) == 4 ? 4 : 3;
    header->orientation = find_orientation(file->bytes, file->size);
    // Lossless data is decoded whole at 4 bytes a pixel, and alpha beside it at 1.
    header->working_bytes = (1 << 20) + pixels * 5 + (size_t)features.width * 128;
    header->cost_ns = (int64_t)(pixels * 4 + file->size * 20);
    return true;
}

static bool decode_webp(const struct decode_task *task, struct augd_error *error) {
    const struct header *header = task->header;
    int stride = header->width * header->channels;
    WebPDecoderConfig config = {.output = {
                                    .colorspace = header->channels == 4 ? MODE_RGBA : MODE_RGB,
                                    .is_external_memory = 1,
                                    .u.RGBA = {task->pixels, stride, (size_t)stride * (size_t)header->height},
                                }};
    switch (WebPDecode(task->bytes, task->size, &config)) {
    case VP8_STATUS_OK: return true;
    case VP8_STATUS_OUT_OF_MEMORY: return fail(error, AUGD_NO_MEMORY, "no memory to decode the WebP file");
    default: return fail(error, AUGD_BAD_SAMPLE, "the WebP file cannot be decoded: its data is damaged");
    }
}

const struct codec webp_codec = {read_webp_header, decode_webp};
