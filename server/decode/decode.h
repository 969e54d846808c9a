// Encoded files (JPEG, PNG, WebP, told apart by content) to pixels.
#pragma once

#include <stdbool.h>

#include "proto/tensor.h"
#include "server/decode/cache.h"

enum decode_mode {
    DECODE_RGB,
    DECODE_GREY,
    DECODE_RGBA,
    DECODE_UNCHANGED, // the file's own channels; palettes and CMYK become RGB or RGBA
    DECODE_MASK, // one channel of stored labels: palette indices or unscaled grey; colour files are refused
};

// The bytes may be in memory that a client rewrites at any time: that can fail its sample, and nothing else.
struct encoded {
    const uint8_t *bytes;
    size_t size;
    enum decode_mode mode;
    bool ignore_exif;
};

struct image_info {
    int32_t width, height, channels; // as decode_window() gives them, so after any EXIF turn
    enum augd_type type;             // AUGD_UINT8, or AUGD_UINT16 for a 16-bit PNG
    int32_t orientation;             // the file's own, 1 (upright) to 8, even under ignore_exif
    size_t memory;                   // the most that decode_window() takes outside the cache, for any window
    int64_t cost_ns;                 // a rough time to decode it whole, uncached
};

// Reads the headers only, in about a microsecond; any thread. Damage further on fails in decode_window().
bool decode_probe(const struct encoded *file, struct image_info *info, struct augd_error *error);

// One thread's codecs and buffers. `cache` may be NULL and outlives the decoder. NULL when memory runs out.
struct decoder *decoder_create(struct cache *cache);
void decoder_destroy(struct decoder *decoder);

// Read-only pixels, with strides of any sign. A decoder can have any number out at once. Zeroed, it holds
// nothing.
struct decoded {
    struct augd_tensor view;
    struct cache_entry *entry; // private: the pixels belong to the cache,
    void *buffer;              // or to this
    size_t buffer_size;
};

// Gives `window` of the image that decode_probe() described as `info`; fails if the file no longer fits that.
// Neither the pixels nor failure depend on the window or the cache. An empty window only checks the file.
// May wait for another thread that is decoding the same file. On failure `out` holds nothing.
bool decode_window(struct decoder *decoder, const struct encoded *file, const struct image_info *info,
                   struct rect window, struct decoded *out, struct augd_error *error);

// Any thread, before the cache is destroyed. `decoder` is the calling thread's own, to reuse the buffer, or
// NULL.
void decoded_release(struct decoder *decoder, struct decoded *decoded);
