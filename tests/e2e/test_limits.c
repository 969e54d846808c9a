// Limits on images, samples, work and memory: at each and past it, in a daemon whose memory is capped.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "proto/bounds.h"
#include "proto/clock.h"
#include "proto/tensor.h"
#include "tests/support/daemon.h"
#include "tests/support/encode.h"
#include "tests/support/suite.h"

enum { MIB = 1 << 20 };

static struct daemon capped;
static int64_t cap;

static void start(int memory_mib) {
    char memory[16];
    snprintf(memory, sizeof memory, "%dM", memory_mib);
    capped = DAEMON_START("--engine", "cpu", "--threads", "2", "--cache", "0", "--memory", memory);
    cap = (int64_t)memory_mib * MIB * 11 / 10;
    // The kernel's count takes in threads' stacks, touched or not.
    rlim_t most = (rlim_t)(cap + daemon_bytes(&capped, "VmData"));
    if (!SANITIZED)
        ck_assert_int_eq(
            prlimit(augd_server_pid(capped.server), RLIMIT_DATA, &(struct rlimit){most, most}, NULL), 0);
}

static void stop(void) {
    if (!SANITIZED)
        ck_assert_int_le(daemon_bytes(&capped, "VmHWM"), cap);
    daemon_stop(&capped);
}

// With NULL for `words` the sample must succeed.
static void try_sample(struct augd_image image, const char *recipe, const char *words) {
    struct augd_sample sample = {.image = image};
    augd_result *result = must_augment(
        capped.client,
        &(struct augd_request){.samples = &sample, .count = 1, .recipe = recipe, .type = AUGD_UINT8});
    if (words)
        assert_sample_fails(result, 0, AUGD_OVER_LIMIT, words);
    else
        ck_assert_msg(augd_outcome(result, 0)->status == AUGD_OK, "%s", augd_outcome(result, 0)->cause);
    augd_free(result);
}

static void try_shape(int32_t height, int32_t width, int32_t channels, const char *recipe,
                      const char *words) {
    struct augd_image image = {.tensor = tensor_packed(NULL, AUGD_UINT8, height, width, channels, AUGD_HWC)};
    image.tensor.data = calloc(tensor_bytes(&image.tensor), 1);
    try_sample(image, recipe, words);
    free(image.tensor.data);
}

static const char *resize(int height, int width, const char *then) {
    static char recipe[256];
    snprintf(recipe, sizeof recipe, "[{\"op\": \"resize\", \"size\": [%d, %d]}%s]", height, width, then);
    return recipe;
}

START_TEST(sides_and_channels) {
    start(120);
    try_shape(1, LIMIT_SIDE, 3, "[]", NULL);
    try_shape(LIMIT_SIDE, 1, 3, "[]", NULL);
    try_shape(1, LIMIT_SIDE + 1, 3, "[]", "32768");
    try_shape(LIMIT_SIDE + 1, 1, 3, "[]", "32768");
    try_shape(2, 2, LIMIT_CHANNELS, "[]", NULL);
    try_shape(2, 2, LIMIT_CHANNELS + 1, "[]", "channels");
    stop();
}
END_TEST

START_TEST(pixels) {
    static const char CENTRE[] = ", {\"op\": \"center_crop\", \"size\": 8}";
    start(1500);
    try_shape(LIMIT_PIXELS / LIMIT_SIDE, LIMIT_SIDE, 1, "[{\"op\": \"center_crop\", \"size\": 8}]", NULL);
    try_shape(LIMIT_PIXELS / LIMIT_SIDE + 1, LIMIT_SIDE, 1, "[]", "pixels");
    try_shape(2, 2, 1, resize(LIMIT_PIXELS / LIMIT_SIDE, LIMIT_SIDE, CENTRE), NULL);
    try_shape(2, 2, 1, resize(LIMIT_PIXELS / LIMIT_SIDE + 1, LIMIT_SIDE, CENTRE), "pixels");
    stop();
}
END_TEST

START_TEST(samples_in_a_request) {
    struct copies copies = copies_make(LIMIT_SAMPLES + 1, 1, 1, "[]");
    start(2000);
    assert_request_fails(capped.client, &copies.request, AUGD_OVER_LIMIT, "65536");
    copies.request.count = LIMIT_SAMPLES;
    augd_free(must_augment(capped.client, &copies.request));
    ck_assert_int_eq(daemon_stat(&capped, "samples"), LIMIT_SAMPLES);

    struct augd_error error;
    copies.request.count = LIMIT_EXPLAINED + 1;
    ck_assert(!augd_explain(capped.client, &copies.request, &error) && error.status == AUGD_OVER_LIMIT);
    copies.request.count = LIMIT_EXPLAINED;
    char *text = augd_explain(capped.client, &copies.request, &error);
    ck_assert_ptr_nonnull(text);
    free(text);
    stop();
    copies_free(&copies);
}
END_TEST

START_TEST(bins_in_a_histogram) {
    static float histogram[LIMIT_SIDE + 1], angle;
    struct augd_error error;
    start(120);
    ck_assert(augd_peak_angles(capped.client, histogram, 1, LIMIT_SIDE, &angle, &error));
    ck_assert(!augd_peak_angles(capped.client, histogram, 1, LIMIT_SIDE + 1, &angle, &error));
    ck_assert_int_eq(error.status, AUGD_OVER_LIMIT);
    stop();
}
END_TEST

// Explaining prices a sample without running it.
static bool too_much_work(int steps) {
    json_t *recipe = json_loads(resize(8000, 8000, ""), 0, NULL);
    for (int i = 0; i < steps; i++)
        json_array_append_new(recipe, json_pack("{ss}", "op", "gaussian_noise"));
    char *text = json_dumps(recipe, 0);
    struct copies copies = copies_make(1, 4, 4, text);
    copies.request.type = AUGD_UINT8;
    struct augd_error error;
    char *reply = augd_explain(capped.client, &copies.request, &error);
    ck_assert_msg(reply, "%s", error.message);
    bool refused = strstr(reply, "work per sample");
    ck_assert_msg(refused || strstr(reply, "\"plan\""), "%s", reply);
    if (refused)
        try_sample(copies.samples->image, text, "work per sample");
    free(reply);
    copies_free(&copies);
    free(text);
    json_decref(recipe);
    return refused;
}

START_TEST(work_per_sample) {
    start(12000);
    int steps = 1;
    while (!too_much_work(steps))
        steps++;
    // Far beyond any real recipe, on 64 million pixels.
    ck_assert_int_gt(steps, 20);
    cap = (int64_t)64 * MIB;
    stop();
}
END_TEST

// A quarter of 96 MiB is 24 MiB.
START_TEST(outputs_and_inputs_of_a_request) {
    start(96);
    try_shape(4, 4, 3, resize(2048, 4096, ""), NULL);
    try_shape(4, 4, 3, resize(2049, 4096, ""), "output memory");

    struct copies copies = copies_make(33, 4, 4, resize(256, 256, ""));
    assert_request_fails(capped.client, &copies.request, AUGD_OVER_LIMIT, "outputs");
    copies.request.count = 32;
    augd_free(must_augment(capped.client, &copies.request));
    copies_free(&copies);

    copies = copies_make(33, 512, 512, resize(4, 4, ""));
    copies.request.count = 31;
    augd_free(must_augment(capped.client, &copies.request));
    copies.request.count = 33;
    assert_request_fails(capped.client, &copies.request, AUGD_OVER_LIMIT, "limit");
    copies_free(&copies);
    stop();
}
END_TEST

START_TEST(working_memory_of_a_sample) {
    static const char STRETCH[] = ", {\"op\": \"gaussian_noise\"}, {\"op\": \"resize\", \"size\": [8, 8]}";
    start(120);
    try_shape(4, 4, 3, resize(1300, 1400, STRETCH), NULL);
    try_shape(4, 4, 3, resize(1500, 1400, STRETCH), "working memory");

    void *black = calloc(3000, (size_t)3000 * 3);
    for (int side = 2500; side <= 3000; side += 500) {
        struct file file = encode_png(black, side, side, 3, (struct png_options){0});
        try_sample((struct augd_image){.encoded = file.bytes, .encoded_size = file.size},
                   "[{\"op\": \"center_crop\", \"size\": 8}]", side == 3000 ? "working memory" : NULL);
        free(file.bytes);
    }
    free(black);
    stop();
}
END_TEST

START_TEST(drawn_recipes_of_a_request) {
    struct copies copies =
        copies_make(20000, 4, 4, "[{\"op\": \"color_jitter\", \"brightness\": 0.4, \"hue\": 0.1}]");
    start(120);
    assert_request_fails(capped.client, &copies.request, AUGD_OVER_LIMIT, "drawn recipes");
    copies.request.count = 2000;
    augd_free(must_augment(capped.client, &copies.request));
    stop();
    copies_free(&copies);
}
END_TEST

struct usage {
    double time, memory;
};

static struct usage measure(size_t count, int32_t side) {
    struct copies copies =
        copies_make(count, side, side,
                    "[{\"op\": \"color_jitter\", \"contrast\": 0.4, \"hue\": 0.1},"
                    " {\"op\": \"gaussian_blur\", \"kernel_size\": 5}, {\"op\": \"mixup\"}]");
    start(2000);
    clockid_t processor_time;
    ck_assert_int_eq(clock_getcpuclockid(augd_server_pid(capped.server), &processor_time), 0);
    struct usage usage = {.time = 1e30};
    for (int i = 0; i < 5; i++) {
        double before = (double)read_clock(processor_time);
        augd_free(must_augment(capped.client, &copies.request));
        double taken = (double)read_clock(processor_time) - before;
        usage.time = taken < usage.time ? taken : usage.time;
    }
    usage.memory = (double)daemon_bytes(&capped, "VmHWM");
    stop();
    copies_free(&copies);
    return usage;
}

// Quadratic growth would be a hundredfold; the margin on time is for caches and busy machines.
START_TEST(ten_times_the_batch_or_the_pixels_costs_about_tenfold) {
    struct usage usual = measure(64, 128), tenfold = _i ? measure(64, 405) : measure(640, 128);
    printf("ten times the %s: time x%.1f, memory x%.1f\n", _i ? "pixels" : "batch", tenfold.time / usual.time,
           tenfold.memory / usual.memory);
    ck_assert_double_le(tenfold.memory / usual.memory, 12);
    ck_assert_double_le(tenfold.time / usual.time, 50);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("limits");
    TCase *tests = tcase_create("limits");
    tcase_add_test(tests, sides_and_channels);
    tcase_add_test(tests, pixels);
    tcase_add_test(tests, samples_in_a_request);
    tcase_add_test(tests, bins_in_a_histogram);
    tcase_add_test(tests, work_per_sample);
    tcase_add_test(tests, outputs_and_inputs_of_a_request);
    tcase_add_test(tests, working_memory_of_a_sample);
    tcase_add_test(tests, drawn_recipes_of_a_request);
    tcase_add_loop_test(tests, ten_times_the_batch_or_the_pixels_costs_about_tenfold, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
