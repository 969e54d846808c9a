// libaugd against a real daemon: transports, memory, waiting, threads and forks.
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/bounds.h"
#include "proto/tensor.h"
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#define NOISE "[{\"op\": \"gaussian_noise\"}]"

static struct daemon host;
static struct augd_error error;

static void start_host(void) {
    host = DAEMON_START("--engine", "cpu", "--memory", "1G");
}

static void stop_host(void) {
    daemon_stop(&host);
}

static augd_result *identity(augd_client *client, const struct augd_sample *samples, size_t count,
                             enum augd_type type) {
    return must_augment(client, &(struct augd_request){samples, count, "[]", .type = type});
}

static void assert_same_values(const struct augd_tensor *a, const struct augd_tensor *b) {
    ck_assert(a->height == b->height && a->width == b->width && a->channels == b->channels);
    bool same = true;
    for (int32_t i = 0; i < a->height * a->width * a->channels; i++) {
        int32_t c = i % a->channels, x = i / a->channels % a->width, y = i / a->channels / a->width;
        same &= memcmp(tensor_at(a, x, y, c), tensor_at(b, x, y, c), type_size(a->type)) == 0;
    }
    ck_assert(same);
}

// A random window, order of axes, and step of either sign or zero along each.
static struct augd_tensor random_view(void *data, enum augd_type type, unsigned *seed) {
    struct augd_tensor view = tensor_packed(data, type, 70, 70, 1 + rand_r(seed) % 4, rand_r(seed) % 2);
    int32_t *sides[] = {&view.height, &view.width, &view.channels};
    ptrdiff_t *strides[] = {&view.row_stride, &view.pixel_stride, &view.channel_stride};
    for (int axis = 0; axis < 3; axis++) {
        int step = (int[]){1, 1, 1, 1, -1, -1, 2, 0}[rand_r(seed) % 8];
        if (rand_r(seed) % 2)
            *sides[axis] = 1 + rand_r(seed) % *sides[axis];
        if (step == 2)
            *sides[axis] = (*sides[axis] + 1) / 2;
        if (step < 0)
            view.data = (uint8_t *)view.data + (*sides[axis] - 1) * *strides[axis];
        *strides[axis] *= step;
    }
    return view;
}

START_TEST(any_strides_arrive_as_they_read) {
    enum { VALUES = 70 * 70 * 4, VIEWS = 400 };
    static uint8_t bytes[VALUES];
    static uint16_t halves[VALUES];
    static float floats[VALUES];
    static struct augd_sample samples[VIEWS];
    unsigned seed = 1;
    for (int i = 0; i < VALUES; i++) {
        bytes[i] = (uint8_t)rand_r(&seed);
        halves[i] = (uint16_t)(0x3000 + rand_r(&seed) % 0x800);
        floats[i] = (float)(1 + rand_r(&seed) % 1000) / 1000;
    }
    enum augd_type type = (enum augd_type[]){AUGD_UINT8, AUGD_FLOAT16, AUGD_FLOAT32}[_i];
    for (int i = 0; i < VIEWS; i++)
        samples[i].image.tensor = random_view((void *[]){bytes, halves, floats}[_i], type, &seed);
    augd_result *result = identity(host.client, samples, VIEWS, type);
    for (size_t i = 0; i < VIEWS; i++)
        assert_same_values(&augd_outcome(result, i)->views->image, &samples[i].image.tensor);
    augd_free(result);
}
END_TEST

START_TEST(files_that_cannot_be_read_fail_alone_and_leave_no_gap) {
    char huge[] = "/tmp/augd-huge-XXXXXX";
    int file = mkstemp(huge);
    ck_assert_int_eq(ftruncate(file, (off_t)LIMIT_FILE_BYTES + 1), 0);
    uint8_t pixels[] = {10, 20, 30};
    float bad = NAN;
    struct augd_sample samples[8] = {
        {.image.path = "/no/such.jpg"}, [2].image.path = "/tmp", [3].image.path = huge};
    samples[1].image.tensor = tensor_packed(&pixels[0], AUGD_UINT8, 1, 1, 1, AUGD_HWC);
    samples[4].image.tensor = tensor_packed(&bad, AUGD_FLOAT32, 1, 1, 1, AUGD_HWC);
    samples[5].image.tensor = samples[6].image.tensor =
        tensor_packed(&pixels[2], AUGD_UINT8, 1, 1, 1, AUGD_HWC);
    samples[6].mask_kind = AUGD_SEMANTIC_MASK;
    samples[6].mask.path = "/no/mask.png";
    samples[7].image.tensor = (struct augd_tensor){pixels, AUGD_UINT8, INT32_MAX, INT32_MAX, 3, 0, 0, 1};
    augd_result *result = identity(host.client, samples, 8, AUGD_UINT8);
    assert_sample_fails(result, 0, AUGD_BAD_SAMPLE, "/no/such.jpg: cannot read the file: No such");
    assert_sample_fails(result, 2, AUGD_BAD_SAMPLE, "not a regular file");
    assert_sample_fails(result, 3, AUGD_OVER_LIMIT, "limit");
    assert_sample_fails(result, 6, AUGD_BAD_SAMPLE, "mask: /no/mask.png");
    assert_sample_fails(result, 7, AUGD_OVER_LIMIT, "pixels");
    struct augd_tensor first;
    ck_assert_uint_eq(augd_batch(result, 0, false, &first), 2);
    ck_assert_mem_eq(first.data, ((uint8_t[]){10, 30}), 2);
    ck_assert_ptr_eq(augd_outcome(result, 5)->views->image.data, (uint8_t *)first.data + 1);
    ck_assert(!augd_batch(result, 1, false, &first) && !augd_batch(result, 0, true, &first));
    augd_free(result);
    close(file);
    unlink(huge);
}
END_TEST

START_TEST(fresh_seeds_differ_and_repeat_their_results) {
    struct copies copies = copies_make(2, 16, 16, NOISE);
    copies.request.seeds = NULL;
    augd_result *first = must_augment(host.client, &copies.request),
                *second = must_augment(host.client, &copies.request);
    ck_assert(augd_seeds(first)[0] != augd_seeds(first)[1] && augd_seeds(first)[0] != augd_seeds(second)[0]);
    copies.request.seeds = augd_seeds(first);
    assert_served(host.client, &copies.request, first);
    augd_free(first);
    augd_free(second);
    copies_free(&copies);
}
END_TEST

START_TEST(kept_results_stay_and_cost_no_descriptors) {
    enum { KEPT = 2000 };
    static augd_result *kept[KEPT];
    static uint8_t pixels[100 * 100];
    struct augd_sample sample = {.image.tensor = tensor_packed(pixels, AUGD_UINT8, 100, 100, 1, AUGD_HWC)};
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), 0);
    augd_client *client = daemon_connect(&host, NULL);
    int lowest_free = dup(0);
    close(lowest_free);
    for (int i = 0; i < KEPT; i++) {
        memcpy(pixels + sizeof pixels - sizeof i, &i, sizeof i);
        kept[i] = identity(client, &sample, 1, AUGD_UINT8);
    }
    ck_assert_int_eq(dup(0), lowest_free);
    augd_close(client);
    for (int i = 0; i < KEPT; i++) {
        ck_assert_mem_eq(tensor_at(&augd_outcome(kept[i], 0)->views->image, 96, 99, 0), &i, sizeof i);
        augd_free(kept[i]);
    }
}
END_TEST

// Far more than the socket holds, in both directions, before the first wait.
START_TEST(both_sides_write_at_once) {
    enum { REQUESTS = 100 };
    augd_client *client = daemon_connect(&host, &(struct augd_options){.no_shared_memory = _i});
    struct copies copies = copies_make(2, 300, 200, "[]");
    augd_result *results[REQUESTS], *expected = must_augment(host.client, &copies.request);
    for (int i = 0; i < REQUESTS; i++)
        results[i] = must_submit(client, &copies.request);
    for (int i = REQUESTS - 1; i >= 0; i--) {
        must_finish(results[i]);
        assert_same_results(results[i], expected);
        augd_free(results[i]);
    }
    augd_free(expected);
    augd_close(client);
    copies_free(&copies);
}
END_TEST

START_TEST(allocated_memory_is_read_in_place) {
    uint8_t *pixels = augd_alloc(host.client, 1 << 20, &error);
    ck_assert_ptr_nonnull(pixels);
    struct augd_sample sample = {.image.tensor =
                                     tensor_packed(pixels + 3, AUGD_UINT8, 200, 200, 3, AUGD_HWC)};
    kill(augd_server_pid(host.server), SIGSTOP);
    waitpid(augd_server_pid(host.server), NULL, WUNTRACED);
    augd_result *result =
        must_submit(host.client, &(struct augd_request){&sample, 1, "[]", .type = AUGD_UINT8});
    pixels[3] = 77;
    augd_dealloc(host.client, pixels);
    kill(augd_server_pid(host.server), SIGCONT);
    must_finish(result);
    ck_assert_int_eq(*(uint8_t *)augd_outcome(result, 0)->views->image.data, 77);
    augd_free(result);
}
END_TEST

START_TEST(the_descriptor_drives_a_stream) {
    struct copies copies = copies_make(50, 200, 200, NOISE);
    augd_result *result = must_submit(host.client, &copies.request);
    uint64_t seen = 0;
    const struct augd_outcome *outcome;
    for (enum augd_progress progress; (progress = augd_next(result, 0, &outcome, &error)) != AUGD_FINISHED;) {
        ck_assert_int_ne(progress, AUGD_FAILED);
        if (progress == AUGD_PENDING)
            ck_assert_int_eq(poll(&(struct pollfd){augd_descriptor(host.client), POLLIN, 0}, 1, 60000), 1);
        else
            seen += 1ULL << outcome->index;
    }
    ck_assert_uint_eq(seen, (1ULL << 50) - 1);
    ck_assert_int_eq(poll(&(struct pollfd){augd_descriptor(host.client), POLLIN, 0}, 1, 0), 0);
    augd_free(result);
    copies_free(&copies);
}
END_TEST

static void ignore(int signal) {
    (void)signal;
}

START_TEST(a_signal_or_a_timeout_ends_a_wait_and_not_the_request) {
    struct copies copies = copies_make(1, 8, 8, "[]");
    kill(augd_server_pid(host.server), SIGSTOP);
    waitpid(augd_server_pid(host.server), NULL, WUNTRACED);
    augd_result *result = must_submit(host.client, &copies.request);
    ck_assert_int_eq(augd_wait(result, 5, &error), AUGD_PENDING);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    ck_assert(augd_wait(result, -1, &error) == AUGD_FAILED && error.status == AUGD_INTERRUPTED);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    kill(augd_server_pid(host.server), SIGCONT);
    must_finish(result);
    augd_free(result);
    copies_free(&copies);
}
END_TEST

START_TEST(a_request_past_the_servers_frame_limit_fails_alone) {
    struct daemon small = DAEMON_START("--engine", "cpu", "--memory", "64M");
    struct copies fitting = copies_make(1, 300, 300, NOISE), large = copies_make(100, 300, 300, NOISE);
    augd_result *before = must_submit(small.client, &fitting.request);
    assert_request_fails(small.client, &large.request, AUGD_OVER_LIMIT, "frame size limit");
    must_finish(before);
    assert_served(small.client, &fitting.request, before);
    augd_free(before);
    copies_free(&fitting);
    copies_free(&large);
    daemon_stop(&small);
}
END_TEST

START_TEST(closing_cancels_what_is_unfinished) {
    struct copies copies = copies_make(4, 300, 300, NOISE);
    augd_client *client = daemon_connect(&host, NULL);
    augd_result *result = must_submit(client, &copies.request);
    augd_close(client);
    ck_assert(augd_wait(result, -1, &error) == AUGD_FAILED && error.status == AUGD_CANCELLED);
    augd_free(result);
    copies_free(&copies);
}
END_TEST

struct worker {
    pthread_t thread;
    struct copies copies;
    augd_result *expected;
    int wrong;
};

// Abandons every other request.
static void *work(void *context) {
    struct worker *worker = context;
    for (int i = 0; i < 100; i++) {
        struct augd_error own;
        augd_result *result = augd_submit(host.client, &worker->copies.request, &own);
        if (!result || (i % 2 && (augd_wait(result, -1, &own) != AUGD_FINISHED ||
                                  !same_outcome(augd_outcome(result, 2), augd_outcome(worker->expected, 2)))))
            worker->wrong++;
        augd_free(result);
    }
    augd_free(worker->expected);
    return NULL;
}

START_TEST(threads_share_a_client) {
    struct worker workers[6];
    for (int i = 0; i < 6; i++) {
        workers[i] = (struct worker){.copies = copies_make(3, 10 + 25 * i, 60, NOISE)};
        workers[i].expected = must_augment(host.client, &workers[i].copies.request);
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    for (int i = 0; i < 6; i++) {
        pthread_join(workers[i].thread, NULL);
        ck_assert_int_eq(workers[i].wrong, 0);
        copies_free(&workers[i].copies);
    }
}
END_TEST

START_TEST(a_forked_child_keeps_its_results_and_uses_the_client) {
    struct copies copies = copies_make(1, 100, 100, NOISE);
    augd_result *held = must_augment(host.client, &copies.request),
                *pending = must_submit(host.client, &copies.request);
    int go[2], status;
    ck_assert_int_eq(pipe(go), 0);
    pid_t child = fork();
    if (child == 0) {
        bool good = read(go[0], &status, 1) == 1 && augd_wait(pending, -1, &error) == AUGD_FAILED;
        augd_result *own = augd_augment(host.client, &copies.request, &error);
        good = good && own && same_outcome(augd_outcome(own, 0), augd_outcome(held, 0));
        augd_free(held);
        augd_free(pending);
        augd_close(host.client);
        augd_server_stop(host.server);
        _exit(!good);
    }
    augd_free(held);
    copies.seeds[0] = 99;
    for (int i = 0; i < 5; i++)
        augd_free(must_augment(host.client, &copies.request));
    ck_assert(write(go[1], "", 1) == 1 && waitpid(child, &status, 0) == child);
    ck_assert_int_eq(status, 0);
    must_finish(pending);
    copies.seeds[0] = 0;
    assert_served(host.client, &copies.request, pending);
    augd_free(pending);
    copies_free(&copies);
}
END_TEST

START_TEST(a_client_without_descriptors_to_spare_uses_the_socket) {
    struct copies copies = copies_make(2, 100, 100, NOISE);
    augd_result *expected = must_augment(host.client, &copies.request);
    augd_client *client = daemon_connect(&host, &(struct augd_options){0});
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    int lowest_free = dup(0);
    close(lowest_free);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, before.rlim_max});
    augd_result *result = augd_augment(client, &copies.request, &error);
    setrlimit(RLIMIT_NOFILE, &before);
    ck_assert_msg(result, "%s", error.message);
    assert_same_results(result, expected);
    augd_free(result);
    augd_free(expected);
    augd_close(client);
    copies_free(&copies);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("client");
    TCase *tests = tcase_create("client");
    tcase_add_checked_fixture(tests, start_host, stop_host);
    tcase_add_loop_test(tests, any_strides_arrive_as_they_read, 0, 3);
    tcase_add_test(tests, files_that_cannot_be_read_fail_alone_and_leave_no_gap);
    tcase_add_test(tests, fresh_seeds_differ_and_repeat_their_results);
    tcase_add_test(tests, kept_results_stay_and_cost_no_descriptors);
    tcase_add_loop_test(tests, both_sides_write_at_once, 0, 2);
    tcase_add_test(tests, allocated_memory_is_read_in_place);
    tcase_add_test(tests, the_descriptor_drives_a_stream);
    tcase_add_test(tests, a_signal_or_a_timeout_ends_a_wait_and_not_the_request);
    tcase_add_test(tests, a_request_past_the_servers_frame_limit_fails_alone);
    tcase_add_test(tests, closing_cancels_what_is_unfinished);
    tcase_add_test(tests, threads_share_a_client);
    tcase_add_test(tests, a_forked_child_keeps_its_results_and_uses_the_client);
    tcase_add_test(tests, a_client_without_descriptors_to_spare_uses_the_socket);
    suite_add_tcase(suite, tests);
    return suite;
}
