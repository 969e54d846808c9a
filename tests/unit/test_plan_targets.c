// Masks, boxes and keypoints on graphs. tests/python/test_targets.py has the same through recipes.
#include <math.h>

#include "server/cpu/cpu.h"
#include "server/plan/geometry.h"
#include "server/plan/targets.h"
#include "tests/support/engines.h"
#include "tests/support/plan_check.h"
#include "tests/support/random_graph.h"
#include "tests/support/suite.h"

enum { SIDE = 40, AREA = SIDE * SIDE };

static struct arena arena;
static struct graph *graph;
static struct augd_error error;
static struct augd_tensor tensors[2]; // by sample; each serves as the image and as its mask
static struct augd_output output;

static void set_up(void) {
    graph = graph_create(&arena);
}

static void tear_down(void) {
    arena_free(&arena);
}

// Channel c of the mask is `first_label` + c everywhere.
static node_ref annotated(int32_t index, struct augd_sample sample, int32_t channels, uint8_t first_label) {
    uint8_t *labels = arena_alloc(&arena, (size_t)larger(channels, 1));
    for (int32_t c = 0; c < larger(channels, 1); c++)
        labels[c] = (uint8_t)(first_label + c);
    tensors[index] = (struct augd_tensor){labels, AUGD_UINT8, SIDE, SIDE, channels, 0, 0, 1};
    struct annotations given = {
        arena_copy(&arena, &sample, sizeof sample), {SIDE, SIDE, channels}, AUGD_UINT8, false, 0};
    return graph_annotate(graph, graph_input(graph, index, (struct shape){SIDE, SIDE, 1}, AUGD_UINT8),
                          &given);
}

static node_ref boxed(const float *boxes, int32_t count) {
    return annotated(0, (struct augd_sample){.boxes = boxes, .box_count = count}, 0, 0);
}

static node_ref crop(node_ref in, int32_t x, int32_t y, int32_t width, int32_t height) {
    return graph_window(graph, in, (struct rect){x, y, width, height}, BORDER_FILL,
                        &(struct colour){.label = 255});
}

// Runs the root's mask, if any, and fills `output`.
static bool finish(node_ref root) {
    struct mask mask;
    output = (struct augd_output){0};
    ck_assert_msg(root, "%s", graph_error(graph)->message);
    if (!graph_mask(graph, root, &mask)) {
        error = *graph_error(graph);
        return false;
    }
    struct compiled compiled = {0};
    const struct job *job = &(struct job){0};
    if (mask.node) {
        ck_assert(plan_compile(&(struct unit){&(struct root){mask.node, mask.type}, 1, NULL, NULL}, &arena,
                               &compiled, &error));
        ck_assert_pstr_eq(plan_fault(&compiled.plan), NULL);
        job = &test_job_create(&arena, &compiled, tensors, AUGD_CHW)->task.job;
        struct cpu_engine *engine = cpu_create(cpu_best_level());
        ck_assert(cpu_run(engine, job));
        cpu_destroy(engine);
        output.mask = job->outputs[0];
    }
    return targets_finish(root, 0, true, &(struct finished){&compiled, job->angles}, &arena, &output, &error);
}

#define ASSERT_FLOATS(got, ...)                                                                              \
    do {                                                                                                     \
        const float expected[] = {__VA_ARGS__};                                                              \
        for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)                                      \
            ck_assert_float_eq_tol((float)(got)[i], expected[i], 1e-4f);                                     \
    } while (0)

static int label_at(int32_t x, int32_t y, int32_t channel) {
    return *tensor_at(&output.mask, x, y, channel);
}

static void assert_refused(node_ref node, const char *words) {
    ck_assert(!node || !finish(node));
    const char *message = node ? error.message : graph_error(graph)->message;
    ck_assert_msg(strstr(message, words), "%s", message);
}

START_TEST(instances_leave_together) {
    const float boxes[] = {0, 0, 5, 5, 8, 8, 20, 20, 30, 0, 40, 9, 12, 12, 14, 14};
    const float points[] = {1, 1, 2, 9, 9, 2, 35, 5, 2, 13, 13, 1};
    struct augd_sample sample = {.mask_kind = AUGD_INSTANCE_MASKS,
                                 .boxes = boxes,
                                 .box_count = 4,
                                 .keypoints = points,
                                 .keypoint_sets = 4,
                                 .keypoints_per_set = 1};
    node_ref input = annotated(0, sample, 4, 1);
    ck_assert(finish(crop(input, 10, 10, 35, 20)));
    ck_assert(output.box_count == 2 && output.keypoint_sets == 2 && output.mask.channels == 2 &&
              output.kept_count == 2);
    ASSERT_FLOATS(output.kept, 1, 3);
    ASSERT_FLOATS(output.boxes, 0, 0, 10, 10, 2, 2, 4, 4);
    ASSERT_FLOATS(output.keypoints, -1, -1, 0, 3, 3, 1);
    ck_assert(label_at(0, 0, 0) == 2 && label_at(0, 0, 1) == 4 && label_at(34, 0, 0) == 255);

    ck_assert(finish(crop(input, 25, 25, 10, 10)));
    ck_assert(output.boxes && output.kept && !output.box_count && !output.keypoint_sets &&
              !output.mask.channels);
}
END_TEST

START_TEST(filters_drop_boxes) {
    const float boxes[] = {0, 0, 10, 10, 0, 20, 40, 21, 18, 0, 38, 10, 5, 5, 7, 8};
    node_ref cut = crop(boxed(boxes, 4), 0, 0, 20, 40);
    const struct {
        struct box_filter filter;
        int32_t dropped;
    } cases[] = {{{.min_size = 1.5f}, 1},
                 {{.min_area = 7}, 3},
                 {{.min_visibility = 0.2f}, 2},
                 {{.max_aspect_ratio = 10}, 1},
                 {{.centre_in = {0, 0, 19, 40}}, 2}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert(finish(graph_sanitize(graph, cut, &cases[i].filter)));
        ck_assert_int_eq(output.kept_count, 3);
        ck_assert_int_eq(output.kept[0] + output.kept[1] + output.kept[2], 6 - cases[i].dropped);
    }
}
END_TEST

START_TEST(a_paste_covers_and_joins) {
    const float under[] = {22, 22, 28, 28, 10, 22, 26, 28, 0, 0, 25, 25}, over[] = {5, 5, 30, 10};
    node_ref base = annotated(
        0, (struct augd_sample){.mask_kind = AUGD_INSTANCE_MASKS, .boxes = under, .box_count = 3}, 3, 1);
    node_ref top = annotated(
        1, (struct augd_sample){.mask_kind = AUGD_INSTANCE_MASKS, .boxes = over, .box_count = 1}, 1, 9);
    ck_assert(finish(graph_paste(graph, base, top, 20, 20, true)));
    ck_assert(output.box_count == 3 && output.mask.channels == 3);
    ASSERT_FLOATS(output.boxes, 10, 22, 20, 28, 0, 0, 25, 25, 25, 25, 40, 30);
    ASSERT_FLOATS(output.kept, 1, 2, 0);
    ASSERT_FLOATS(output.kept_from, 0, 0, 1);
    ck_assert(label_at(19, 30, 0) == 2 && label_at(20, 30, 0) == 0 && label_at(19, 30, 2) == 0 &&
              label_at(20, 30, 2) == 9);

    ck_assert(finish(graph_paste(graph, base, top, 20, 20, false)));
    ck_assert(output.box_count == 3 && !output.kept_from && label_at(30, 30, 0) == 1);
}
END_TEST

START_TEST(semantic_masks_take_each_step_s_fill) {
    node_ref first = annotated(0, (struct augd_sample){.mask_kind = AUGD_SEMANTIC_MASK}, 1, 3);
    node_ref second = annotated(1, (struct augd_sample){.mask_kind = AUGD_SEMANTIC_MASK}, 1, 4);
    node_ref canvas = graph_fill(graph, (struct shape){60, 60, 1}, &(struct colour){.label = 7});
    canvas = graph_paste(graph, graph_paste(graph, canvas, second, -20, -20, true), first, 30, 25, true);
    ck_assert(finish(crop(canvas, 0, 0, 61, 60)));
    ck_assert(label_at(0, 0, 0) == 4 && label_at(25, 0, 0) == 7 && label_at(59, 59, 0) == 3 &&
              label_at(60, 0, 0) == 255);
    ASSERT_FLOATS(output.matrix, 1, 0, -30, 0, 1, -25, 0, 0, 1);

    assert_refused(graph_blend(graph, first, 0.5f, second, 0.5f, true), "mixup");
    assert_refused(graph_paste(graph, first, boxed(NULL, 0), 1, 1, true), "none");
    assert_refused(
        graph_window(graph, first, (struct rect){-1, 0, 9, 9}, BORDER_FILL, &(struct colour){.label = 256}),
        "0..255");
}
END_TEST

START_TEST(a_box_across_the_horizon_keeps_its_near_part) {
    struct warp warp = {.matrix = {1, 0, 0, 0, 1, 0, 0, 0.05, 1}, .width = SIDE, .height = SIDE};
    ck_assert(finish(graph_warp(graph, boxed((const float[]){0.5f, 10.5f, 5, 35}, 1), &warp)));
    ASSERT_FLOATS(output.boxes, 0.5f, 20.5f, SIDE, SIDE);
}
END_TEST

START_TEST(bad_targets_are_refused) {
    assert_refused(boxed((const float[]){20, 20, 5, 5}, 1), "not x, y, width, height");
    assert_refused(boxed((const float[]){0.1f, 0.2f, 0.5f, 1}, 1), "in pixels");
    assert_refused(boxed((const float[]){0, NAN, 5, 5}, 1), "not finite");
    assert_refused(annotated(0, (struct augd_sample){.mask_kind = AUGD_SEMANTIC_MASK}, 3, 0), "3 channels");
    float point[] = {NAN, NAN, 0};
    struct augd_sample sample = {.keypoints = point, .keypoint_sets = 1, .keypoints_per_set = 1};
    ck_assert(finish(crop(annotated(0, sample, 0, 0), 1, 1, 5, 5)));
    assert_refused(graph_swap_keypoints(graph, annotated(0, sample, 0, 0), (const int32_t[]){0, 1}, 1),
                   "only 1");
    point[2] = 2;
    assert_refused(annotated(0, sample, 0, 0), "not finite");
}
END_TEST

START_TEST(limits_hold_at_and_past) {
    struct augd_sample stack = {.mask_kind = AUGD_INSTANCE_MASKS};
    ck_assert(finish(crop(annotated(0, stack, LIMIT_INSTANCE_MASKS, 0), -1, 0, 4, 4)));
    ck_assert_int_eq(label_at(1, 0, LIMIT_INSTANCE_MASKS - 1), UINT8_MAX);
    assert_refused(annotated(0, stack, LIMIT_INSTANCE_MASKS + 1, 0), "limit");

    node_ref one = boxed((const float[]){1, 1, 5, 5}, 1), mixed = one;
    for (int32_t count = 1; count < LIMIT_JOINED_SAMPLES; count *= 2)
        mixed = graph_blend(graph, mixed, 0.5f, mixed, 0.5f, true);
    ck_assert(finish(mixed) && output.box_count == LIMIT_JOINED_SAMPLES);
    assert_refused(graph_blend(graph, mixed, 0.5f, one, 0.5f, true), "limit");
    for (int32_t i = 0; i < 100; i++)
        mixed = graph_blend(graph, mixed, 0.5f, mixed, 0.5f, true);
    assert_refused(mixed, "limit");
}
END_TEST

static bool near_pixel(int32_t label, struct point point, double distance) {
    int32_t row = (label - 1) / SIDE, column = (label - 1) % SIDE;
    return fabs(column - point.x) <= distance && fabs(row - point.y) <= distance;
}

// Each label names its own pixel, so the mask shows where every output pixel really came from.
START_TEST(the_matrix_and_keypoints_agree_with_the_pixels) {
    uint16_t labels[AREA];
    for (int32_t i = 0; i < AREA; i++)
        labels[i] = (uint16_t)(i + 1);
    tensors[0] = tensor_packed(labels, AUGD_UINT16, SIDE, SIDE, 1, AUGD_CHW);
    int32_t checked = 0, agreed = 0;
    for (struct random random = {0}; checked < 500;) {
        const float point[3] = {(float)random_int(&random, 0, SIDE - 1),
                                (float)random_int(&random, 0, SIDE - 1), 1};
        struct augd_sample sample = {
            .mask_kind = AUGD_SEMANTIC_MASK, .keypoints = point, .keypoint_sets = 1, .keypoints_per_set = 1};
        struct annotations given = {&sample, {SIDE, SIDE, 1}, AUGD_UINT16, true, 0};
        node_ref node = graph_annotate(graph, graph_input(graph, 0, given.mask_shape, AUGD_UINT8), &given);
        node = graph_resize(graph, node, 3 * SIDE, 4 * SIDE, FILTER_BILINEAR, true);
        node = random_geometry(&random, graph, graph_flip(graph, node, checked % 2), 6 * SIDE);
        ck_assert(finish(node));
        if (output.keypoints[2] == 0 || output.mask.width < SIDE || output.mask.height < SIDE)
            continue;
        struct point at = {output.keypoints[0], output.keypoints[1]}, source;
        ck_assert(matrix_apply(output.matrix, at, &source));
        ck_assert(fabs(source.x - point[0]) < 1.5 && fabs(source.y - point[1]) < 1.5);
        uint16_t label;
        memcpy(&label, tensor_at(&output.mask, (int32_t)(at.x + 0.5), (int32_t)(at.y + 0.5), 0),
               sizeof label);
        ck_assert(near_pixel(label, (struct point){point[0], point[1]}, 1));
        agreed += near_pixel(label, (struct point){point[0], point[1]}, 0);
        checked++;
    }
    ck_assert_int_gt(agreed, 490);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("plan_targets");
    TCase *cases = tcase_create("targets");
    tcase_set_timeout(cases, 120);
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, instances_leave_together);
    tcase_add_test(cases, filters_drop_boxes);
    tcase_add_test(cases, a_paste_covers_and_joins);
    tcase_add_test(cases, semantic_masks_take_each_step_s_fill);
    tcase_add_test(cases, a_box_across_the_horizon_keeps_its_near_part);
    tcase_add_test(cases, bad_targets_are_refused);
    tcase_add_test(cases, limits_hold_at_and_past);
    tcase_add_test(cases, the_matrix_and_keypoints_agree_with_the_pixels);
    suite_add_tcase(suite, cases);
    return suite;
}
