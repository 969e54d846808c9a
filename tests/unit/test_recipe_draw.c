#include <math.h>
#include <string.h>

#include "server/recipe/exact.h"
#include "server/recipe/op.h"
#include "tests/support/drawing.h"
#include "tests/support/suite.h"

// Takes ' for ".
static void run(struct drawing *drawing, const char *text) {
    struct augd_error error = {0};
    json_t *steps = preset_steps(&(struct preset){.steps = text});
    struct recipe *recipe = recipe_from_json(steps, &error);
    ck_assert_msg(recipe, "%s", error.message);
    drawing_run(drawing, recipe);
    recipe_free(recipe);
    json_decref(steps);
}

static void assert_failed(const struct drawing *drawing, int32_t index, const char *message) {
    const struct drawn_sample *sample = &drawing->samples[index];
    ck_assert_msg(sample->error && !sample->roots && !sample->drawn, "sample %d did not fail", index);
    ck_assert_msg(strstr(sample->error->message, message), "%s", sample->error->message);
}

static void assert_replays(struct drawing *drawing, const char *text) {
    const char *fault = drawing_replay_fault(drawing);
    ck_assert_msg(!fault, "%s, from %.1500s", fault, text);
}

START_TEST(exact_functions_match_libm) {
    struct random random = random_start(1);
    double worst = 0;
    for (int i = 0; i < 20000; i++) {
        double x = random_uniform(&random, -20, 20);
        struct turn turn = exact_turn(x * 20);
        worst = fmax(worst, fabs(exact_exp(x) / exp(x) - 1));
        worst = fmax(worst, fabs(exact_log(exp(x)) - x));
        worst = fmax(worst, hypot(turn.cosine - cos(x * M_PI / 9), turn.sine - sin(x * M_PI / 9)));
        worst = fmax(worst, fabs(exact_slope_angle(x) * M_PI / 180 - atan(x)));
    }
    ck_assert_double_lt(worst, 1e-14);
    ck_assert(exact_turn(-270).cosine == 0 && exact_turn(-270).sine == 1);
}
END_TEST

START_TEST(the_stream_is_splitmix64) {
    struct random random = {1234567};
    ck_assert_uint_eq(random_bits(&random), 6457827717110365317U);
    ck_assert_uint_eq(random_bits(&random), 3203168211198807973U);
}
END_TEST

static uint64_t fold_numbers(uint64_t hash, json_t *json) {
    double value = json_number_value(json);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    hash = random_start(hash ^ bits).state;
    for (size_t i = 0; i < json_array_size(json); i++)
        hash = fold_numbers(hash, json_array_get(json, i));
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        hash = fold_numbers(hash, json_object_iter_value(at));
    return hash;
}

// Users' stored seeds rely on the same draws from every compiler, machine and release. A change to this
// hash, other than for a new preset, belongs in the changelog.
#define PRESET_DRAWS 675060459071432014U

START_TEST(every_preset_draws_and_replays) {
    uint64_t hash = 0;
    for (const struct preset *preset = presets; preset->name; preset++) {
        struct drawing drawing = {.count = 4, .shapes = {{60, 45, 3}}};
        struct augd_error error = {0};
        struct recipe *recipe = recipe_from_text(preset->name, strlen(preset->name), &error);
        ck_assert_msg(recipe, "%s: %s", preset->name, error.message);
        drawing_run(&drawing, recipe);
        for (int32_t i = 0; i < drawing.count; i++)
            ck_assert_msg(drawing.samples[i].roots, "%s: %s", preset->name,
                          drawing.samples[i].error->message);
        for (int32_t i = 0; i < drawing.count; i++)
            hash = fold_numbers(hash, drawing.samples[i].drawn);
        assert_replays(&drawing, preset->name);
        drawing_free(&drawing);
        recipe_free(recipe);
    }
    ck_assert_uint_eq(hash, PRESET_DRAWS);
}
END_TEST

// Mostly small, and sometimes an end of the range.
static double any_number(struct random *random, const struct domain *domain) {
    if (domain->kind == KIND_FLAG)
        return random_below(random, 2);
    if (random_chance(random, 0.06))
        return random_chance(random, 0.5) ? domain->low : domain->high;
    double reach = domain->kind == KIND_REAL ? 2 : 12;
    double value = random_uniform(random, fmax(domain->low, -reach / 4),
                                  fmin(domain->high, domain->low > 0 ? domain->low + reach : reach));
    return domain->kind == KIND_REAL  ? value
           : domain->kind == KIND_ODD ? 2 * floor(value / 2) + 1
                                      : floor(value);
}

static json_t *any_value(struct random *random, const struct domain *domain) {
    if (domain->words && (domain->kind == KIND_WORD || random_chance(random, 0.3))) {
        int32_t count = 0;
        while (domain->words[count])
            count++;
        return json_string(domain->words[random_below(random, count)]);
    }
    int32_t length = 0;
    while (domain->lengths && !(domain->lengths >> (length = random_below(random, 5)) & 1))
        continue;
    if (!length && domain->kind < KIND_FLAG && random_chance(random, 0.3)) {
        double a = any_number(random, domain), b = any_number(random, domain);
        return json_pack("{s[ff]}", "uniform", fmin(a, b), fmax(a, b));
    }
    double items[12] = {0};
    int32_t count = length * (domain->columns ? domain->columns : 1);
    for (int32_t i = 0; i < count; i++) {
        items[i] = any_number(random, domain);
        items[i] = domain->rising && i % 2 ? fmax(items[i], items[i - 1]) : items[i];
    }
    return argument_to_json(length ? list(items, count) : number(any_number(random, domain)), domain);
}

static json_t *any_steps(struct random *random, const json_t *ops, int depth) {
    json_t *steps = json_array();
    for (int32_t left = 1 + random_below(random, 3); left > 0; left--) {
        const json_t *name =
            json_object_get(json_array_get(ops, random_below(random, (int32_t)json_array_size(ops))), "name");
        const struct op *op = op_find(json_string_value(name));
        op = op->same_as ? op->same_as : op;
        json_t *step = json_pack("{ss sf}", "op", op->name, "p", random_chance(random, 0.2) ? 0.5 : 1.0);
        for (const struct parameter *it = op->parameters; it < op->parameters + op_parameter_count(op); it++)
            if (it->domain->kind != KIND_TEXT && (!it->fallback || random_chance(random, 0.5)))
                json_object_set_new(step, it->name, any_value(random, it->domain));
        if (op->nesting)
            json_object_set_new(step, "steps", depth < 2 ? any_steps(random, ops, depth + 1) : json_array());
        json_array_append_new(steps, step);
    }
    return steps;
}

START_TEST(random_recipes_replay_exactly) {
    enum { RECIPES = 1000 };
    struct random random = random_start(_i);
    json_t *catalogue = recipe_catalogue();
    int drawn = 0;
    for (int i = 0; i < RECIPES; i++) {
        json_t *steps = any_steps(&random, json_object_get(catalogue, "ops"), 0);
        struct augd_error error;
        struct recipe *recipe = recipe_from_json(steps, &error);
        if (recipe) {
            struct shape shape = {1 + random_below(&random, 20), 1 + random_below(&random, 20),
                                  i % 2 ? 3 : 1 + random_below(&random, 5)};
            struct drawing drawing = {
                .count = 4, .frames = i % 5 ? 1 : 2, .shapes = {shape}, .first_seed = i};
            char text[2000] = {0};
            json_dumpb(steps, text, sizeof text - 1, 0);
            drawing_run(&drawing, recipe);
            assert_replays(&drawing, text);
            drawn += drawing.samples[0].roots != NULL;
            drawing_free(&drawing);
        }
        recipe_free(recipe);
        json_decref(steps);
    }
    ck_assert_int_gt(drawn, RECIPES / 2);
    json_decref(catalogue);
}
END_TEST

START_TEST(a_sample_that_cannot_be_drawn_fails_alone) {
    struct drawing drawing = {.count = 3, .shapes = {{20, 20, 3}, {20, 7, 3}}};
    run(&drawing, "[{'op': 'invert'}, {'op': 'random_crop', 'size': 8}]");
    assert_failed(&drawing, 1, "step 2 (random_crop): the image is 7 high and 20 wide");
    ck_assert(drawing.samples[0].roots && drawing.samples[2].roots);
    drawing_free(&drawing);
}
END_TEST

START_TEST(partners_are_mutual_and_share_failure) {
    struct drawing drawing = {.count = 7, .shapes = {{8, 8, 3}, [4] = {9, 8, 3}}, .missing = {[1] = true}};
    run(&drawing, "[{'op': 'mixup'}]");
    const struct drawn_sample *samples = drawing.samples;
    ck_assert(samples[0].partner == 6 && samples[6].partner == 0 && samples[0].lambda < 1);
    ck_assert(samples[0].source_count == 1 && samples[0].sources[0] == 6);
    ck_assert(samples[3].partner == 3 && samples[3].lambda == 1 && samples[3].source_count == 0);
    ck_assert(!samples[1].roots && !samples[1].error);
    assert_failed(&drawing, 5, "it mixes with sample 1, which failed");
    assert_failed(&drawing, 2, "resize or crop to one size first");
    drawing_free(&drawing);
}
END_TEST

START_TEST(mixing_that_only_sometimes_fires_replays) {
    const char *text = "[{'op': 'gaussian_noise'}, {'op': 'sequence', 'p': 0.5, 'steps': [{'op': 'mosaic', "
                       "'size': 4}, {'op': 'invert'}]},"
                       " {'op': 'resize', 'size': [6, 6]}, {'op': 'one_of', 'steps': [{'op': 'mixup'}, "
                       "{'op': 'cutmix'}, {'op': 'invert'}]},"
                       " {'op': 'views', 'steps': [[], {'op': 'aug_mix'}]}, {'op': 'gaussian_noise'}]";
    struct drawing drawing = {
        .count = DRAWING_SAMPLES, .shapes = {{9, 7, 3}}, .first_seed = (uint64_t)_i * DRAWING_SAMPLES};
    run(&drawing, text);
    for (int32_t i = 0; i < drawing.count; i++)
        ck_assert_int_eq(drawing.samples[i].root_count, 2);
    assert_replays(&drawing, text);
    drawing_free(&drawing);
}
END_TEST

START_TEST(frames_share_a_draw_and_mix_with_the_same_frame) {
    struct drawing clips = {.count = 8, .frames = 4, .shapes = {{40, 30, 3}}, .first_seed = (uint64_t)_i * 8};
    struct drawing mixed = clips, uneven = clips;
    run(&clips, "[{'op': 'random_iou_crop', 'sampler_options': [0.3]}, {'op': 'color_jitter', 'hue': 0.1}]");
    for (int32_t i = 1; i < 4; i++)
        ck_assert(json_equal(clips.samples[0].drawn, clips.samples[i].drawn));
    ck_assert(!json_equal(clips.samples[0].drawn, clips.samples[4].drawn));
    run(&mixed, "[{'op': 'mixup'}]");
    for (int32_t i = 0; i < 8; i++)
        ck_assert(mixed.samples[i].partner == (i + 4) % 8 &&
                  mixed.samples[i].lambda == mixed.samples[i / 4 * 4].lambda);
    uneven.shapes[2] = (struct shape){41, 30, 3};
    run(&uneven, "[]");
    assert_failed(&uneven, 2, "cannot share a draw");
    drawing_free(&clips);
    drawing_free(&mixed);
    drawing_free(&uneven);
}
END_TEST

START_TEST(a_region_is_cropped_to_once) {
    struct drawing good = {.count = 1, .shapes = {{40, 30, 3}}, .region = (const float[]){2.5F, 3, 12, 9.5F}},
                   bad = good;
    run(&good, "[]");
    struct shape shape = node_shape(good.samples[0].roots[0]);
    ck_assert(shape.width == 10 && shape.height == 7);
    assert_replays(&good, "a region");
    bad.region = (const float[]){2, NAN, 12, 9};
    run(&bad, "[{'op': 'region_crop', 'size': 8}]");
    assert_failed(&bad, 0, "is not a box");
    drawing_free(&good);
    drawing_free(&bad);
}
END_TEST

START_TEST(a_drawn_recipe_stays_within_the_limits) {
    struct drawing drawing = {.count = 1, .shapes = {{4, 4, 3}}};
    run(&drawing, "[{'op': 'views', 'counts': [64], 'steps': [{'op': 'rand_augment', 'num_ops': 32}]}]");
    assert_failed(&drawing, 0, "draws too many steps");
    drawing_free(&drawing);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("recipe drawing");
    TCase *cases = tcase_create("all");
    tcase_set_timeout(cases, 120);
    tcase_add_test(cases, exact_functions_match_libm);
    tcase_add_test(cases, the_stream_is_splitmix64);
    tcase_add_test(cases, every_preset_draws_and_replays);
    tcase_add_loop_test(cases, random_recipes_replay_exactly, 0, 4);
    tcase_add_test(cases, a_sample_that_cannot_be_drawn_fails_alone);
    tcase_add_test(cases, partners_are_mutual_and_share_failure);
    tcase_add_loop_test(cases, mixing_that_only_sometimes_fires_replays, 0, 8);
    tcase_add_loop_test(cases, frames_share_a_draw_and_mix_with_the_same_frame, 0, 4);
    tcase_add_test(cases, a_region_is_cropped_to_once);
    tcase_add_test(cases, a_drawn_recipe_stays_within_the_limits);
    suite_add_tcase(suite, cases);
    return suite;
}
