// What the compiler fuses, leaves out and refuses.
#include <float.h>
#include <stdlib.h>

#include "server/cpu/cpu.h"
#include "server/plan/geometry.h"
#include "tests/support/engines.h"
#include "tests/support/plan_check.h"
#include "tests/support/random_graph.h"
#include "tests/support/suite.h"

static const struct colour grey = {.channel = {114 / 255.0f, 114 / 255.0f, 114 / 255.0f}};
static const float luma[3] = {0.1f, 0.2f, 0.05f}, box[5] = {0.2f, 0.2f, 0.2f, 0.2f, 0.2f};

static struct arena arena;
static struct graph *graph;
static struct compiled compiled;
static const struct plan *const plan = &compiled.plan;
static struct augd_error error;

static void set_up(void) {
    graph = graph_create(&arena);
}

static void tear_down(void) {
    arena_free(&arena);
}

static node_ref photo(int32_t sample, int32_t width, int32_t height) {
    return graph_input(graph, sample, (struct shape){width, height, 3}, AUGD_UINT8);
}

static node_ref window(node_ref in, int32_t x, int32_t y, int32_t width, int32_t height) {
    return graph_window(graph, in, (struct rect){x, y, width, height}, BORDER_FILL, &grey);
}

static node_ref resize(node_ref in, int32_t width, int32_t height) {
    return graph_resize(graph, in, width, height, FILTER_BILINEAR, true);
}

static node_ref gain(node_ref in, float by) {
    return graph_scale(graph, in, 3, &(struct colour){.channel = {by, by, by}}, NULL);
}

static node_ref normalize(node_ref in) {
    return graph_scale(graph, in, 3, &(struct colour){.channel = {4, 5, 6}},
                       &(struct colour){.channel = {-2, -2, -2}});
}

static node_ref blur(node_ref in) {
    return graph_convolve(graph, in, &(struct convolution){box, box, 5, 5, 0, BORDER_REFLECT});
}

static void compile_all(const struct root *roots, int32_t count) {
    ck_assert_msg(
        plan_compile(&(struct unit){.roots = roots, .root_count = count}, &arena, &compiled, &error), "%s",
        error.message);
    ck_assert_pstr_eq(plan_fault(plan), NULL);
}

static void compile(node_ref root, enum augd_type type) {
    compile_all(&(struct root){root, type}, 1);
}

static void *run(struct augd_tensor image, node_ref root, enum augd_type type) {
    compile(root, type);
    const struct job *job = &test_job_create(&arena, &compiled, &image, AUGD_HWC)->task.job;
    struct cpu_engine *engine = cpu_create(cpu_best_level());
    ck_assert(cpu_run(engine, job));
    cpu_destroy(engine);
    return job->outputs[0].data;
}

static int64_t pixels_of(int read) {
    int64_t pixels = 0;
    for (int32_t i = 0; i < plan->pass_count; i++)
        pixels += plan->passes[i].read == read ? (int64_t)plan->passes[i].width * plan->passes[i].height : 0;
    return pixels;
}

static void assert_one_pass(int read, int32_t steps) {
    ck_assert_int_eq(plan->pass_count, 1);
    ck_assert_int_eq(plan->passes->read, read);
    ck_assert_int_eq(plan->passes->step_count, steps);
}

static void assert_window(struct rect expected) {
    ck_assert_int_eq(compiled.input_count, 1);
    struct rect got = compiled.inputs->window;
    ck_assert_msg(!memcmp(&got, &expected, sizeof got), "%d, %d, %d, %d", got.x, got.y, got.width,
                  got.height);
}

START_TEST(crop_resize_flip_and_normalize_are_one_pass) {
    compile(
        normalize(graph_flip(graph, resize(window(photo(0, 500, 375), 40, 30, 300, 200), 224, 224), true)),
        AUGD_FLOAT32);
    assert_one_pass(READ_RESAMPLE_FIXED, 1);
    assert_window((struct rect){40, 30, 300, 200});
    ck_assert_int_eq(plan->passes->column_taps, 3);
    ck_assert_int_eq(plan->passes->row_taps, 2);
}
END_TEST

START_TEST(pad_crop_and_flip_are_one_gather) {
    node_ref moved = graph_flip(graph, window(window(photo(0, 32, 32), -4, -4, 40, 40), 1, 7, 32, 32), true);
    compile(normalize(moved), AUGD_FLOAT32);
    assert_one_pass(READ_GATHER, 1);
    assert_window((struct rect){0, 3, 29, 29});
    compile(moved, AUGD_UINT8);
    assert_one_pass(READ_GATHER, 0);
    ck_assert(plan->passes->fill[0] == 114);
}
END_TEST

START_TEST(a_crop_after_a_resize_narrows_the_input) {
    compile(window(resize(photo(0, 1000, 1000), 500, 500), 100, 200, 10, 10), AUGD_FLOAT32);
    assert_one_pass(READ_RESAMPLE_FIXED, 1);
    assert_window((struct rect){199, 399, 22, 22});
    compile(window(graph_equalize(graph, photo(0, 100, 80), 3), 10, 20, 10, 10), AUGD_FLOAT32);
    assert_window((struct rect){0, 0, 100, 80});
    compile(window(photo(0, 100, 80), 200, 0, 10, 10), AUGD_UINT8);
    ck_assert_int_eq(compiled.input_count, 0);
}
END_TEST

START_TEST(flips_fold_into_a_warp_from_both_sides) {
    struct warp warp = {
        .matrix = {0.9, 0.1, 3, -0.1, 0.9, 8, 0, 0, 1}, .width = 50, .height = 40, .filter = FILTER_BILINEAR};
    node_ref warped = graph_warp(graph, graph_flip(graph, photo(0, 400, 300), true), &warp);
    compile(graph_noise(graph, graph_flip(graph, warped, false), 3, 0.1f, 1), AUGD_FLOAT32);
    assert_one_pass(READ_WARP, 2);
    ck_assert_int_lt(rect_area(compiled.inputs->window), 60 * 50);
}
END_TEST

START_TEST(only_clamps_that_cannot_trigger_go) {
    compile(normalize(graph_clamp(graph, gain(photo(0, 8, 8), 0.9f), 3, 0, 1)), AUGD_FLOAT32);
    assert_one_pass(READ_GATHER, 1);
    compile(normalize(graph_clamp(graph, gain(photo(0, 8, 8), 1.001f), 3, 0, 1)), AUGD_FLOAT32);
    assert_one_pass(READ_GATHER, 3);

    struct root root = {
        graph_clamp(graph, graph_input(graph, 0, (struct shape){8, 8, 3}, AUGD_FLOAT32), 3, 0, 1),
        AUGD_FLOAT32};
    for (int32_t over = 0; over < 2; over++) {
        struct value_range range = {0, 1 + (float)over * FLT_EPSILON};
        ck_assert(plan_compile(&(struct unit){&root, 1, &range, NULL}, &arena, &compiled, &error));
        assert_one_pass(READ_GATHER, over);
    }
}
END_TEST

START_TEST(overflow_is_refused) {
    node_ref floats = graph_input(graph, 0, (struct shape){8, 8, 3}, AUGD_FLOAT32);
    struct value_range range = {0, FLT_MAX};
    struct root root = {graph_flip(graph, floats, true), AUGD_FLOAT32};
    struct unit unit = {&root, 1, &range, NULL};
    ck_assert(plan_compile(&unit, &arena, &compiled, &error));
    root.node = gain(floats, 2);
    ck_assert(!plan_compile(&unit, &arena, &compiled, &error));
    root.node = gain(gain(photo(0, 8, 8), 1e20f), 1e20f);
    ck_assert(!plan_compile(&unit, &arena, &compiled, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "overflow"));
}
END_TEST

START_TEST(a_reduction_rides_on_the_pass_before_it) {
    compile(graph_contrast(graph, resize(photo(0, 64, 64), 32, 32), 3, 0.5f, luma), AUGD_FLOAT32);
    ck_assert_int_eq(plan->pass_count, 2);
    ck_assert(plan->passes->reduce == REDUCE_MEAN && plan->passes->target != NO_SURFACE);

    compile(graph_stretch(graph, photo(0, 64, 64), 3), AUGD_FLOAT32);
    ck_assert_int_eq(plan->pass_count, 2);
    ck_assert_int_eq(plan->surface_count, 2);
}
END_TEST

START_TEST(cutmix_makes_each_pixel_once_and_stores_none) {
    node_ref images[2] = {normalize(resize(photo(0, 99, 80), 64, 64)),
                          normalize(resize(photo(1, 70, 90), 64, 64))};
    struct root roots[2];
    for (int i = 0; i < 2; i++)
        roots[i] = (struct root){
            graph_paste(graph, images[i], window(images[!i], 10, 20, 30, 30), 10, 20, true), AUGD_FLOAT32};
    compile_all(roots, 2);
    ck_assert_int_eq(pixels_of(READ_RESAMPLE_FIXED), 2 * 64 * 64);
    ck_assert_int_eq(plan->passes[plan->pass_count - 1].stage, 0);

    for (int i = 0; i < 2; i++)
        roots[i].node = graph_blend(graph, images[i], 0.3f, images[!i], 0.7f, true);
    compile_all(roots, 2);
    ck_assert_int_eq(pixels_of(READ_RESAMPLE_FIXED), 2 * 64 * 64);
    ck_assert_int_eq(plan->pass_count, 4);
}
END_TEST

START_TEST(moved_bytes_are_resized_as_bytes) {
    node_ref canvas = graph_fill(graph, (struct shape){100, 100, 3}, &grey);
    canvas = graph_paste(graph, graph_paste(graph, canvas, photo(0, 60, 60), -20, -20, true),
                         photo(1, 60, 60), 40, 40, true);
    compile(resize(canvas, 50, 50), AUGD_UINT8);
    ck_assert_int_eq(pixels_of(READ_GATHER), 40 * 40 + 60 * 60);
    ck_assert_int_eq(pixels_of(READ_RESAMPLE_FIXED), 50 * 50);
}
END_TEST

START_TEST(views_share_what_they_have_in_common) {
    node_ref common = blur(photo(0, 64, 64));
    const struct root roots[] = {{resize(common, 32, 32), AUGD_FLOAT32},
                                 {graph_flip(graph, common, true), AUGD_UINT8}};
    compile_all(roots, 2);
    ck_assert_int_eq(pixels_of(READ_CONVOLVE), 64 * 64);
    ck_assert_int_eq(compiled.input_count, 1);
}
END_TEST

START_TEST(extreme_ratios_take_linear_work) {
    struct root root = {resize(photo(0, LIMIT_SIDE, 1), 1, LIMIT_SIDE), AUGD_FLOAT32};
    compile_all(&root, 1);
    ck_assert_int_le(pixels_of(READ_RESAMPLE), LIMIT_SIDE + 1);
    struct estimate estimate;
    ck_assert(plan_estimate(&root, 1, &arena, &estimate));
    ck_assert_uint_lt(estimate.work, 100 * LIMIT_SIDE);
    compile(resize(photo(0, 8192, 8192), 3, 2), AUGD_FLOAT32);
    for (int32_t i = 0; i < plan->pass_count; i++)
        ck_assert_int_eq(smaller(plan->passes[i].column_taps, plan->passes[i].row_taps), 1);
}
END_TEST

START_TEST(resizing_antialiases) {
    uint8_t row[8] = {0, 0, 0, 255, 0, 0, 0, 255};
    node_ref input = graph_input(graph, 0, (struct shape){8, 1, 1}, AUGD_UINT8);
    const uint8_t *out =
        run(tensor_packed(row, AUGD_UINT8, 1, 8, 1, AUGD_HWC), resize(input, 2, 1), AUGD_UINT8);
    ck_assert(out[0] == 46 && out[1] == 73);
}
END_TEST

START_TEST(white_stays_exactly_white) {
    static const int32_t sides[] = {10, 31, 224, 1000};
    uint8_t byte = UINT8_MAX;
    float one = 1;
    struct augd_tensor image = {
        _i ? (void *)&one : &byte, _i ? AUGD_FLOAT32 : AUGD_UINT8, 941, 941, 1, 0, 0, 0};
    for (int i = 0; i < 4; i++) {
        node_ref input = graph_input(graph, 0, (struct shape){941, 941, 1}, image.type);
        const float *out = run(image, resize(input, sides[i], sides[i]), AUGD_FLOAT32);
        int32_t white = 0;
        for (int32_t k = 0; k < sides[i] * sides[i]; k++)
            white += out[k] == 1;
        ck_assert_int_eq(white, sides[i] * sides[i]);
    }
}
END_TEST

START_TEST(sizes_are_checked) {
    ck_assert_ptr_nonnull(resize(photo(0, 8, 8), LIMIT_SIDE, LIMIT_PIXELS / LIMIT_SIDE));
    ck_assert_ptr_null(resize(photo(0, 8, 8), LIMIT_SIDE, LIMIT_PIXELS / LIMIT_SIDE + 1));
    ck_assert_ptr_null(normalize(window(photo(0, 8, 8), 0, 0, LIMIT_SIDE + 1, 1)));
    ck_assert_int_eq(graph_error(graph)->status, AUGD_OVER_LIMIT);
    ck_assert_ptr_null(graph_blend(graph, photo(0, 8, 8), 1, photo(1, 8, 9), 1, true));
    ck_assert_ptr_null(graph_warp(graph, photo(0, 8, 8), &(struct warp){.width = 8, .height = 8}));
}
END_TEST

// Admission reserves the estimate, so a plan must not take much more.
START_TEST(the_estimate_covers_the_plan) {
    for (uint64_t seed = 0; seed < 1500; seed++) {
        struct arena own = {0};
        struct random_graph *made = random_graph(&own, seed, 120);
        struct estimate estimate;
        ck_assert(plan_estimate(made->roots, made->unit.root_count, &own, &estimate));
        const struct plan *random = &made->compiled.plan;
        uint64_t bytes = random->word_count * sizeof(union word);
        for (const struct surface *s = random->surfaces; s < random->surfaces + random->surface_count; s++)
            bytes += s->role == SURFACE_SCRATCH ? type_size(s->type) * s->width * s->height * s->channels : 0;
        ck_assert_msg(bytes <= estimate.working_bytes, "seed %d: %d, not %d", (int)seed, (int)bytes,
                      (int)estimate.working_bytes);
        arena_free(&own);
    }
}
END_TEST

START_TEST(plans_print) {
    compile(graph_contrast(graph, resize(window(photo(0, 64, 48), 4, 2, 40, 30), 20, 10), 3, 0.5f, luma),
            AUGD_UINT8);
    char text[1000] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    plan_print(&compiled, out);
    fclose(out);
    ck_assert_str_eq(text, "s0: 30x40x3 uint8, image of sample 0 from x 4, y 2\n"
                           "s1: 10x20x3 float32, scratch\n"
                           "s2: 10x20x3 uint8, output 0\n"
                           "stage 0: resample-fixed s0[0:30, 0:40, 0:3], 6x4 taps\n"
                           "    scale 2.39354e-07 2.39354e-07 2.39354e-07, plus 0 0 0\n"
                           "    reduce mean\n"
                           "    store s1[0:10, 0:20, 0:3]\n"
                           "stage 1: gather s1[0:10, 0:20, 0:3]\n"
                           "    scale from the reduction\n"
                           "    scale 255 255 255, plus 0 0 0\n"
                           "    store s2[0:10, 0:20, 0:3]\n");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("plan");
    TCase *cases = tcase_create("compile");
    tcase_set_timeout(cases, 120);
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, crop_resize_flip_and_normalize_are_one_pass);
    tcase_add_test(cases, pad_crop_and_flip_are_one_gather);
    tcase_add_test(cases, a_crop_after_a_resize_narrows_the_input);
    tcase_add_test(cases, flips_fold_into_a_warp_from_both_sides);
    tcase_add_test(cases, only_clamps_that_cannot_trigger_go);
    tcase_add_test(cases, overflow_is_refused);
    tcase_add_test(cases, a_reduction_rides_on_the_pass_before_it);
    tcase_add_test(cases, cutmix_makes_each_pixel_once_and_stores_none);
    tcase_add_test(cases, moved_bytes_are_resized_as_bytes);
    tcase_add_test(cases, views_share_what_they_have_in_common);
    tcase_add_test(cases, extreme_ratios_take_linear_work);
    tcase_add_test(cases, resizing_antialiases);
    tcase_add_loop_test(cases, white_stays_exactly_white, 0, 2);
    tcase_add_test(cases, sizes_are_checked);
    tcase_add_test(cases, the_estimate_covers_the_plan);
    tcase_add_test(cases, plans_print);
    suite_add_tcase(suite, cases);
    return suite;
}
