// Streaming, deadlines, cancellation and backpressure.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/daemon.h"
#include "tests/support/suite.h"

// Hundreds of operations a pixel, and a small output.
static const char SLOW[] = "[{\"op\": \"gaussian_blur\", \"kernel_size\": 101, \"sigma\": 20},"
                           " {\"op\": \"gaussian_noise\"}, {\"op\": \"resize\", \"size\": [8, 8]}]";
// Makes a small input slow as well.
static const char GROWING[] = "[{\"op\": \"resize\", \"size\": [400, 400]}, {\"op\": \"gaussian_noise\"},"
                              " {\"op\": \"resize\", \"size\": [8, 8]}]";
enum { MANY = 20000 }; // of those take seconds

static void assert_all_returned(const struct daemon *daemon) {
    daemon_await(daemon, "queued", 0, 0);
    daemon_await(daemon, "memory_input", 0, 0);
    daemon_await(daemon, "memory_output", 0, 0);
    daemon_await(daemon, "memory_working", 0, 0);
}

START_TEST(a_small_sample_arrives_before_a_large_one_is_done) {
    struct copies pair = copies_make(2, 64, 64, SLOW),
                  large = copies_make(1, 4000, SANITIZED ? 400 : 3000, NULL);
    size_t small = _i;
    pair.samples[1 - small] = large.samples[0];
    struct daemon daemon = DAEMON_START("--engine", "cpu", "--threads", "2", "--memory", "4G");
    augd_result *result = must_submit(daemon.client, &pair.request);
    const struct augd_outcome *outcome;
    struct augd_error error;
    ck_assert_int_eq(augd_next(result, -1, &outcome, &error), AUGD_SAMPLE_READY);
    ck_assert_int_eq(outcome->index, small);
    ck_assert_int_eq(outcome->status, AUGD_OK);
    ck_assert_int_eq(daemon_stat(&daemon, "queued"), 1);
    must_finish(result);
    ck_assert_int_eq(augd_outcome(result, 1 - small)->status, AUGD_OK);
    augd_free(result);
    daemon_stop(&daemon);
    copies_free(&pair);
    copies_free(&large);
}
END_TEST

START_TEST(a_newcomer_is_served_during_a_long_request) {
    struct copies many = copies_make(MANY, 4, 4, GROWING), few = copies_make(8, 32, 32, "[]");
    struct daemon daemon = DAEMON_START("--engine", "cpu", "--threads", "1", "--memory", "4G");
    augd_client *other = daemon_connect(&daemon, NULL);
    augd_result *running = must_submit(other, &many.request);
    daemon_await(&daemon, "samples", 1, INT64_MAX);
    augd_free(must_augment(daemon.client, &few.request));
    ck_assert_int_gt(daemon_stat(&daemon, "queued"), MANY / 2);
    augd_free(running);
    augd_close(other);
    daemon_stop(&daemon);
    copies_free(&many);
    copies_free(&few);
}
END_TEST

START_TEST(freeing_a_result_or_leaving_cancels_the_work) {
    struct copies many = copies_make(MANY, 4, 4, GROWING);
    struct daemon daemon = DAEMON_START("--engine", _i & 2 ? "vulkan" : "cpu", "--memory", "4G");
    augd_client *other = daemon_connect(&daemon, NULL);
    augd_result *running = must_submit(other, &many.request), *queued = must_submit(other, &many.request);
    daemon_await(&daemon, "requests", 2, 2);
    daemon_await(&daemon, "samples", 1, INT64_MAX);
    if (_i & 1)
        augd_close(other);
    augd_free(queued);
    augd_free(running);
    daemon_await(&daemon, "cancelled", 2, 2);
    assert_all_returned(&daemon);
    ck_assert_int_lt(daemon_stat(&daemon, "samples"), MANY / 2);
    if (!(_i & 1))
        augd_close(other);
    daemon_stop(&daemon);
    copies_free(&many);
}
END_TEST

START_TEST(a_deadline_ends_a_request_that_is_running_or_still_queued) {
    struct copies many = copies_make(MANY, 4, 4, GROWING), one = copies_make(1, 4, 4, "[]");
    struct daemon daemon = DAEMON_START("--engine", "cpu", "--threads", "1", "--memory", "4G");
    many.request.deadline_ms = one.request.deadline_ms = 30;
    assert_request_fails(daemon.client, &many.request, AUGD_TIMED_OUT, "deadline");
    many.request.deadline_ms = 0;
    augd_result *ahead = must_submit(daemon.client, &many.request);
    assert_request_fails(daemon.client, &one.request, AUGD_TIMED_OUT, "deadline");
    augd_free(ahead);
    one.request.deadline_ms = 100000;
    augd_free(must_augment(daemon.client, &one.request));
    ck_assert_int_eq(daemon_stat(&daemon, "timed_out"), 2);
    assert_all_returned(&daemon);
    daemon_stop(&daemon);
    copies_free(&many);
    copies_free(&one);
}
END_TEST

struct crowd {
    struct daemon daemon;
    struct copies copies;
    augd_result *expected;
    bool inline_only;
};

static void *press(void *argument) {
    enum { IN_FLIGHT = SANITIZED ? 2 : 4 };
    const struct crowd *crowd = argument;
    augd_client *client = daemon_connect(
        &crowd->daemon, &(struct augd_options){.reconnect_ms = -1, .no_shared_memory = crowd->inline_only});
    augd_result *results[IN_FLIGHT];
    for (int i = 0; i < IN_FLIGHT; i++)
        results[i] = must_submit(client, &crowd->copies.request);
    for (int i = 0; i < IN_FLIGHT; i++) {
        must_finish(results[i]);
        assert_same_results(results[i], crowd->expected);
        augd_free(results[i]);
    }
    augd_close(client);
    return NULL;
}

START_TEST(far_more_than_fits_in_memory_only_waits) {
    enum { CLIENTS = SANITIZED ? 4 : 16, MEMORY = 128 << 20 };
    struct crowd crowd = {
        .copies = copies_make(8, 500, 400, "[{\"op\": \"gaussian_noise\"}, {\"op\": \"equalize\"}]"),
        .inline_only = _i};
    crowd.expected = reference_result(&crowd.copies.request);
    crowd.daemon = DAEMON_START("--engine", "cpu", "--threads", "4", "--memory", "128M", "--cache", "0");
    pthread_t threads[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, press, &crowd), 0);
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
    if (!SANITIZED)
        ck_assert_int_le(daemon_bytes(&crowd.daemon, "VmHWM"), MEMORY + MEMORY / 10);
    assert_all_returned(&crowd.daemon);
    daemon_await(&crowd.daemon, "memory", 0, 0);
    daemon_stop(&crowd.daemon);
    augd_free(crowd.expected);
    copies_free(&crowd.copies);
}
END_TEST

START_TEST(a_client_that_never_reads_holds_little_and_stops_no_one) {
    enum { IGNORED = SANITIZED ? 8 : 40, MEMORY = 256 << 20 };
    struct copies copies = copies_make(8, 4, 4, "[{\"op\": \"resize\", \"size\": [320, 320]}]");
    augd_result *expected = reference_result(&copies.request), *ignored[IGNORED];
    struct daemon daemon = DAEMON_START("--engine", "cpu", "--memory", "256M");
    struct augd_options options = {.reconnect_ms = -1, .no_shared_memory = true};
    augd_client *deaf = daemon_connect(&daemon, &options), *other = daemon_connect(&daemon, &options);
    for (int i = 0; i < IGNORED; i++)
        ignored[i] = must_submit(deaf, &copies.request);
    for (int i = 0; i < IGNORED; i++)
        assert_served(other, &copies.request, expected);
    ck_assert_int_lt(daemon_stat(&daemon, "memory"), MEMORY / 5);
    for (int i = 0; i < IGNORED; i++) {
        must_finish(ignored[i]);
        assert_same_results(ignored[i], expected);
        augd_free(ignored[i]);
    }
    augd_close(deaf);
    augd_close(other);
    daemon_stop(&daemon);
    augd_free(expected);
    copies_free(&copies);
}
END_TEST

START_TEST(stats_count_each_client_apart) {
    struct copies copies = copies_make(5, 16, 16, "[]");
    struct daemon daemon = DAEMON_START("--engine", "cpu");
    augd_client *other = daemon_connect(&daemon, NULL);
    augd_free(must_augment(daemon.client, &copies.request));
    copies.samples[0].image = (struct augd_image){.encoded = "no picture", .encoded_size = 10};
    augd_free(must_augment(other, &copies.request));
    json_t *stats = daemon_stats(&daemon);
    int pids[2], samples[2], failed[2], total;
    ck_assert_int_eq(json_unpack(stats, "{s[{sisisi}{sisisi}!]si}", "clients", "pid", &pids[0], "samples",
                                 &samples[0], "samples_failed", &failed[0], "pid", &pids[1], "samples",
                                 &samples[1], "samples_failed", &failed[1], "samples", &total),
                     0);
    ck_assert(pids[0] == getpid() && samples[0] == 5 && failed[0] == 0);
    ck_assert(pids[1] == getpid() && samples[1] == 4 && failed[1] == 1);
    ck_assert_int_eq(total, 9);
    json_decref(stats);
    augd_close(other);
    daemon_stop(&daemon);
    copies_free(&copies);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("queue");
    TCase *tests = tcase_create("queue");
    tcase_add_loop_test(tests, a_small_sample_arrives_before_a_large_one_is_done, 0, 2);
    tcase_add_test(tests, a_newcomer_is_served_during_a_long_request);
    tcase_add_loop_test(tests, freeing_a_result_or_leaving_cancels_the_work, 0, 4);
    tcase_add_test(tests, a_deadline_ends_a_request_that_is_running_or_still_queued);
    tcase_add_loop_test(tests, far_more_than_fits_in_memory_only_waits, 0, 2);
    tcase_add_test(tests, a_client_that_never_reads_holds_little_and_stops_no_one);
    tcase_add_test(tests, stats_count_each_client_apart);
    suite_add_tcase(suite, tests);
    return suite;
}
