#include "tests/support/encode.h"

#include <check.h>
#include <spng.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <webp/encode.h>

#include <jpeglib.h> // after stdio.h

struct augd_tensor make_picture(int32_t width, int32_t height, int32_t channels, unsigned seed) {
    uint8_t *pixels = malloc((size_t)width * height * channels), *next = pixels;
    ck_assert_ptr_nonnull(pixels);
    for (int32_t y = 0; y < height; y++)
        for (int32_t x = 0; x < width; x++)
            for (int32_t c = 0; c < channels; c++) {
                int patch = (x / 11 + y / 13) % 4, noise = rand_r(&seed) >> 8;
                *next++ = patch == 0   ? noise
                          : patch == 1 ? x * (c + 1) + y + noise % 16
                                       : patch * 60 + c * 20;
            }
    return tensor_packed(pixels, AUGD_UINT8, height, width, channels, AUGD_HWC);
}

static void set_jpeg_options(j_compress_ptr jpeg, struct jpeg_options options) {
    static const jpeg_scan_info separate[] = {
        {1, {0}, 0, 63, 0, 0}, {1, {1}, 0, 63, 0, 0}, {1, {2}, 0, 63, 0, 0}};
    jpeg_set_defaults(jpeg);
    if (options.ycck)
        jpeg_set_colorspace(jpeg, JCS_YCCK);
    jpeg_set_quality(jpeg, options.quality ? options.quality : 90, TRUE);
    for (int c = 0; c < jpeg->num_components; c++) {
        int sampling = c < 3 && options.sampling[c] ? options.sampling[c] : 0x11;
        jpeg->comp_info[c].h_samp_factor = sampling >> 4;
        jpeg->comp_info[c].v_samp_factor = sampling & 15;
    }
    jpeg->restart_interval = options.restart_units;
    jpeg->arith_code = options.arithmetic;
    jpeg->optimize_coding = options.optimised && !options.arithmetic;
    if (options.progressive) {
        jpeg_simple_progression(jpeg);
    } else if (options.separate_scans && jpeg->num_components == 3) {
        jpeg->scan_info = separate;
        jpeg->num_scans = 3;
    }
}

struct file encode_jpeg(const struct augd_tensor *image, struct jpeg_options options) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    uint8_t *bytes = NULL;
    unsigned long size = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg.image_width = image->width;
    jpeg.image_height = image->height;
    jpeg.input_components = image->channels;
    jpeg.in_color_space = image->channels == 1 ? JCS_GRAYSCALE : image->channels == 3 ? JCS_RGB : JCS_CMYK;
    set_jpeg_options(&jpeg, options);
    jpeg_start_compress(&jpeg, TRUE);
    uint8_t exif[] = "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0";
    exif[25] = (uint8_t)options.orientation;
    if (options.orientation)
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    for (int32_t y = 0; y < image->height; y++)
        jpeg_write_scanlines(&jpeg, (JSAMPROW[]){tensor_at(image, 0, y, 0)}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return (struct file){bytes, size};
}

static void set_palette(spng_ctx *png, int depth) {
    struct spng_plte palette = {.n_entries = 1U << depth};
    struct spng_trns alpha = {.n_type3_entries = palette.n_entries};
    for (uint32_t i = 0; i < palette.n_entries; i++) {
        palette.entries[i] = (struct spng_plte_entry){.red = i, .green = 255 - i, .blue = 3 * i};
        alpha.type3_alpha[i] = 2 * i;
    }
    ck_assert_int_eq(spng_set_plte(png, &palette), 0);
    ck_assert_int_eq(spng_set_trns(png, &alpha), 0);
}

struct file encode_png(const void *rows, int32_t width, int32_t height, int32_t channels,
                       struct png_options options) {
    static const uint8_t colour_types[] = {[1] = SPNG_COLOR_TYPE_GRAYSCALE,
                                           SPNG_COLOR_TYPE_GRAYSCALE_ALPHA,
                                           SPNG_COLOR_TYPE_TRUECOLOR,
                                           SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};
    struct spng_ihdr header = {.width = width,
                               .height = height,
                               .bit_depth = options.depth ? options.depth : 8,
                               .color_type =
                                   options.palette ? SPNG_COLOR_TYPE_INDEXED : colour_types[channels],
                               .interlace_method = options.interlaced};
    spng_ctx *png = spng_ctx_new(SPNG_CTX_ENCODER);
    spng_set_option(png, SPNG_ENCODE_TO_BUFFER, 1);
    ck_assert_int_eq(spng_set_ihdr(png, &header), 0);
    if (options.palette)
        set_palette(png, header.bit_depth);
    struct spng_text text = {.keyword = "Comment", .type = SPNG_ZTXT, .length = options.text_bytes};
    text.text = calloc(options.text_bytes + 1, 1);
    memset(text.text, 'a', options.text_bytes);
    if (options.text_bytes)
        ck_assert_int_eq(spng_set_text(png, &text, 1), 0);
    size_t size = ((size_t)width * channels * header.bit_depth + 7) / 8 * height;
    ck_assert_int_eq(spng_encode_image(png, rows, size, SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE), 0);
    int status;
    struct file file;
    file.bytes = spng_get_png_buffer(png, &file.size, &status);
    spng_ctx_free(png);
    free(text.text);
    return file;
}

struct file encode_lossless_webp(const struct augd_tensor *image) {
    struct file file;
    file.size =
        WebPEncodeLosslessRGB(image->data, image->width, image->height, (int)image->row_stride, &file.bytes);
    ck_assert_uint_gt(file.size, 0);
    return file;
}

bool decode_file(struct decoder *decoder, struct file file, enum decode_mode mode, const struct rect *window,
                 struct decoded *out, struct augd_error *error) {
    struct encoded encoded = {.bytes = file.bytes, .size = file.size, .mode = mode};
    struct image_info info;
    *out = (struct decoded){0};
    return decode_probe(&encoded, &info, error) &&
           decode_window(decoder, &encoded, &info,
                         window ? *window : (struct rect){0, 0, info.width, info.height}, out, error);
}

void assert_refused(struct file file, enum decode_mode mode, const char *words) {
    struct decoder *decoder = decoder_create(NULL);
    struct decoded image;
    struct augd_error error;
    const struct rect *windows[] = {NULL, &(struct rect){0, 0, 1, 1}, &(struct rect){0}};
    for (int i = 0; i < 3; i++) {
        ck_assert_msg(!decode_file(decoder, file, mode, windows[i], &image, &error), "wanted '%s'", words);
        ck_assert_msg(strstr(error.message, words), "'%s' lacks '%s'", error.message, words);
    }
    decoder_destroy(decoder);
}

void assert_same_pixels(const struct augd_tensor *actual, const struct augd_tensor *expected) {
    ck_assert(actual->type == expected->type && actual->channels == expected->channels);
    ck_assert(actual->width == expected->width && actual->height == expected->height);
    size_t size = type_size(actual->type);
    for (int32_t y = 0; y < actual->height; y++)
        for (int32_t x = 0; x < actual->width; x++)
            for (int32_t c = 0; c < actual->channels; c++)
                if (memcmp(tensor_at(actual, x, y, c), tensor_at(expected, x, y, c), size) != 0)
                    ck_abort_msg("differs at x %d, y %d of %d by %d", x, y, actual->width, actual->height);
}

struct rect random_window(int32_t width, int32_t height, unsigned *seed) {
    struct rect window = {.x = rand_r(seed) % width};
    window.y = rand_r(seed) % height;
    window.width = 1 + rand_r(seed) % (width - window.x);
    window.height = 1 + rand_r(seed) % (height - window.y);
    if (rand_r(seed) % 4 == 0)
        window.width = 1;
    return window;
}
