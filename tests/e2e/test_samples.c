// What fails one sample, and that nothing but a sample itself decides its bytes. Loops are over engines.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/tensor.h"
#include "tests/support/daemon.h"
#include "tests/support/encode.h"
#include "tests/support/suite.h"

static const char CORNER[] = "[{\"op\": \"crop\", \"top\": 0, \"left\": 0, \"height\": 4, \"width\": 4}]";

static struct daemon start(int engine) {
    return DAEMON_START("--engine", engine ? "vulkan" : "cpu", "--gpu-memory", "32M");
}

static struct augd_image image_of(struct file file) {
    return (struct augd_image){.encoded = file.bytes, .encoded_size = file.size};
}

static void assert_good(const augd_result *result, size_t index) {
    const struct augd_outcome *outcome = augd_outcome(result, index);
    ck_assert_msg(outcome->status == AUGD_OK, "sample %zu: %s", index, outcome->cause);
}

START_TEST(a_bad_file_fails_alone_by_name_whatever_is_drawn) {
    static const char *const RECIPES[] = {
        "[]", CORNER, "[{\"op\": \"crop\", \"top\": 900, \"left\": 900, \"height\": 4, \"width\": 4}]"};
    struct copies copies = copies_make(4, 200, 150, NULL);
    struct file file = encode_jpeg(&copies.samples[0].image.tensor, (struct jpeg_options){0});
    copies.samples[0].image = copies.samples[3].image = image_of(file);
    copies.samples[1] =
        (struct augd_sample){image_of((struct file){file.bytes, file.size / 2}), .name = "cut.jpg"};
    copies.samples[2] = (struct augd_sample){image_of((struct file){file.bytes, 0}), .name = "empty.jpg"};
    struct daemon daemon = start(_i);
    for (size_t i = 0; i < sizeof RECIPES / sizeof *RECIPES; i++) {
        copies.request.recipe = RECIPES[i];
        augd_result *result = must_augment(daemon.client, &copies.request);
        ck_assert(same_outcome(augd_outcome(result, 0), augd_outcome(result, 3)));
        assert_sample_fails(result, 1, AUGD_BAD_SAMPLE, "cut.jpg: ");
        assert_sample_fails(result, 2, AUGD_BAD_SAMPLE, "empty.jpg: ");
        augd_free(result);
    }
    ck_assert_int_eq(daemon_stat(&daemon, "samples_failed"), 6);
    daemon_stop(&daemon);
    free(file.bytes);
    copies_free(&copies);
}
END_TEST

START_TEST(a_float_image_is_checked_outside_its_crop) {
    enum { SIDE = 16, COUNT = 5 };
    static const float LAST[COUNT] = {2, NAN, INFINITY, -INFINITY, 2.01f};
    static float pixels[COUNT][SIDE * SIDE * 3];
    struct augd_sample samples[COUNT] = {0};
    for (int i = 0; i < COUNT; i++) {
        pixels[i][SIDE * SIDE * 3 - 1] = LAST[i];
        samples[i].image.tensor = tensor_packed(pixels[i], AUGD_FLOAT32, SIDE, SIDE, 3, AUGD_HWC);
    }
    struct daemon daemon = start(_i);
    struct augd_request request = {.samples = samples, .count = COUNT, .recipe = CORNER};
    augd_result *result = must_augment(daemon.client, &request);
    assert_good(result, 0);
    for (size_t i = 1; i < 4; i++)
        assert_sample_fails(result, i, AUGD_BAD_SAMPLE, "NaN or infinity");
    assert_good(result, 4);
    augd_free(result);

    request.recipe = "[{\"op\": \"center_crop\", \"size\": 4}, {\"op\": \"gaussian_noise\", \"p\": 0.001}]";
    result = must_augment(daemon.client, &request);
    assert_good(result, 0);
    assert_sample_fails(result, 4, AUGD_BAD_SAMPLE, "divide it by 255");
    augd_free(result);
    daemon_stop(&daemon);
}
END_TEST

START_TEST(targets_on_a_turned_file_need_the_exif_option) {
    static const float BOX[] = {1, 2, 9, 8};
    struct copies copies = copies_make(2, 40, 20, "[]");
    struct file file = encode_jpeg(&copies.samples[0].image.tensor, (struct jpeg_options){.orientation = 6});
    copies.samples[0] = (struct augd_sample){.image = image_of(file)};
    copies.samples[1] = (struct augd_sample){.image = image_of(file), .boxes = BOX, .box_count = 1};
    struct daemon daemon = start(_i);
    for (enum augd_exif exif = AUGD_EXIF_AUTO; exif <= AUGD_EXIF_IGNORE; exif++) {
        copies.request.exif = exif;
        augd_result *result = must_augment(daemon.client, &copies.request);
        assert_good(result, 0);
        ck_assert_int_eq(augd_outcome(result, 0)->views->image.width, exif == AUGD_EXIF_IGNORE ? 40 : 20);
        if (exif == AUGD_EXIF_AUTO) {
            assert_sample_fails(result, 1, AUGD_BAD_SAMPLE, "EXIF orientation 6");
        } else {
            ck_assert(same_outcome(augd_outcome(result, 0), augd_outcome(result, 1)));
            ck_assert_mem_eq(augd_outcome(result, 1)->views->boxes, BOX, sizeof BOX);
        }
        augd_free(result);
    }
    daemon_stop(&daemon);
    free(file.bytes);
    copies_free(&copies);
}
END_TEST

START_TEST(a_bad_sample_fails_its_mixing_partner_and_no_other) {
    enum { COUNT = 8 };
    static float values[8 * 8 * 3] = {NAN};
    struct copies copies = copies_make(COUNT, 8, 8, "[{\"op\": \"mixup\"}]");
    struct daemon daemon = start(_i);
    augd_result *clean = must_augment(daemon.client, &copies.request);
    ck_assert_int_eq(augd_outcome(clean, 3)->views->partners[0], 4);

    // One fails as it is drawn, and three, of which two are partners, as they run.
    copies.samples[0].image = (struct augd_image){.encoded = "no picture", .encoded_size = 10};
    copies.samples[6].image.tensor = tensor_packed(values, AUGD_FLOAT32, 8, 8, 3, AUGD_HWC);
    copies.samples[2] = copies.samples[5] = copies.samples[6];
    augd_result *result = must_augment(daemon.client, &copies.request);
    assert_sample_fails(result, 7, AUGD_BAD_SAMPLE, "sample 0");
    assert_sample_fails(result, 1, AUGD_BAD_SAMPLE, "sample 6");
    ck_assert_str_eq(augd_outcome(result, 2)->cause, augd_outcome(result, 6)->cause);
    ck_assert_str_eq(augd_outcome(result, 5)->cause, augd_outcome(result, 6)->cause);
    for (size_t i = 3; i <= 4; i++)
        ck_assert(same_outcome(augd_outcome(result, i), augd_outcome(clean, i)));
    augd_free(result);
    augd_free(clean);
    daemon_stop(&daemon);
    copies_free(&copies);
}
END_TEST

START_TEST(a_batch_equals_its_samples_sent_alone_and_their_replay) {
    enum { COUNT = 12 };
    struct copies copies = copies_make(COUNT, 120, 90, "dino");
    struct file file = encode_jpeg(&copies.samples[0].image.tensor, (struct jpeg_options){0});
    for (size_t i = 0; i < COUNT; i += 2)
        copies.samples[i].image = image_of(file);
    copies.request.record = true;
    augd_result *batch = reference_result(&copies.request);
    struct augd_tensor first;
    for (int32_t view = 0; view < augd_outcome(batch, 0)->view_count; view++)
        ck_assert_uint_eq(augd_batch(batch, view, false, &first), COUNT);
    struct daemon daemon = start(_i);
    for (size_t i = 0; i < COUNT; i++) {
        struct augd_sample sample = copies.samples[i];
        struct augd_request alone = {
            .samples = &sample, .count = 1, .recipe = "dino", .seeds = &copies.seeds[i]};
        if (i % 3 == 0) {
            alone = (struct augd_request){.samples = &sample, .count = 1};
            sample.drawn = augd_outcome(batch, i)->drawn;
        }
        augd_result *result = must_augment(daemon.client, &alone);
        ck_assert(same_outcome(augd_outcome(result, 0), augd_outcome(batch, i)));
        augd_free(result);
    }
    augd_free(batch);
    daemon_stop(&daemon);
    free(file.bytes);
    copies_free(&copies);
}
END_TEST

START_TEST(a_bad_recipe_fails_the_request_and_a_bad_drawn_one_its_sample) {
    struct copies copies = copies_make(2, 8, 8, "[{\"op\": \"resise\"}]");
    struct daemon daemon = start(_i);
    assert_request_fails(daemon.client, &copies.request, AUGD_BAD_RECIPE, "resize");
    copies.request.count = 0;
    assert_request_fails(daemon.client, &copies.request, AUGD_BAD_RECIPE, "resize");
    copies.request.recipe = CORNER;
    augd_free(must_augment(daemon.client, &copies.request));
    copies.request.count = 2;
    copies.samples[1].drawn = "[{\"op\": \"resise\"}]";
    augd_result *result = must_augment(daemon.client, &copies.request);
    assert_good(result, 0);
    assert_sample_fails(result, 1, AUGD_BAD_RECIPE, "resize");
    augd_free(result);
    daemon_stop(&daemon);
    copies_free(&copies);
}
END_TEST

START_TEST(peak_angles_keeps_its_rows_in_order_across_units) {
    enum { ROWS = 9001, BINS = 36 };
    static float histograms[ROWS][BINS], angles[ROWS];
    for (int row = 0; row < ROWS; row++)
        histograms[row][row % 31] = 1;
    struct daemon daemon = start(_i);
    struct augd_error error;
    ck_assert_msg(augd_peak_angles(daemon.client, *histograms, ROWS, BINS, angles, &error), "%s",
                  error.message);
    double worst = 0;
    for (int row = 0; row < ROWS; row++)
        worst = fmax(worst, fabs(angles[row] - (2 * M_PI * (row % 31 + 0.5) / BINS - M_PI)));
    ck_assert_double_lt(worst, 1e-5);
    ck_assert_int_eq(daemon_stat(&daemon, _i ? "samples_vulkan" : "samples_cpu"), ROWS);
    ck_assert(augd_peak_angles(daemon.client, *histograms, 0, BINS, angles, &error));
    histograms[77][3] = NAN;
    ck_assert(!augd_peak_angles(daemon.client, *histograms, ROWS, BINS, angles, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "histogram 77"));
    daemon_stop(&daemon);
}
END_TEST

START_TEST(explain_gives_a_plan_or_a_cause_for_each_sample) {
    struct copies copies = copies_make(2, 64, 48, CORNER);
    copies.samples[1] =
        (struct augd_sample){{.encoded = "no picture", .encoded_size = 10}, .name = "notes.txt"};
    struct daemon daemon = start(_i);
    struct augd_error error;
    char *text = augd_explain(daemon.client, &copies.request, &error);
    ck_assert_msg(text, "%s", error.message);
    json_t *reply = json_loads(text, 0, NULL);
    const char *op, *plan, *cause;
    int dispatches;
    ck_assert_msg(json_unpack(reply, "{s[{s[{ss}]ss}{ss}]s{si}}", "samples", "drawn", "op", &op, "plan",
                              &plan, "error", &cause, "counts", "dispatches", &dispatches) == 0,
                  "%s", text);
    ck_assert_str_eq(op, "crop");
    ck_assert(strstr(plan, "gather") && strstr(cause, "notes.txt"));
    ck_assert_int_eq(dispatches, 1);
    ck_assert_int_eq(daemon_stat(&daemon, "samples"), 0);
    json_decref(reply);
    free(text);
    daemon_stop(&daemon);
    copies_free(&copies);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("samples");
    TCase *tests = tcase_create("samples");
    tcase_add_loop_test(tests, a_bad_file_fails_alone_by_name_whatever_is_drawn, 0, 2);
    tcase_add_loop_test(tests, a_float_image_is_checked_outside_its_crop, 0, 2);
    tcase_add_test(tests, targets_on_a_turned_file_need_the_exif_option);
    tcase_add_loop_test(tests, a_bad_sample_fails_its_mixing_partner_and_no_other, 0, 2);
    tcase_add_loop_test(tests, a_batch_equals_its_samples_sent_alone_and_their_replay, 0, 2);
    tcase_add_test(tests, a_bad_recipe_fails_the_request_and_a_bad_drawn_one_its_sample);
    tcase_add_loop_test(tests, peak_angles_keeps_its_rows_in_order_across_units, 0, 2);
    tcase_add_test(tests, explain_gives_a_plan_or_a_cause_for_each_sample);
    suite_add_tcase(suite, tests);
    return suite;
}
