// The Vulkan engine's batching, limits and faults. test_engines.c compares its bytes on random plans.
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/recipe/recipe.h"
#include "server/vulkan/device.h"
#include "tests/support/engines.h"
#include "tests/support/suite.h"

enum { MIB = 1 << 20, SMALL_MEMORY = 4 * MIB, USUAL_MEMORY = 512 * MIB };

static struct arena arena;
static struct test_device device;
static struct augd_error error;

static void open_device(size_t memory, const char *fault) {
    ck_assert_msg(test_device_open(&device, memory, fault, &error), "%s", error.message);
}

static void tear_down(void) {
    test_device_close(&device);
    arena_free(&arena);
    validation_end();
}

static struct augd_tensor noise_image(int32_t height, int32_t width, int32_t channels) {
    static uint32_t state = 1;
    struct augd_tensor image = tensor_packed(NULL, AUGD_UINT8, height, width, channels, AUGD_HWC);
    size_t size = tensor_bytes(&image);
    uint8_t *bytes = image.data = arena_alloc(&arena, size);
    for (size_t i = 0; i < size; i++) {
        state = state * 1664525u + 1013904223u;
        bytes[i] = (uint8_t)(state >> 24);
    }
    return image;
}

static struct test_job *recipe_job(const char *text, struct augd_tensor image, uint64_t seed,
                                   enum augd_type type) {
    struct recipe *recipe = recipe_from_text(text, strlen(text), &error);
    ck_assert_msg(recipe, "%s", error.message);
    struct graph *graph = graph_create(&arena);
    struct shape shape = {image.width, image.height, image.channels};
    struct draw_input input = {
        .recipe = recipe, .image = graph_input(graph, 0, shape, image.type), .integer = true, .seed = seed};
    struct drawn_sample sample;
    ck_assert(
        recipe_draw(&(struct draw_request){.inputs = &input, .count = 1}, graph, &arena, &sample, &error));
    ck_assert_msg(sample.roots, "%s", sample.error->message);
    recipe_free(recipe);
    return test_job_compile(&arena, sample.roots, sample.root_count, type, &image);
}

static struct test_job **small_jobs(size_t count) {
    static const char recipe[] = "[{\"op\": \"random_resized_crop\", \"size\": [40, 40]}]";
    struct test_job **jobs = arena_zeroed(&arena, count, sizeof *jobs);
    for (size_t i = 0; i < count; i++)
        jobs[i] = recipe_job(recipe, noise_image(50, 70, 3), i, AUGD_FLOAT32);
    return jobs;
}

static void assert_right(struct test_job *const *jobs, size_t count) {
    for (size_t i = 0; i < count; i++)
        ck_assert(jobs[i]->done && matches_cpu(jobs[i]));
}

static void assert_runs(struct test_job *job) {
    test_device_run(&device, &job, 1, 1);
    assert_right(&job, 1);
}

START_TEST(chooses_by_merit_index_or_name) {
    static const struct vulkan_identity devices[] = {{"llvmpipe", 0, true, false},
                                                     {"Intel UHD 770", 1, false, false},
                                                     {"NVIDIA GeForce RTX 4090", 2, false, true},
                                                     {"NVIDIA H100", 3, false, true}};
    ck_assert_ptr_eq(vulkan_choose(devices, 4, NULL, &error), &devices[2]);
    ck_assert_ptr_eq(vulkan_choose(devices, 2, NULL, &error), &devices[1]);
    ck_assert_ptr_eq(vulkan_choose(devices, 1, NULL, &error), &devices[0]);
    ck_assert_ptr_eq(vulkan_choose(devices, 4, "0", &error), &devices[0]);
    ck_assert_ptr_eq(vulkan_choose(devices, 4, "h100", &error), &devices[3]);
    ck_assert_ptr_eq(vulkan_choose(devices, 4, "4090", &error), &devices[2]);
    ck_assert_ptr_null(vulkan_choose(devices, 4, "4", &error));
    ck_assert_ptr_nonnull(strstr(error.message, "3 (NVIDIA H100)"));
    ck_assert_ptr_null(vulkan_choose(devices, 0, NULL, &error));
}
END_TEST

// lavapipe has one queue, so these stand in for real cards.
START_TEST(spreads_phases_over_queues) {
    enum {
        COPY = VK_QUEUE_TRANSFER_BIT,
        COMPUTE = COPY | VK_QUEUE_COMPUTE_BIT,
        ALL = COMPUTE | VK_QUEUE_GRAPHICS_BIT
    };
    static const struct {
        uint32_t families[3][3];      // flags, queues, clock bits
        uint32_t expected[PHASES][2]; // family, index
    } cards[] = {{{{ALL, 16, 64}, {COPY, 2, 64}, {COMPUTE, 8, 64}}, {{1, 0}, {0, 0}, {1, 1}}},
                 {{{ALL, 1, 64}, {COMPUTE, 4, 64}, {COPY, 1, 64}}, {{2, 0}, {0, 0}, {0, 0}}},
                 {{{ALL, 4, 36}, {COPY, 1, 0}}, {{0, 1}, {0, 0}, {0, 2}}}};
    VkQueueFamilyProperties families[3];
    for (int i = 0; i < 3; i++) {
        const uint32_t *family = cards[_i].families[i];
        families[i] = (VkQueueFamilyProperties){
            .queueFlags = family[0], .queueCount = family[1], .timestampValidBits = family[2]};
    }
    struct queue queues[PHASES];
    ck_assert(assign_queues(families, 3, queues));
    for (int phase = 0; phase < PHASES; phase++) {
        ck_assert_uint_eq(queues[phase].family, cards[_i].expected[phase][0]);
        ck_assert_uint_eq(queues[phase].index, cards[_i].expected[phase][1]);
    }
}
END_TEST

START_TEST(listing_loads_no_driver) {
    struct rusage before, after;
    struct vulkan_identity devices[VULKAN_MAX_DEVICES];
    getrusage(RUSAGE_SELF, &before);
    ck_assert_int_ge(vulkan_list(devices), 1);
    getrusage(RUSAGE_SELF, &after);
    ck_assert_int_lt(after.ru_maxrss - before.ru_maxrss, 5 << 10);
}
END_TEST

START_TEST(describes_the_device) {
    open_device(USUAL_MEMORY, NULL);
    struct vulkan_status status;
    vulkan_get_status(device.engine, &status);
    ck_assert(status.up && status.last_failure.status == AUGD_OK && status.counts.batches == 0);
    static const char *const topics[] = {"queue family 0", "memory type 0", "imports a memfd",
                                         "exports memory", "4 of 128 MiB"};
    for (size_t i = 0; i < sizeof topics / sizeof *topics; i++)
        ck_assert_msg(strstr(status.description, topics[i]), "no \"%s\"", topics[i]);
}
END_TEST

START_TEST(a_failed_self_test_says_why) {
    device.wrong_reference = true;
    ck_assert(!test_device_open(&device, SMALL_MEMORY, NULL, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "self-test failed"));
    device.wrong_reference = false;
}
END_TEST

START_TEST(refuses_too_little_memory) {
    ck_assert(!test_device_open(&device, SMALL_MEMORY - 1, NULL, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "--gpu-memory"));
}
END_TEST

START_TEST(an_idle_engine_never_wakes) {
    open_device(SMALL_MEMORY, NULL);
    assert_runs(small_jobs(1)[0]);
    usleep(200000);
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    usleep(300000);
    getrusage(RUSAGE_SELF, &after);
    ck_assert_int_le(after.ru_nvcsw - before.ru_nvcsw, 10); // this thread's sleep, and a sanitizer's
}
END_TEST

// The first job goes at once and keeps the device busy while the rest arrive one by one.
START_TEST(a_busy_device_gathers_jobs) {
    enum { COUNT = 40 };
    open_device(USUAL_MEMORY, NULL);
    struct test_job **jobs = small_jobs(COUNT);
    jobs[0] =
        recipe_job("[{\"op\": \"resize\", \"size\": [600, 600]}]", noise_image(500, 500, 3), 0, AUGD_UINT8);
    test_device_run(&device, jobs, COUNT, 1);
    assert_right(jobs, COUNT);
    struct vulkan_counts counts = test_device_counts(&device);
    ck_assert_uint_eq(counts.jobs, COUNT);
    ck_assert_uint_le(counts.batches, COUNT / 4);
    ck_assert(counts.upload_ns > 0 && counts.compute_ns > 0 && counts.readback_ns > 0);
}
END_TEST

enum { THREADS = 4, JOBS_A_THREAD = 100 };

static void *run_share(void *jobs) {
    test_device_run(&device, jobs, JOBS_A_THREAD, 7);
    return NULL;
}

// Together the jobs are over twice the device's memory.
START_TEST(threads_share_a_full_device) {
    open_device(SMALL_MEMORY, NULL);
    struct test_job **jobs = small_jobs(THREADS * JOBS_A_THREAD);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_share, jobs + i * JOBS_A_THREAD), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_right(jobs, THREADS * JOBS_A_THREAD);
}
END_TEST

START_TEST(a_simclr_batch_is_cheap) {
    enum { COUNT = 16 };
    open_device(USUAL_MEMORY, NULL);
    struct test_job *jobs[COUNT];
    const struct plan *plans[COUNT];
    uint64_t pixel_bytes = 0;
    for (size_t i = 0; i < COUNT; i++) {
        jobs[i] = recipe_job("simclr", noise_image(375, 500, 3), i, AUGD_FLOAT16);
        const struct plan *plan = plans[i] = jobs[i]->task.job.plan;
        for (const struct surface *each = plan->surfaces; each < plan->surfaces + plan->surface_count; each++)
            if (each->role != SURFACE_SCRATCH)
                pixel_bytes += type_size(each->type) * each->width * each->height * each->channels;
    }
    test_device_run(&device, jobs, COUNT, COUNT);
    assert_right(jobs, COUNT);

    struct vulkan_counts counts = test_device_counts(&device), foreseen;
    ck_assert_uint_eq(counts.batches, 1);
    ck_assert_uint_le(counts.submissions, 3);
    ck_assert_uint_le(counts.dispatches, 16);
    ck_assert_uint_le(counts.bytes_uploaded + counts.bytes_read_back, pixel_bytes * 11 / 10);
    counts.upload_ns = counts.compute_ns = counts.readback_ns = 0;
    ck_assert(vulkan_count_plans(plans, COUNT, &foreseen));
    ck_assert_mem_eq(&foreseen, &counts, sizeof counts);
}
END_TEST

START_TEST(simclr_dispatches_do_not_grow_with_the_batch) {
    enum { COUNT = 1024 };
    const struct augd_tensor images[] = {noise_image(375, 500, 3), noise_image(224, 224, 3),
                                         noise_image(90, 60, 3), noise_image(2160, 3840, 3)};
    static const struct plan *plans[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        plans[i] = recipe_job("simclr", images[i % 4], i, AUGD_FLOAT16)->task.job.plan;
    struct vulkan_counts counts;
    ck_assert(vulkan_count_plans(plans, COUNT, &counts));
    ck_assert_uint_le(counts.dispatches, 16);
    arena_free(&arena);
}
END_TEST

START_TEST(a_job_beyond_a_batch_does_not_fit) {
    open_device(SMALL_MEMORY, NULL);
    assert_runs(recipe_job("[]", noise_image(720, 720, 1), 0, AUGD_UINT8));
    ck_assert(!vulkan_fits(device.engine, &recipe_job("[]", noise_image(725, 725, 1), 0, AUGD_UINT8)->task));
}
END_TEST

static struct test_job *box_blur_job(int32_t taps) {
    float *box = arena_alloc(&arena, taps * sizeof *box);
    for (int32_t i = 0; i < taps; i++)
        box[i] = 1.0f / (float)taps;
    struct augd_tensor image = noise_image(1, 32, 1);
    struct graph *graph = graph_create(&arena);
    node_ref node = graph_input(graph, 0, (struct shape){32, 1, 1}, AUGD_UINT8);
    node = graph_convolve(graph, node, &(struct convolution){box, box, taps, taps, 0, BORDER_REFLECT});
    ck_assert_msg(node, "%s", graph_error(graph)->message);
    return test_job_compile(&arena, &node, 1, AUGD_FLOAT32, &image);
}

// lavapipe ends loops silently, so the widest filter and the longest run of steps that fit must be right.
START_TEST(filters_stay_within_the_loop_limit) {
    open_device(USUAL_MEMORY, NULL);
    int32_t taps = 1501;
    while (!vulkan_fits(device.engine, &box_blur_job(taps)->task))
        taps -= 2;
    ck_assert(taps < 1501 && taps > 1300);
    assert_runs(box_blur_job(taps));
}
END_TEST

START_TEST(steps_stay_within_the_loop_limit) {
    enum { STEPS = 20000 };
    open_device(USUAL_MEMORY, NULL);
    struct test_job *job = recipe_job("[]", noise_image(1, 1, LANES), 0, AUGD_FLOAT32);
    struct plan *plan = job->task.job.plan;
    struct pass *pass = plan->passes;
    int32_t ones_at = plan->word_count;
    pass->steps_at = ones_at + 2 * LANES;
    plan->word_count = pass->steps_at + STEPS * STEP_WORDS;
    union word *words = arena_zeroed(&arena, plan->word_count, sizeof *words);
    plan->words = memcpy(words, plan->words, ones_at * sizeof *words);
    for (int32_t at = ones_at; at < pass->steps_at; at++)
        words[at].f = 1;
    for (int32_t at = pass->steps_at; at < plan->word_count; at += STEP_WORDS)
        memcpy(words + at, (int32_t[STEP_WORDS]){STEP_SCALE, LANES, ones_at}, STEP_WORDS * sizeof *words);
    for (pass->step_count = STEPS; !vulkan_fits(device.engine, &job->task);)
        pass->step_count--;
    ck_assert(pass->step_count < STEPS && pass->step_count > 1000);
    assert_runs(job);
}
END_TEST

// Each row is 1,024 tiles.
START_TEST(a_dispatch_may_pass_65535_groups) {
    enum { COUNT = 65 };
    open_device(USUAL_MEMORY, NULL);
    struct augd_tensor row = noise_image(1, LIMIT_SIDE, 1);
    struct test_job *jobs[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        jobs[i] = recipe_job("[]", row, 0, AUGD_UINT8);
    test_device_run(&device, jobs, COUNT, COUNT);
    assert_right(jobs, COUNT);
    ck_assert_uint_eq(test_device_counts(&device).dispatches, 1);
}
END_TEST

START_TEST(even_a_faulty_plan_shows_no_earlier_pixels) {
    open_device(SMALL_MEMORY, NULL);
    for (int i = 0; i < 4; i++)
        assert_runs(recipe_job("[]", noise_image(64, 64, 1), 0, AUGD_UINT8));
    struct test_job *faulty = recipe_job("[]", noise_image(64, 64, 1), 0, AUGD_UINT8);
    faulty->task.job.plan->passes[0].height = 1;
    test_device_run(&device, &faulty, 1, 1);
    static const uint8_t zeros[63 * 64];
    ck_assert(faulty->done);
    ck_assert_mem_eq(tensor_at(faulty->task.job.outputs, 0, 1, 0), zeros, sizeof zeros);
}
END_TEST

START_TEST(any_call_may_fail_at_start_up) {
    int failures = 0;
    for (char fault[32];; failures++) {
        snprintf(fault, sizeof fault, "open:%d", failures + 1);
        if (test_device_open(&device, SMALL_MEMORY, fault, &error))
            break;
        ck_assert_ptr_nonnull(strstr(error.message, "the device is lost ("));
        test_device_close(&device);
    }
    ck_assert_int_gt(failures, 70);
}
END_TEST

static void assert_survives(const char *fault, const char *reason) {
    enum { COUNT = 150 }; // several batches
    open_device(SMALL_MEMORY, fault);
    struct test_job **jobs = small_jobs(COUNT);
    test_device_run(&device, jobs, COUNT, 10);
    size_t failed = 0;
    for (size_t i = 0; i < COUNT; i++) {
        failed += !jobs[i]->done;
        ck_assert(!jobs[i]->done || matches_cpu(jobs[i]));
    }
    ck_assert_uint_gt(failed, 0);

    while (!vulkan_is_up(device.engine))
        usleep(10000);
    struct vulkan_status status;
    vulkan_get_status(device.engine, &status);
    ck_assert_uint_eq(status.counts.losses, 1);
    ck_assert_msg(strstr(status.last_failure.message, reason), "%s", status.last_failure.message);
    test_device_run(&device, jobs, 10, 10);
    assert_right(jobs, 10);
}

START_TEST(survives_a_hang) {
    assert_survives("hang:2", "hangs");
}
END_TEST

START_TEST(survives_a_silent_loss) {
    assert_survives("silent:2", "without its results");
}
END_TEST

START_TEST(survives_a_loss_with_batches_in_flight) {
    assert_survives("lose:25", "the device is lost (vk");
}
END_TEST

// One job at a time, so that the calls come in one order. The last case is the next batch's first call.
START_TEST(survives_a_loss_at_each_call) {
    char fault[32];
    snprintf(fault, sizeof fault, "lose:%d", _i);
    open_device(SMALL_MEMORY, fault);
    struct test_job **jobs = small_jobs(1);
    if (_i > VULKAN_CALLS_PER_BATCH)
        assert_runs(jobs[0]);
    test_device_run(&device, jobs, 1, 1);
    ck_assert(!jobs[0]->done);
    while (!vulkan_is_up(device.engine))
        usleep(10000);
    assert_runs(jobs[0]);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("vulkan");
    TCase *host = tcase_create("host");
    tcase_add_test(host, chooses_by_merit_index_or_name);
    tcase_add_loop_test(host, spreads_phases_over_queues, 0, 3);
    tcase_add_test(host, listing_loads_no_driver);
    tcase_add_test(host, simclr_dispatches_do_not_grow_with_the_batch);
    suite_add_tcase(suite, host);

    TCase *running = tcase_create("running");
    tcase_add_checked_fixture(running, validation_begin, tear_down);
    tcase_add_test(running, describes_the_device);
    tcase_add_test(running, a_failed_self_test_says_why);
    tcase_add_test(running, refuses_too_little_memory);
    tcase_add_test(running, an_idle_engine_never_wakes);
    tcase_add_test(running, a_busy_device_gathers_jobs);
    tcase_add_test(running, threads_share_a_full_device);
    tcase_add_test(running, a_simclr_batch_is_cheap);
    tcase_add_test(running, a_job_beyond_a_batch_does_not_fit);
    tcase_add_test(running, filters_stay_within_the_loop_limit);
    tcase_add_test(running, steps_stay_within_the_loop_limit);
    tcase_add_test(running, a_dispatch_may_pass_65535_groups);
    tcase_add_test(running, even_a_faulty_plan_shows_no_earlier_pixels);
    suite_add_tcase(suite, running);

    TCase *faults = tcase_create("faults");
    tcase_add_checked_fixture(faults, validation_begin, tear_down);
    tcase_add_test(faults, any_call_may_fail_at_start_up);
    tcase_add_loop_test(faults, survives_a_loss_at_each_call, 1, VULKAN_CALLS_PER_BATCH + 2);
    tcase_add_test(faults, survives_a_loss_with_batches_in_flight);
    tcase_add_test(faults, survives_a_hang);
    tcase_add_test(faults, survives_a_silent_loss);
    suite_add_tcase(suite, faults);
    return suite;
}
