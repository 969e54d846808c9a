// Image files made for tests. A failure fails the test.
#pragma once

#include "server/decode/decode.h"

// From malloc.
struct file {
    uint8_t *bytes;
    size_t size;
};

// Packed HWC uint8 pixels with smooth, flat and noisy parts. The caller frees `data`.
struct augd_tensor make_picture(int32_t width, int32_t height, int32_t channels, unsigned seed);

struct jpeg_options {
    int quality;     // 0: 90
    int sampling[3]; // 0xHV for each component; 0: 0x11
    int restart_units;
    bool progressive, optimised, arithmetic, separate_scans;
    bool ycck; // for four channels, else CMYK
    int orientation;
};

struct file encode_jpeg(const struct augd_tensor *image, struct jpeg_options options);

struct png_options {
    int depth;                // 0: 8
    bool palette, interlaced; // palette entry i is (i, 255 - i, 3i) with alpha 2i
    size_t text_bytes;        // of a compressed comment
};

// `rows` are packed as PNG stores them, but with 16-bit values in host order.
struct file encode_png(const void *rows, int32_t width, int32_t height, int32_t channels,
                       struct png_options options);
struct file encode_lossless_webp(const struct augd_tensor *image);

// Probes the file and decodes `window` of it, or all of it for NULL.
bool decode_file(struct decoder *decoder, struct file file, enum decode_mode mode, const struct rect *window,
                 struct decoded *out, struct augd_error *error);
// Asserts that the whole file fails, with this in the message.
void assert_refused(struct file file, enum decode_mode mode, const char *words);
void assert_same_pixels(const struct augd_tensor *actual, const struct augd_tensor *expected);
struct rect random_window(int32_t width, int32_t height, unsigned *seed);
