// Vulkan and every CPU level give the same bytes. $AUGD_TEST_CASES sets how many random graphs are tried.
#include <float.h>
#include <stdlib.h>

#include "tests/support/engines.h"
#include "tests/support/random_graph.h"
#include "tests/support/suite.h"

enum { USUAL_CASES = 3000, LARGEST_BATCH = 40, HUGE_SIDE = 8192 };

static struct arena arena;
static struct test_device device;

static void set_up(void) {
    struct augd_error error;
    validation_begin();
    ck_assert_msg(test_device_open(&device, 512 << 20, NULL, &error), "%s", error.message);
}

static void tear_down(void) {
    test_device_close(&device);
    arena_free(&arena);
    validation_end();
}

static int case_count(void) {
    const char *text = getenv("AUGD_TEST_CASES");
    return text ? (int)strtol(text, NULL, 10) : USUAL_CASES;
}

static void assert_same(const struct test_job *job, uint64_t seed) {
    ck_assert(job->done);
    ck_assert_msg(matches_cpu(job), "the engines differ on case %ju", (uintmax_t)seed);
}

// Runs `count` graphs in batches of random sizes. `alter` may change their pixels first.
static void compare_graphs(uint64_t first_seed, int count, int32_t largest_side,
                           void (*alter)(struct random *, struct random_graph *)) {
    struct random random = {first_seed};
    for (int done = 0, size; done < count; done += size) {
        struct random_graph *graphs[LARGEST_BATCH];
        struct test_job *jobs[LARGEST_BATCH];
        size = random_int(&random, 1, count - done < LARGEST_BATCH ? count - done : LARGEST_BATCH);
        for (int i = 0; i < size; i++) {
            graphs[i] = random_graph(&arena, first_seed + done + i, largest_side);
            if (alter)
                alter(&random, graphs[i]);
            jobs[i] = test_job_create(&arena, &graphs[i]->compiled, graphs[i]->images, graphs[i]->layout);
        }
        test_device_run(&device, jobs, size, random_int(&random, 1, size));
        for (int i = 0; i < size; i++)
            assert_same(jobs[i], first_seed + done + i);
        arena_reset(&arena);
    }
}

START_TEST(small_graphs) {
    compare_graphs(0, case_count(), 48, NULL);
}
END_TEST

START_TEST(graphs_of_many_tiles) {
    compare_graphs(1 << 20, case_count() / 30, 400, NULL);
}
END_TEST

// Adds denormals, negative zero, and values as large as the compiler lets this graph have.
static void add_extremes(struct random *random, struct random_graph *graph) {
    struct value_range ranges[RANDOM_SAMPLES] = {{-FLT_MAX, FLT_MAX}, {0, 1}};
    struct augd_error error;
    graph->unit.image_ranges = ranges;
    while (!plan_compile(&graph->unit, &arena, &graph->compiled, &error)) {
        ranges[0] = (struct value_range){ranges[0].low / 4, ranges[0].high / 4};
        ck_assert_msg(ranges[0].high >= 1, "%s", error.message);
    }
    graph->unit.image_ranges = NULL;
    float largest = ranges[0].high;
    const float extremes[] = {-0.0f,   1e-45f,          -1e-39f, 1.2e-38f, 0x1p-60f,
                              -1e-17f, largest / 1e20f, largest, -largest};
    const struct augd_tensor *image = &graph->images[0];
    for (int32_t left = image->width * image->height / 2 + 1; left > 0; left--) {
        int32_t x = random_int(random, 0, image->width - 1), y = random_int(random, 0, image->height - 1);
        uint8_t *at = tensor_at(image, x, y, random_int(random, 0, image->channels - 1));
        float value = extremes[random_int(random, 0, sizeof extremes / sizeof *extremes - 1)];
        if (image->type == AUGD_FLOAT32)
            memcpy(at, &value, sizeof value);
        if (image->type == AUGD_FLOAT64)
            memcpy(at, &(double){value}, sizeof(double));
    }
}

START_TEST(extreme_floats) {
    compare_graphs(2 << 20, case_count() / 3, 12, add_extremes);
}
END_TEST

static void compare_node(node_ref node, const struct augd_tensor *image, enum augd_type type, uint64_t seed) {
    ck_assert_ptr_nonnull(node);
    struct test_job *job = test_job_compile(&arena, &node, 1, type, image);
    test_device_run(&device, &job, 1, 1);
    assert_same(job, seed);
}

START_TEST(huge_sources) {
    struct random random = {1};
    struct shape shape = {HUGE_SIDE, HUGE_SIDE, 1};
    struct augd_tensor image = random_image(&random, &arena, shape, AUGD_UINT8);
    struct graph *graph = graph_create(&arena);
    node_ref source = graph_input(graph, 0, shape, AUGD_UINT8);
    struct warp turn = {.matrix = {19, 5, -900, -5, 19, 1200, 0, 0, 1},
                        .width = 400,
                        .height = 400,
                        .filter = FILTER_BICUBIC};
    const node_ref nodes[] = {graph_resize(graph, source, 300, 259, FILTER_BILINEAR, true),
                              graph_resize(graph, source, 97, 64, FILTER_BICUBIC, false),
                              graph_resize(graph, source, 1, 1, FILTER_NEAREST, false),
                              graph_warp(graph, source, &turn)};
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++)
        compare_node(nodes[i], &image, AUGD_FLOAT32, i);
}
END_TEST

// The mean's sum passes 32 bits many times over, and the longest side is there in both directions.
START_TEST(huge_outputs) {
    static const struct shape shapes[] = {{HUGE_SIDE, 300, 1}, {LIMIT_SIDE, 3, 3}, {3, LIMIT_SIDE, 2}};
    struct random random = {2};
    struct augd_tensor image = random_image(&random, &arena, shapes[_i], AUGD_UINT8);
    struct graph *graph = graph_create(&arena);
    node_ref node = graph_flip(graph, graph_input(graph, 0, shapes[_i], AUGD_UINT8), true);
    node = graph_contrast(graph, node, shapes[_i].channels, 0.5f, (const float[]){0.2f, 0.2f, 0.1f});
    compare_node(node, &image, AUGD_FLOAT16, _i);
}
END_TEST

// Bytes tie often, so the first of several largest bins has to win.
START_TEST(histogram_peaks) {
    static const int32_t bin_counts[] = {1, 2, 3, 31, 32, 33, 36, 360, 5000};
    static const enum augd_type types[] = {AUGD_UINT8, AUGD_FLOAT16, AUGD_FLOAT32, AUGD_FLOAT64};
    struct random random = {3};
    for (size_t i = 0; i < 4 * sizeof bin_counts / sizeof *bin_counts; i++) {
        struct shape shape = {bin_counts[i / 4], random_int(&random, 1, 70), 1};
        struct augd_tensor rows = random_image(&random, &arena, shape, types[i % 4]);
        struct compiled compiled = {
            .inputs = &(struct plan_input){.window = {0, 0, shape.width, shape.height}}, .input_count = 1};
        ck_assert(plan_peak_angles(shape.height, shape.width, rows.type, &arena, &compiled.plan));
        struct test_job *job = test_job_create(&arena, &compiled, &rows, AUGD_CHW);
        test_device_run(&device, &job, 1, 1);
        assert_same(job, i);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("engines");
    TCase *random = tcase_create("random");
    tcase_add_checked_fixture(random, set_up, tear_down);
    tcase_add_test(random, small_graphs);
    tcase_add_test(random, graphs_of_many_tiles);
    tcase_add_test(random, extreme_floats);
    tcase_add_test(random, histogram_peaks);
    suite_add_tcase(suite, random);

    TCase *huge = tcase_create("huge");
    tcase_add_checked_fixture(huge, set_up, tear_down);
    tcase_add_test(huge, huge_sources);
    tcase_add_loop_test(huge, huge_outputs, 0, 3);
    suite_add_tcase(suite, huge);
    return suite;
}
