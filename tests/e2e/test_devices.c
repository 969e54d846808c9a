// How work is spread over the CPU and Vulkan, and what happens when a device fails.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/vulkan/vulkan.h"
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

static const char RECIPE[] =
    "[{\"op\": \"random_resized_crop\", \"size\": [96, 96]},"
    " {\"op\": \"color_jitter\", \"brightness\": 0.4, \"contrast\": 0.4, \"hue\": 0.1},"
    " {\"op\": \"gaussian_noise\"}]";

static json_t *first_device(const struct daemon *daemon) {
    json_t *stats = daemon_stats(daemon);
    json_t *device = json_incref(json_array_get(json_object_get(stats, "devices"), 0));
    json_decref(stats);
    return device;
}

static int64_t device_stat(const struct daemon *daemon, const char *name) {
    json_t *device = first_device(daemon);
    ck_assert(json_is_integer(json_object_get(device, name)));
    int64_t value = json_integer_value(json_object_get(device, name));
    json_decref(device);
    return value;
}

START_TEST(clients_share_a_submission) {
    enum { CLIENTS = 8, REQUESTS = 48 };
    struct copies copies = copies_make(1, 160, 120, RECIPE);
    augd_result *expected = reference_result(&copies.request), *results[REQUESTS];
    struct daemon daemon = DAEMON_START("--engine", "vulkan", "--threads", "2");
    augd_client *clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = daemon_connect(&daemon, NULL);
    for (int i = 0; i < REQUESTS; i++)
        results[i] = must_submit(clients[i % CLIENTS], &copies.request);
    for (int i = 0; i < REQUESTS; i++) {
        must_finish(results[i]);
        assert_same_results(results[i], expected);
        augd_free(results[i]);
    }
    ck_assert_int_eq(daemon_stat(&daemon, "samples_vulkan"), REQUESTS);
    ck_assert_int_gt(daemon_stat(&daemon, "shared_batches"), 0);
    ck_assert_int_lt(device_stat(&daemon, "batches"), REQUESTS);
    for (int i = 0; i < CLIENTS; i++)
        augd_close(clients[i]);
    daemon_stop(&daemon);
    augd_free(expected);
    copies_free(&copies);
}
END_TEST

START_TEST(both_engines_serve_one_request_with_the_same_bytes) {
    struct copies copies = copies_make(400, 160, 120, RECIPE);
    augd_result *expected = reference_result(&copies.request);
    // Little device memory, so that even a fast card leaves the CPU some.
    struct daemon daemon = DAEMON_START("--engine", "auto", "--device", "0", "--gpu-memory", "16M");
    assert_served(daemon.client, &copies.request, expected);
    ck_assert_int_gt(daemon_stat(&daemon, "samples_vulkan"), 0);
    ck_assert_int_gt(daemon_stat(&daemon, "samples_cpu"), 0);
    ck_assert_int_eq(daemon_stat(&daemon, "samples"), 400);
    daemon_stop(&daemon);
    augd_free(expected);
    copies_free(&copies);
}
END_TEST

START_TEST(under_engine_vulkan_only_what_can_never_fit_runs_on_the_cpu) {
    struct copies small = copies_make(120, 160, 120, "[{\"op\": \"gaussian_noise\"}]");
    struct copies large = copies_make(1, 1600, 1200, NULL);
    small.samples[7] = large.samples[0];
    augd_result *expected = reference_result(&small.request);
    // A single worker must not wait for room that only it can make.
    struct daemon daemon =
        DAEMON_START("--engine", "vulkan", "--gpu-memory", "16M", "--threads", _i ? "3" : "1");
    assert_served(daemon.client, &small.request, expected);
    ck_assert_int_eq(daemon_stat(&daemon, "samples_cpu"), 1);
    ck_assert_int_eq(daemon_stat(&daemon, "samples_vulkan"), 119);
    daemon_stop(&daemon);
    augd_free(expected);
    copies_free(&small);
    copies_free(&large);
}
END_TEST

// The loader lists a driver again if a copy of its manifest is named too.
static void list_lavapipe_twice(char *copy) {
    glob_t found;
    ck_assert_int_eq(glob("/usr/share/vulkan/icd.d/lvp_icd*.json", 0, NULL, &found), 0);
    json_t *manifest = json_load_file(found.gl_pathv[found.gl_pathc - 1], 0, NULL);
    int file = mkstemps(copy, strlen(".json"));
    ck_assert_int_eq(json_dumpfd(manifest, file, 0), 0);
    close(file);
    char both[512];
    snprintf(both, sizeof both, "%s:%s", found.gl_pathv[found.gl_pathc - 1], copy);
    setenv("VK_ICD_FILENAMES", both, 1);
    json_decref(manifest);
    globfree(&found);
}

START_TEST(several_devices_share_the_load) {
    struct copies copies = copies_make(100, 160, 120, RECIPE);
    augd_result *expected = reference_result(&copies.request);
    char manifest[] = "/tmp/augd-test-XXXXXX.json";
    list_lavapipe_twice(manifest);
    struct daemon daemon =
        DAEMON_START("--engine", "vulkan", "--device", "0", "--device", "1", "--gpu-memory", "16M");
    unsetenv("VK_ICD_FILENAMES");
    unlink(manifest);
    assert_served(daemon.client, &copies.request, expected);
    ck_assert_int_eq(daemon_stat(&daemon, "samples_vulkan"), 100);
    ck_assert_int_gt(device_stat(&daemon, "jobs"), 0);
    ck_assert_int_lt(device_stat(&daemon, "jobs"), 100);
    daemon_stop(&daemon);
    augd_free(expected);
    copies_free(&copies);
}
END_TEST

static void survive(const char *fault) {
    struct copies copies = copies_make(24, 64, 48, RECIPE);
    augd_result *expected = reference_result(&copies.request);
    setenv("AUGD_VULKAN_FAULT", fault, 1);
    struct daemon daemon = DAEMON_START("--engine", "vulkan", "--gpu-memory", "32M");
    unsetenv("AUGD_VULKAN_FAULT");
    int64_t requests = 0;
    for (; !device_stat(&daemon, "losses") && requests < 10; requests++)
        assert_served(daemon.client, &copies.request, expected);
    ck_assert_int_eq(device_stat(&daemon, "losses"), 1);
    ck_assert_int_gt(daemon_stat(&daemon, "samples_cpu"), 0);

    // The CPU serves until the device is back.
    int64_t before = daemon_stat(&daemon, "samples_vulkan");
    for (; daemon_stat(&daemon, "samples_vulkan") == before; requests++, usleep(20000))
        assert_served(daemon.client, &copies.request, expected);
    ck_assert_int_eq(daemon_stat(&daemon, "samples"), requests * 24);
    daemon_stop(&daemon);
    augd_free(expected);
    copies_free(&copies);
}

START_TEST(a_device_lost_at_any_call_costs_no_sample) {
    char fault[16];
    snprintf(fault, sizeof fault, "lose:%d", _i);
    survive(fault);
}
END_TEST

START_TEST(a_device_that_hangs_or_fails_silently_costs_no_sample) {
    survive(_i ? "hang:1" : "silent:1");
}
END_TEST

START_TEST(a_device_that_fails_at_start_is_left_out_and_the_stats_say_why) {
    setenv("AUGD_VULKAN_FAULT", "open:3", 1);
    struct augd_error error;
    ck_assert_ptr_null(augd_serve(daemon_program(), (const char *[]){"--engine", "vulkan", NULL}, &error));
    struct daemon daemon = DAEMON_START("--device", "0");
    unsetenv("AUGD_VULKAN_FAULT");
    json_t *device = first_device(&daemon);
    ck_assert(json_is_false(json_object_get(device, "up")));
    ck_assert_uint_gt(json_string_length(json_object_get(device, "reason")), 0);
    json_decref(device);
    struct copies copies = copies_make(3, 64, 48, RECIPE);
    augd_free(must_augment(daemon.client, &copies.request));
    ck_assert_int_eq(daemon_stat(&daemon, "samples_cpu"), 3);
    daemon_stop(&daemon);
    copies_free(&copies);
}
END_TEST

START_TEST(auto_and_require_gpu_agree_on_what_a_gpu_is) {
    struct daemon daemon = DAEMON_START("--engine", "auto");
    json_t *device = first_device(&daemon);
    ck_assert(!json_is_true(json_object_get(device, "software")));
    bool has_gpu = json_is_true(json_object_get(device, "up"));
    json_decref(device);
    daemon_stop(&daemon);

    struct augd_error error;
    augd_server *server = augd_serve(daemon_program(), (const char *[]){"--require-gpu", NULL}, &error);
    ck_assert_int_eq(server != NULL, has_gpu);
    if (server)
        augd_server_stop(server);
    ck_assert_ptr_null(
        augd_serve(daemon_program(), (const char *[]){"--device", "no such card", NULL}, &error));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("devices");
    TCase *sharing = tcase_create("sharing"), *faults = tcase_create("faults");
    tcase_add_test(sharing, clients_share_a_submission);
    tcase_add_test(sharing, both_engines_serve_one_request_with_the_same_bytes);
    tcase_add_loop_test(sharing, under_engine_vulkan_only_what_can_never_fit_runs_on_the_cpu, 0, 2);
    tcase_add_test(sharing, several_devices_share_the_load);
    tcase_add_test(sharing, auto_and_require_gpu_agree_on_what_a_gpu_is);
    tcase_add_loop_test(faults, a_device_lost_at_any_call_costs_no_sample, 1, VULKAN_CALLS_PER_BATCH + 1);
    tcase_add_loop_test(faults, a_device_that_hangs_or_fails_silently_costs_no_sample, 0, 2);
    tcase_add_test(faults, a_device_that_fails_at_start_is_left_out_and_the_stats_say_why);
    suite_add_tcase(suite, sharing);
    suite_add_tcase(suite, faults);
    return suite;
}
