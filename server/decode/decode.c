#include "server/decode/decode.h"

#include <stdlib.h>
#include <string.h>

#include "proto/bounds.h"
#include "proto/error.h"
#include "server/decode/cache_entry.h"
#include "server/decode/codec.h"
#include "server/decode/pixels.h"

enum {
    KEPT_BYTES = 4 << 20,  // a larger buffer is freed after use
    NARROWEST_REGION = 16, // libjpeg changes its chroma filter below three chroma samples
};

struct buffer {
    uint8_t *bytes;
    size_t size;
};

struct decoder {
    struct cache *cache;
    struct cache_hasher *hasher;
    struct buffer copy;   // of the file
    struct buffer stored; // the codec's pixels, where they need converting
    struct buffer spare;  // for the next window
};

// One file on its way through decode_window().
struct source {
    struct encoded file;
    struct header header;
    struct image_info info;
    int32_t orientation; // the one to apply
};

static const struct signature {
    const char *name, *magic;
    size_t offset;
    const struct codec *codec;
} signatures[] = {
    {"JPEG", "\xFF\xD8\xFF", 0, &jpeg_codec},
    {"PNG", "\x89PNG\r\n\x1A\n", 0, &png_codec},
    {"WebP", "WEBP", 8, &webp_codec},
    {"GIF", "GIF8", 0, NULL},
    {"BMP", "BM", 0, NULL},
    {"TIFF", "II*", 0, NULL},
    {"TIFF", "MM", 0, NULL},
    {"AVIF, HEIC or video", "ftyp", 4, NULL},
    {"HTML or XML", "<", 0, NULL},
    {"a Git LFS pointer", "version https://git-lfs", 0, NULL},
};

static const struct signature *find_format(const struct encoded *file, struct augd_error *error) {
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        const struct signature *format = &signatures[i];
        size_t length = strlen(format->magic);
        if (file->size < format->offset + length ||
            memcmp(file->bytes + format->offset, format->magic, length) != 0)
            continue;
        if (format->codec)
            return format;
        fail(error, AUGD_BAD_SAMPLE, "the file is not JPEG, PNG or WebP: it looks like %s", format->name);
        return NULL;
    }
    fail(error, AUGD_BAD_SAMPLE, file->size ? "the file is not JPEG, PNG or WebP" : "the file is empty");
    return NULL;
}

static bool read_header(const struct encoded *file, struct header *header, struct augd_error *error) {
    const struct signature *format = find_format(file, error);
    if (!format)
        return false;
    *header = (struct header){.codec = format->codec, .orientation = 1};
    if (!format->codec->read_header(file, header, error))
        return false;
    int32_t width = header->width, height = header->height;
    if (width == 0 || height == 0)
        return fail(error, AUGD_BAD_SAMPLE, "the %s file is damaged: it has no pixels", format->name);
    if (width > LIMIT_SIDE || height > LIMIT_SIDE || (int64_t)width * height > LIMIT_PIXELS)
        return fail(error, AUGD_OVER_LIMIT,
                    "the %s file is %d pixels wide and %d high, over the limit of %d a side or %d in all",
                    format->name, width, height, LIMIT_SIDE, LIMIT_PIXELS);
    if (file->size < header->least_size)
        return fail(error, AUGD_BAD_SAMPLE, "the %s file is truncated: %zu bytes cannot hold %d by %d pixels",
                    format->name, file->size, width, height);
    return true;
}

static bool needs_converting(const struct source *source) {
    return source->orientation != 1 || source->header.channels != source->info.channels;
}

static bool describe(struct source *source, struct augd_error *error) {
    const struct header *header = &source->header;
    if (!read_header(&source->file, &source->header, error))
        return false;
    source->orientation = source->file.ignore_exif ? 1 : header->orientation;
    struct rect size =
        stored_window((struct rect){0, 0, header->width, header->height}, source->orientation, 0, 0);
    source->info = (struct image_info){.width = size.width,
                                       .height = size.height,
                                       .channels = mode_channels(source->file.mode, header->own_channels),
                                       .type = header->type,
                                       .orientation = header->orientation,
                                       .cost_ns = header->cost_ns};
    size_t plane = (size_t)header->width * (size_t)header->height * type_size(header->type);
    size_t planes = (size_t)header->channels + (needs_converting(source) ? source->info.channels : 0);
    source->info.memory = source->file.size + header->working_bytes + planes * plane;
    return true;
}

bool decode_probe(const struct encoded *file, struct image_info *info, struct augd_error *error) {
    struct source source = {.file = *file};
    if (!describe(&source, error))
        return false;
    *info = source.info;
    return true;
}

struct decoder *decoder_create(struct cache *cache) {
    struct decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder || !cache)
        return decoder;
    decoder->cache = cache;
    decoder->hasher = cache_hasher_create(cache);
    if (decoder->hasher)
        return decoder;
    free(decoder);
    return NULL;
}

void decoder_destroy(struct decoder *decoder) {
    if (!decoder)
        return;
    cache_hasher_destroy(decoder->hasher);
    free(decoder->copy.bytes);
    free(decoder->stored.bytes);
    free(decoder->spare.bytes);
    free(decoder);
}

static bool reserve(struct buffer *buffer, size_t size, struct augd_error *error) {
    if (!buffer->bytes || buffer->size < size) {
        free(buffer->bytes);
        buffer->bytes = malloc(size);
        buffer->size = buffer->bytes ? size : 0;
    }
    if (!buffer->bytes)
        fail(error, AUGD_NO_MEMORY, "no memory to decode the file");
    return buffer->bytes != NULL;
}

static void trim(struct buffer *buffer) {
    if (buffer->size <= KEPT_BYTES)
        return;
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

// The smallest part of the stored image that the codec can decode with `window` in it exact.
static struct rect covering_region(const struct source *source, struct rect window) {
    const struct header *header = &source->header;
    // Whether a colour file is a valid mask depends on all of its pixels.
    if (header->crop.step == 0 || source->file.mode == DECODE_MASK)
        return (struct rect){0, 0, header->width, header->height};
    int32_t right = window.x + window.width + header->crop.margin;
    right = right < NARROWEST_REGION ? NARROWEST_REGION : right;
    right = right > header->width ? header->width : right;
    int32_t left = window.x - header->crop.margin;
    left = left > right - NARROWEST_REGION ? right - NARROWEST_REGION : left;
    left = left < 0 ? 0 : left - left % header->crop.step;
    return (struct rect){left, window.y, right - left, window.height};
}

static struct augd_tensor packed(const struct source *source, void *pixels, struct rect size,
                                 int32_t channels) {
    return tensor_packed(pixels, source->info.type, size.height, size.width, channels, AUGD_HWC);
}

static size_t room_for(const struct source *source, struct rect window) {
    if (!needs_converting(source))
        window = covering_region(source, window);
    struct augd_tensor tensor = packed(source, NULL, window, source->info.channels);
    return tensor_bytes(&tensor);
}

// Decodes into `pixels`, which has room_for() the window. The whole image comes out packed.
static bool decode_into(struct decoder *decoder, const struct source *source, struct rect window,
                        uint8_t *pixels, struct augd_tensor *view, struct augd_error *error) {
    const struct header *header = &source->header;
    struct rect wanted = stored_window(window, source->orientation, header->width, header->height);
    struct rect region = covering_region(source, wanted);
    struct augd_tensor stored = packed(source, pixels, region, header->channels);
    if (needs_converting(source)) {
        if (!reserve(&decoder->stored, tensor_bytes(&stored), error))
            return false;
        stored.data = decoder->stored.bytes;
    }
    struct decode_task task = {decoder->copy.bytes, source->file.size, source->file.mode, header, region,
                               stored.data};
    if (!header->codec->decode(&task, error))
        return false;
    if (header->cmyk)
        cmyk_to_rgba(&stored);
    if (source->file.mode == DECODE_MASK && !is_grey(&stored))
        return fail(error, AUGD_BAD_SAMPLE,
                    "the mask file holds colours, not labels; save it as a palette or grey PNG");
    wanted.x -= region.x;
    wanted.y -= region.y;
    *view = tensor_window(&stored, wanted);
    if (needs_converting(source)) {
        struct augd_tensor upright = upright_view(*view, source->orientation);
        *view = packed(source, pixels, window, source->info.channels);
        convert_pixels(&upright, view);
    }
    return true;
}

static bool decode_uncached(struct decoder *decoder, const struct source *source, struct rect window,
                            struct decoded *out, struct augd_error *error) {
    if (!reserve(&decoder->spare, room_for(source, window), error))
        return false;
    out->buffer = decoder->spare.bytes;
    out->buffer_size = decoder->spare.size;
    decoder->spare = (struct buffer){0};
    return decode_into(decoder, source, window, out->buffer, &out->view, error);
}

static bool decode_through_cache(struct decoder *decoder, const struct source *source, struct rect window,
                                 struct decoded *out, struct augd_error *error) {
    struct rect whole = {0, 0, source->info.width, source->info.height};
    uint8_t variant = (uint8_t)(source->file.mode << 4 | source->orientation);
    struct cache_key key;
    if (!cache_hash(decoder->hasher, source->file.bytes, source->file.size, variant, &key))
        return fail(error, AUGD_NO_MEMORY, "no memory to hash the file");
    enum cache_outcome outcome = cache_lookup(decoder->cache, key, room_for(source, whole), &out->entry);
    if (outcome == CACHE_BYPASS)
        return decode_uncached(decoder, source, window, out, error);
    struct augd_tensor image = packed(source, cache_pixels(out->entry), whole, source->info.channels);
    out->view = tensor_window(&image, window);
    if (outcome == CACHE_HIT)
        return true;
    bool done = decode_into(decoder, source, whole, image.data, &image, error);
    cache_filled(out->entry, done);
    return done;
}

// Everything from here on reads the copy, so the client can no longer change what was checked.
static bool copy_and_recheck(struct decoder *decoder, struct source *source, const struct image_info *probed,
                             struct augd_error *error) {
    if (!reserve(&decoder->copy, source->file.size, error))
        return false;
    source->file.bytes = memcpy(decoder->copy.bytes, source->file.bytes, source->file.size);
    if (!describe(source, error))
        return false;
    const struct image_info *info = &source->info;
    if (info->width != probed->width || info->height != probed->height ||
        info->channels != probed->channels || info->type != probed->type ||
        info->orientation != probed->orientation || info->memory > probed->memory)
        return fail(error, AUGD_BAD_SAMPLE, "the file's bytes changed while the request was running");
    return true;
}

bool decode_window(struct decoder *decoder, const struct encoded *file, const struct image_info *info,
                   struct rect window, struct decoded *out, struct augd_error *error) {
    struct source source = {.file = *file};
    bool empty = window.width <= 0 || window.height <= 0;
    if (empty)
        window = (struct rect){0, 0, 1, 1};
    *out = (struct decoded){0};
    bool done =
        copy_and_recheck(decoder, &source, info, error) &&
        (decoder->cache ? decode_through_cache : decode_uncached)(decoder, &source, window, out, error);
    trim(&decoder->copy);
    trim(&decoder->stored);
    if (!done)
        decoded_release(decoder, out);
    if (empty)
        out->view.width = out->view.height = 0;
    return done;
}

void decoded_release(struct decoder *decoder, struct decoded *decoded) {
    if (decoded->entry)
        cache_release(decoded->entry);
    if (decoder && decoded->buffer_size > decoder->spare.size && decoded->buffer_size <= KEPT_BYTES) {
        free(decoder->spare.bytes);
        decoder->spare = (struct buffer){decoded->buffer, decoded->buffer_size};
    } else {
        free(decoded->buffer);
    }
    *decoded = (struct decoded){0};
}
