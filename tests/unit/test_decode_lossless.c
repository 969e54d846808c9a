// PNG and lossless WebP, where the reference is the pixels that went in.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/support/encode.h"
#include "tests/support/suite.h"

enum { WIDTH = 37, HEIGHT = 21, PIXELS = WIDTH * HEIGHT, PNG_WIDTH_AT = 16 };

static const struct rect window = {5, 3, 30, 11};

static void assert_decodes_to(struct file file, enum decode_mode mode, void *pixels, enum augd_type type,
                              int32_t channels) {
    struct decoder *decoder = decoder_create(NULL);
    struct augd_tensor whole = tensor_packed(pixels, type, HEIGHT, WIDTH, channels, AUGD_HWC);
    struct augd_tensor expected = tensor_window(&whole, window);
    struct decoded image;
    struct augd_error error;
    ck_assert_msg(decode_file(decoder, file, mode, &window, &image, &error), "%s", error.message);
    assert_same_pixels(&image.view, &expected);
    decoded_release(NULL, &image);
    decoder_destroy(decoder);
}

START_TEST(png_keeps_its_channels_and_depth_when_unchanged) {
    int32_t channels = _i % 4 + 1, bytes = _i / 4 % 2 + 1;
    struct augd_tensor image = make_picture(WIDTH, HEIGHT, channels * bytes, 1);
    struct png_options options = {.depth = 8 * bytes, .interlaced = _i / 8};
    struct file file = encode_png(image.data, WIDTH, HEIGHT, channels, options);
    assert_decodes_to(file, DECODE_UNCHANGED, image.data, bytes == 2 ? AUGD_UINT16 : AUGD_UINT8, channels);
    free(file.bytes);
    free(image.data);
}
END_TEST

START_TEST(sixteen_bit_grey_becomes_sixteen_bit_colour) {
    uint16_t grey[PIXELS], rgb[PIXELS][3], rgba[PIXELS][4];
    for (int i = 0; i < PIXELS; i++) {
        for (int c = 0; c < 3; c++)
            grey[i] = rgb[i][c] = rgba[i][c] = (uint16_t)(i * 83);
        rgba[i][3] = UINT16_MAX;
    }
    struct file file = encode_png(grey, WIDTH, HEIGHT, 1, (struct png_options){.depth = 16});
    assert_decodes_to(file, DECODE_RGB, rgb, AUGD_UINT16, 3);
    assert_decodes_to(file, DECODE_RGBA, rgba, AUGD_UINT16, 4);
    assert_decodes_to(file, DECODE_MASK, grey, AUGD_UINT16, 1);
    free(file.bytes);
}
END_TEST

START_TEST(masks_are_stored_labels_and_images_are_colours) {
    int depth = 1 << _i % 4, stride = (WIDTH * depth + 7) / 8;
    struct png_options options = {.depth = depth, .palette = _i / 4 % 2, .interlaced = _i / 8};
    uint8_t rows[PIXELS] = {0}, labels[PIXELS], rgba[PIXELS][4];
    for (int i = 0; i < PIXELS; i++) {
        int label = i * 7 / 3 % (1 << depth), bit = i % WIDTH * depth,
            grey = label * 255 / ((1 << depth) - 1);
        labels[i] = label;
        rows[i / WIDTH * stride + bit / 8] |= label << (8 - depth - bit % 8);
        memcpy(rgba[i],
               options.palette ? (uint8_t[]){label, 255 - label, 3 * label, 2 * label}
                               : (uint8_t[]){grey, grey, grey, 255},
               4);
    }
    struct file file = encode_png(rows, WIDTH, HEIGHT, 1, options);
    assert_decodes_to(file, DECODE_MASK, labels, AUGD_UINT8, 1);
    assert_decodes_to(file, DECODE_RGBA, rgba, AUGD_UINT8, 4);
    free(file.bytes);
}
END_TEST

static struct file encode_rgb(const struct augd_tensor *image, bool webp) {
    return webp ? encode_lossless_webp(image)
                : encode_png(image->data, WIDTH, HEIGHT, 3, (struct png_options){0});
}

START_TEST(a_colour_mask_is_refused_unless_it_is_grey) {
    struct augd_tensor image = make_picture(WIDTH, HEIGHT, 3, 1);
    uint8_t labels[PIXELS], *rgb = image.data;
    for (int i = 0; i < PIXELS * 3; i++)
        labels[i / 3] = rgb[i] = (uint8_t)(i / 3);
    struct file grey = encode_rgb(&image, _i);
    assert_decodes_to(grey, DECODE_MASK, labels, AUGD_UINT8, 1);
    rgb[PIXELS * 3 - 1]++;
    struct file colour = encode_rgb(&image, _i);
    assert_refused(colour, DECODE_MASK, "colours, not labels");
    assert_decodes_to(colour, DECODE_RGB, rgb, AUGD_UINT8, 3);
    free(colour.bytes);
    free(grey.bytes);
    free(rgb);
}
END_TEST

START_TEST(a_file_cut_in_its_pixels_is_truncated) {
    enum { SIGNATURE = 12, END_CHUNK = 12 };
    struct augd_tensor image = make_picture(WIDTH, HEIGHT, 3, 1);
    struct file file = encode_rgb(&image, _i);
    for (size_t size = SIGNATURE; size < file.size - END_CHUNK; size++)
        assert_refused((struct file){file.bytes, size}, DECODE_RGB, "truncated");
    free(file.bytes);
    free(image.data);
}
END_TEST

START_TEST(a_damaged_png_fails_whatever_the_window) {
    struct augd_tensor image = make_picture(WIDTH, HEIGHT, 3, 1);
    struct file file = encode_rgb(&image, false);
    file.bytes[file.size - 40] ^= 0x55;
    assert_refused(file, DECODE_RGB, "cannot be decoded");
    memcpy(file.bytes + PNG_WIDTH_AT, (uint8_t[]){0, 0, 0x30, 0, 0, 0, 0x30, 0}, 8);
    assert_refused(file, DECODE_RGB, "cannot hold 12288 by 12288 pixels");
    memcpy(file.bytes + PNG_WIDTH_AT, (uint8_t[]){0x7F, 0, 0, 0, 0x7F, 0, 0, 0}, 8);
    assert_refused(file, DECODE_RGB, "over the limit");
    free(file.bytes);
    free(image.data);
}
END_TEST

static long pages_touched(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

START_TEST(compressed_text_is_never_inflated) {
    struct augd_tensor image = make_picture(WIDTH, HEIGHT, 3, 1);
    struct file file = encode_png(image.data, WIDTH, HEIGHT, 3, (struct png_options){.text_bytes = 48 << 20});
    long before = pages_touched();
    assert_decodes_to(file, DECODE_RGB, image.data, AUGD_UINT8, 3);
    ck_assert_int_lt(pages_touched() - before, 1000);
    free(file.bytes);
    free(image.data);
}
END_TEST

START_TEST(other_files_are_named) {
    assert_refused((struct file){NULL, 0}, DECODE_RGB, "empty");
    assert_refused((struct file){(uint8_t[]){0xFF}, 1}, DECODE_RGB, "not JPEG, PNG or WebP");
    assert_refused((struct file){(uint8_t[]){"GIF89a"}, 6}, DECODE_RGB, "GIF");
    assert_refused((struct file){(uint8_t[]){"<!DOCTYPE html>"}, 15}, DECODE_RGB, "HTML");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("decode PNG and WebP");
    TCase *cases = tcase_create("files");
    tcase_add_loop_test(cases, png_keeps_its_channels_and_depth_when_unchanged, 0, 16);
    tcase_add_test(cases, sixteen_bit_grey_becomes_sixteen_bit_colour);
    tcase_add_loop_test(cases, masks_are_stored_labels_and_images_are_colours, 0, 16);
    tcase_add_loop_test(cases, a_colour_mask_is_refused_unless_it_is_grey, 0, 2);
    tcase_add_loop_test(cases, a_file_cut_in_its_pixels_is_truncated, 0, 2);
    tcase_add_test(cases, a_damaged_png_fails_whatever_the_window);
    tcase_add_test(cases, compressed_text_is_never_inflated);
    tcase_add_test(cases, other_files_are_named);
    suite_add_tcase(suite, cases);
    return suite;
}
