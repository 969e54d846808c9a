// The reference is libjpeg's plain decode of the whole file.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h> // after stdio.h

#include "proto/bounds.h"
#include "tests/support/encode.h"
#include "tests/support/suite.h"

enum { FRAME = 0xC0, PROGRESSIVE_FRAME = 0xC2, HUFFMAN_TABLE = 0xC4, SCAN = 0xDA, QUANTISER_TABLE = 0xDB };

static struct decoder *decoder;
static struct augd_error error;

static void set_up(void) {
    decoder = decoder_create(NULL);
}

static void tear_down(void) {
    decoder_destroy(decoder);
}

static void stay_quiet(j_common_ptr jpeg) {
    (void)jpeg;
}

static struct augd_tensor reference(struct file file) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    errors.output_message = stay_quiet;
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, file.bytes, file.size);
    jpeg_read_header(&jpeg, TRUE);
    jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    struct augd_tensor image = make_picture((int32_t)jpeg.output_width, (int32_t)jpeg.output_height, 3, 0);
    for (int32_t y = 0; y < image.height; y++)
        jpeg_read_scanlines(&jpeg, (JSAMPROW[]){tensor_at(&image, 0, y, 0)}, 1);
    jpeg_destroy_decompress(&jpeg);
    return image;
}

static struct file make_jpeg(int32_t width, int32_t height, int32_t channels, struct jpeg_options options) {
    struct augd_tensor image = make_picture(width, height, channels, width);
    struct file file = encode_jpeg(&image, options);
    free(image.data);
    return file;
}

static uint8_t *find_marker(struct file file, int marker, int skip) {
    for (size_t i = 0; i + 1 < file.size; i++)
        if (file.bytes[i] == 0xFF && file.bytes[i + 1] == marker && skip-- == 0)
            return file.bytes + i;
    ck_abort_msg("no marker %x", marker);
    return file.bytes;
}

static void assert_windows_match(struct file file, const struct augd_tensor *expected, unsigned seed) {
    struct rect window = {0, 0, expected->width, expected->height};
    for (int i = 0; i < 12; i++, window = random_window(expected->width, expected->height, &seed)) {
        struct decoded part;
        ck_assert_msg(decode_file(decoder, file, DECODE_RGB, &window, &part, &error), "%s", error.message);
        struct augd_tensor wanted = tensor_window(expected, window);
        assert_same_pixels(&part.view, &wanted);
        decoded_release(decoder, &part);
    }
}

static void assert_matches_libjpeg(struct file file, unsigned seed) {
    struct augd_tensor expected = reference(file);
    assert_windows_match(file, &expected, seed);
    free(expected.data);
}

static struct jpeg_options random_options(int kind, unsigned *seed) {
    static const int samplings[][3] = {{0x11}, {0x21}, {0x22}, {0x12},
                                       {0x41}, {0x31}, {0x14}, {0x22, 0x21, 0x12}};
    static const int qualities[] = {30, 75, 95, 100};
    struct jpeg_options options = {.quality = qualities[rand_r(seed) % 4]};
    memcpy(options.sampling, samplings[kind], sizeof options.sampling);
    options.restart_units = rand_r(seed) % 3 ? 0 : 1 + rand_r(seed) % 40;
    options.optimised = rand_r(seed) % 2;
    options.progressive = rand_r(seed) % 3 == 0;
    options.arithmetic = rand_r(seed) % 12 == 0;
    options.separate_scans = rand_r(seed) % 12 == 0;
    return options;
}

START_TEST(every_window_equals_the_whole_decode) {
    unsigned seed = _i;
    for (int i = 0; i < 60; i++) {
        int32_t most = i % 4 ? 240 : 20, width = 1 + rand_r(&seed) % most, height = 1 + rand_r(&seed) % most;
        struct file file = make_jpeg(width, height, i % 5 ? 3 : 1, random_options(_i, &seed));
        assert_matches_libjpeg(file, seed);
        free(file.bytes);
    }
}
END_TEST

// Changes bytes of the scan without making or breaking a marker.
static void damage_scan(struct file file, unsigned *seed) {
    uint8_t *start = find_marker(file, SCAN, 0) + 16;
    for (int i = 0; i < 8; i++) {
        uint8_t *at = start + rand_r(seed) % (file.bytes + file.size - 2 - start);
        if (at[-1] != 0xFF && at[0] != 0xFF)
            *at = rand_r(seed) % 0xFF;
    }
}

START_TEST(damaged_data_decodes_as_in_libjpeg) {
    unsigned seed = 1;
    for (int i = 0; i < 60; i++) {
        struct jpeg_options options = {.quality = 95, .sampling = {i % 2 ? 0x22 : 0x11}, .optimised = i % 3};
        struct file file = make_jpeg(150, 130, 3, options);
        damage_scan(file, &seed);
        if (i % 4 == 0) { // the data stops early, but the file is complete
            file.size -= rand_r(&seed) % (file.size / 3);
            memcpy(file.bytes + file.size - 2, (uint8_t[]){0xFF, JPEG_EOI}, 2);
        }
        assert_matches_libjpeg(file, seed);
        free(file.bytes);
    }
}
END_TEST

START_TEST(damaged_markers_give_the_same_result_for_every_window) {
    unsigned seed = 2;
    for (int i = 0; i < 150; i++) {
        struct file file = make_jpeg(160, 120, i % 7 ? 3 : 1, random_options(i % 8, &seed));
        damage_scan(file, &seed);
        uint8_t *at = file.bytes + file.size / 2 + rand_r(&seed) % (file.size / 3);
        if (i % 3)
            memcpy(at, (uint8_t[]){0xFF, i % 3 == 1 ? JPEG_RST0 + rand_r(&seed) % 8 : rand_r(&seed)}, 2);
        struct decoded whole;
        if (decode_file(decoder, file, DECODE_RGB, NULL, &whole, &error))
            assert_windows_match(file, &whole.view, seed);
        else
            assert_refused(file, DECODE_RGB, error.message);
        decoded_release(decoder, &whole);
        free(file.bytes);
    }
}
END_TEST

START_TEST(a_progressive_file_without_its_last_scans_is_smoothed_alike_in_every_window) {
    for (int scans = 1; scans < 10; scans++) {
        struct file file =
            make_jpeg(300, 190, 3, (struct jpeg_options){.sampling = {0x22}, .progressive = true});
        find_marker(file, SCAN, scans)[1] = JPEG_EOI;
        assert_matches_libjpeg(file, scans);
        free(file.bytes);
    }
}
END_TEST

START_TEST(a_file_cut_anywhere_is_truncated) {
    struct file file = make_jpeg(40, 40, 3, (struct jpeg_options){.progressive = _i, .orientation = 6});
    for (size_t size = 3; size < file.size; size++)
        assert_refused((struct file){file.bytes, size}, DECODE_RGB, "truncated");
    free(file.bytes);
}
END_TEST

START_TEST(bytes_after_the_end_are_ignored) {
    struct file file = make_jpeg(200, 100, 3, (struct jpeg_options){0});
    struct augd_tensor expected = reference(file);
    struct file twice = {malloc(2 * file.size), 2 * file.size - 9};
    memcpy(mempcpy(twice.bytes, file.bytes, file.size), file.bytes, file.size);
    assert_windows_match(twice, &expected, 1);
    free(twice.bytes);
    free(expected.data);
    free(file.bytes);
}
END_TEST

START_TEST(scans_are_limited) {
    static const uint8_t scan[] = {0xFF, SCAN, 0, 8, 1, 1, 0, 1, 63, 0};
    struct file file = make_jpeg(16, 16, 1, (struct jpeg_options){.progressive = true}); // six scans
    file.bytes = realloc(file.bytes, file.size + LIMIT_JPEG_SCANS * sizeof scan);
    for (int scans = 7; scans <= LIMIT_JPEG_SCANS + 1; scans++) {
        memcpy(mempcpy(file.bytes + file.size - 2, scan, sizeof scan), (uint8_t[]){0xFF, JPEG_EOI}, 2);
        file.size += sizeof scan;
        if (scans == LIMIT_JPEG_SCANS)
            assert_matches_libjpeg(file, 1);
    }
    assert_refused(file, DECODE_RGB, "limit of 100 scans");
    free(file.bytes);
}
END_TEST

static const struct {
    uint8_t frame[7]; // marker, length, bits, height, high byte of the width
    const char *words;
} bad_frames[] = {
    {{PROGRESSIVE_FRAME, 0, 17, 8, 0x10, 0, 0x10}, "cannot hold 4112 by 4096 pixels"},
    {{PROGRESSIVE_FRAME, 0, 17, 8, 0x70, 0, 0x70}, "over the limit"},
    {{PROGRESSIVE_FRAME, 0, 17, 8, 0, 1, 0x80}, "over the limit"},
    {{PROGRESSIVE_FRAME, 0, 17, 12, 0, 16, 0}, "12-bit"},
    {{PROGRESSIVE_FRAME, 0, 17, 8, 0, 0, 0}, "DNL"},
    {{0xC3, 0, 17, 8, 0, 16, 0}, "lossless"},
    {{PROGRESSIVE_FRAME, 0, 9, 8, 0, 16, 0}, "no valid frame header"},
    {{JPEG_COM, 0, 17, 8, 0, 16, 0}, "no valid frame header"},
};

START_TEST(the_probe_refuses_a_bad_frame_by_name) {
    struct file file = make_jpeg(16, 16, 3, (struct jpeg_options){.progressive = true});
    memcpy(find_marker(file, PROGRESSIVE_FRAME, 0) + 1, bad_frames[_i].frame, sizeof bad_frames[_i].frame);
    struct image_info info;
    ck_assert(!decode_probe(&(struct encoded){.bytes = file.bytes, .size = file.size}, &info, &error));
    assert_refused(file, DECODE_RGB, bad_frames[_i].words);
    free(file.bytes);
}
END_TEST

START_TEST(a_file_never_borrows_tables_from_the_one_before) {
    struct file file = make_jpeg(200, 100, 3, (struct jpeg_options){0});
    assert_matches_libjpeg(file, 1);
    for (int i = 0; i < 4; i++) // as in a frame of motion JPEG, where the standard tables apply
        find_marker(file, HUFFMAN_TABLE, 0)[1] = JPEG_COM;
    assert_matches_libjpeg(file, 1);
    find_marker(file, QUANTISER_TABLE, 0)[1] = JPEG_COM;
    struct decoded image;
    ck_assert(!decode_file(decoder, file, DECODE_RGB, NULL, &image, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "Quantization table"));
    free(file.bytes);
}
END_TEST

START_TEST(cmyk_and_ycck_become_rgb) {
    uint8_t inverted[64][4];
    for (int i = 0; i < 64; i++)
        memcpy(inverted[i], (uint8_t[]){255, 128, 0, 200}, 4);
    struct augd_tensor image = tensor_packed(inverted, AUGD_UINT8, 8, 8, 4, AUGD_HWC);
    struct file file = encode_jpeg(&image, (struct jpeg_options){.quality = 100, .ycck = _i});
    struct decoded rgb;
    ck_assert(decode_file(decoder, file, DECODE_RGB, &(struct rect){2, 3, 4, 5}, &rgb, &error));
    ck_assert_int_eq(rgb.view.channels, 3);
    for (int c = 0; c < 3; c++)
        ck_assert_int_le(abs(*tensor_at(&rgb.view, 3, 4, c) - (200 - 100 * c)), 1);
    decoded_release(decoder, &rgb);
    free(file.bytes);
}
END_TEST

// The stored pixel that an upright one shows.
static const uint8_t *shown(const struct augd_tensor *stored, int orientation, int32_t x, int32_t y) {
    int32_t right = stored->width - 1, bottom = stored->height - 1;
    switch (orientation) {
    case 2: return tensor_at(stored, right - x, y, 0);
    case 3: return tensor_at(stored, right - x, bottom - y, 0);
    case 4: return tensor_at(stored, x, bottom - y, 0);
    case 5: return tensor_at(stored, y, x, 0);
    case 6: return tensor_at(stored, y, bottom - x, 0);
    case 7: return tensor_at(stored, right - y, bottom - x, 0);
    case 8: return tensor_at(stored, right - y, x, 0);
    default: return tensor_at(stored, x, y, 0);
    }
}

START_TEST(exif_turns_every_window_unless_ignored) {
    struct file file = make_jpeg(150, 100, 3, (struct jpeg_options){.sampling = {0x22}, .orientation = _i});
    bool swapped = _i >= 5 && _i <= 8;
    struct augd_tensor stored = reference(file);
    struct augd_tensor upright = make_picture(swapped ? 100 : 150, swapped ? 150 : 100, 3, 0);
    for (int32_t y = 0; y < upright.height; y++)
        for (int32_t x = 0; x < upright.width; x++)
            memcpy(tensor_at(&upright, x, y, 0), shown(&stored, _i, x, y), 3);
    assert_windows_match(file, &upright, _i);
    struct encoded ignored = {file.bytes, file.size, DECODE_RGB, true};
    struct image_info info;
    struct decoded image;
    ck_assert(decode_probe(&ignored, &info, &error));
    ck_assert_int_eq(info.orientation, _i >= 1 && _i <= 8 ? _i : 1);
    ck_assert(decode_window(decoder, &ignored, &info, (struct rect){0, 0, 150, 100}, &image, &error));
    assert_same_pixels(&image.view, &stored);
    decoded_release(decoder, &image);
    free(upright.data);
    free(stored.data);
    free(file.bytes);
}
END_TEST

START_TEST(a_file_swapped_after_its_probe_fails) {
    struct file file = make_jpeg(64, 64, 3, (struct jpeg_options){0});
    struct encoded encoded = {.bytes = file.bytes, .size = file.size};
    struct image_info info;
    struct decoded image;
    ck_assert(decode_probe(&encoded, &info, &error));
    uint8_t *frame = find_marker(file, FRAME, 0);
    if (_i)
        frame[1] = PROGRESSIVE_FRAME; // the same size, but more memory than was reserved
    else
        frame[6] = 32;
    ck_assert(!decode_window(decoder, &encoded, &info, (struct rect){0, 0, 64, 64}, &image, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "changed"));
    free(file.bytes);
}
END_TEST

START_TEST(large_progressive_files_fit_their_estimate) {
    static const int32_t sizes[][2] = {{LIMIT_SIDE, 17}, {17, LIMIT_SIDE}, {1201, 1201}};
    struct jpeg_options options = {.sampling = {_i ? 0x22 : 0x24}, .progressive = true};
    struct file file = make_jpeg(sizes[_i][0], sizes[_i][1], 3, options);
    struct decoded image;
    ck_assert_msg(decode_file(decoder, file, DECODE_RGB, NULL, &image, &error), "%s", error.message);
    decoded_release(decoder, &image);
    free(file.bytes);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("decode JPEG");
    TCase *cases = tcase_create("files");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_loop_test(cases, every_window_equals_the_whole_decode, 0, 8);
    tcase_add_test(cases, damaged_data_decodes_as_in_libjpeg);
    tcase_add_test(cases, damaged_markers_give_the_same_result_for_every_window);
    tcase_add_test(cases, a_progressive_file_without_its_last_scans_is_smoothed_alike_in_every_window);
    tcase_add_loop_test(cases, a_file_cut_anywhere_is_truncated, 0, 2);
    tcase_add_test(cases, bytes_after_the_end_are_ignored);
    tcase_add_test(cases, scans_are_limited);
    tcase_add_loop_test(cases, the_probe_refuses_a_bad_frame_by_name, 0,
                        sizeof bad_frames / sizeof *bad_frames);
    tcase_add_test(cases, a_file_never_borrows_tables_from_the_one_before);
    tcase_add_loop_test(cases, cmyk_and_ycck_become_rgb, 0, 2);
    tcase_add_loop_test(cases, exif_turns_every_window_unless_ignored, 0, 10);
    tcase_add_loop_test(cases, a_file_swapped_after_its_probe_fails, 0, 2);
    tcase_add_loop_test(cases, large_progressive_files_fit_their_estimate, 0, 3);
    suite_add_tcase(suite, cases);
    return suite;
}
