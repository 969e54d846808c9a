#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/recipe/op.h"
#include "tests/support/suite.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define NORMALIZE "{'op': 'normalize', 'mean': 0.5, 'std': 0.25}"

// Takes ' for ", and ` for '.
static struct recipe *parse(const char *text, struct augd_error *error) {
    char *json = strdup(text);
    ck_assert_ptr_nonnull(json);
    for (char *letter = json; *letter; letter++)
        *letter = *letter == '\'' ? '"' : *letter == '`' ? '\'' : *letter;
    struct recipe *recipe = recipe_from_text(json, strlen(json), error);
    free(json);
    return recipe;
}

static void assert_accepted(const char *text) {
    struct augd_error error = {0};
    struct recipe *recipe = parse(text, &error);
    ck_assert_msg(recipe, "%.300s: %s", text, error.message);
    recipe_free(recipe);
}

static void assert_refused(const char *text, enum augd_status status, const char *message) {
    struct augd_error error = {0};
    ck_assert_msg(!parse(text, &error), "%.300s was accepted", text);
    ck_assert_msg(error.status == status && strstr(error.message, message), "%.300s: %s", text,
                  error.message);
}

static const char *const accepted[] = {
    "[]",
    "basic",
    " basic\r\n",
    "'basic'",
    "\xef\xbb\xbf[\r\n  {'op': 'resize', 'size': [224.0, 224]}\r\n]\r\n",
    "[{'op': 'resize', 'size': 2.56e2, 'max_size': null}, {'op': 'pad', 'padding': 1, 'fill': null}]",
    "[{'op': 'resize', 'size': {'choice': [224, [96, 128], {'integers': [10, 20]}]}}]",
    "[{'op': 'affine', 'translate': [{'uniform': [-3, 3]}, 0], 'p': {'uniform': [0, 1]}}]",
    "[{'op': 'darknet_crop', 'size': 8, 'flip': 1, 'noadjust': true}, {'op': 'gaussian_noise'}]",
    "[" NORMALIZE ", {'op': 'gaussian_noise', 'clip': false}, {'op': 'adjust_hsv'}]",
    "[" NORMALIZE ", {'op': 'clamp', 'min': -1, 'max': 1}]",
    "[{'op': 'one_of', 'steps': [" NORMALIZE ", {'op': 'equalize'}]}]",
    "[{'op': 'views', 'steps': [" NORMALIZE ", [{'op': 'equalize'}], []]}]",
    "[{'op': 'resize', 'size': 8, 'interpolation': 'nearest-exact'}]",
    "[{'op': 'random_erasing', 'inplace': true}]",
    "[{'op': 'invert'}, [{'op': 'mosaic'}, {'op': 'invert'}], {'op': 'mixup'}]",
};

START_TEST(recipes_as_people_write_them_are_accepted) {
    assert_accepted(accepted[_i]);
}
END_TEST

static const char *const refused[][2] = {
    {" \n", "blank"},
    {"\xff\xfe[", "UTF-16"},
    {"simclear", "did you mean \"simclr\""},
    {"{'op': 'invert'}", "a recipe is a list"},
    {"\r\n[\r\n{'op': 'invert'}\r\n{'op': 'invert'}]", "line 4"},
    {"[{'op': 'invert'},\n]", "remove the comma"},
    {"[{'op': 'invert',}]", "remove the comma"},
    {"[{`op`: `invert`}]", "double quotes"},
    {"[{'op': 'rotate', 'expand': True}]", "write true"},
    {"// crop\n[]", "no comments"},
    {"[{'op': 'rotate',\n'angle': 1, 'angle': 2}]", "line 2, column 19: duplicate object key"},
    {"['invrt']", "step 1: a step is an object that names its op, as in {\"op\": \"invert\"}"},
    {"[[[]]]", "step 1.1: a step is an object"},
    {"[{'op': 'invert'}, {'op': 'RandomResizedCrop'}]",
     "step 2: unknown op \"RandomResizedCrop\"; did you mean \"random_resized_crop\""},
    {"[{'op': 'normalise'}]", "did you mean \"normalize\""},
    {"[{'op': 'RandomApply'}]", "did you mean \"sequence\""},
    {"[{'op': 'ToTensor'}]", "needs no step"},
    {"['to_dtype']", "needs no step"},
    {"[{'op': 'resize', 'size': 8, 'interpolation': 'lanczos'}]", "It takes nearest, bilinear, bicubic"},
    {"[{'op': 'blur'}]", "did you mean \"gaussian_blur\""},
    {"[{'op': 'a\\u001b\\n\\u00e9'}]", "\"a????\""},
    {"[{'op': 'resize', 'szie': 3}]", "step 1 (resize): unknown parameter \"szie\"; did you mean \"size\""},
    {"[{'op': 'random_crop', 'size': 3, 'prob': 1}]", "did you mean \"p\""},
    {"[{'op': 'mixup', 'num_classes': 10}]", "It takes alpha, p"},
    {"[{'op': 'random_crop'}]", "\"size\" is missing"},
    {"[{'op': 'resize'}]", "\"size\" is missing"},
    {"[{'op': 'resize', 'size': 22.4}]", "size must be a whole number"},
    {"[{'op': 'resize', 'size': '224'}]", "not the string"},
    {"[{'op': 'resize', 'size': true}]", "size must be a whole number or [height, width]"},
    {"[{'op': 'resize', 'size': [1, 2, 3]}]", "not a list of 3"},
    {"[{'op': 'resize', 'size': [1, 2], 'max_size': 9}]", "max_size only goes with"},
    {"[{'op': 'resize', 'size': 8, 'interpolation': 'cubic'}]", "did you mean \"bicubic\""},
    {"[{'op': 'resize', 'size': 8, 'interpolation': 2}]", "interpolation must be a name"},
    {"[{'op': 'solarize', 'threshold': 128}]", "threshold must be from 0 to 1, not 128; it is in 0..1 units"},
    {"[{'op': 'solarize', 'threshold': {'uniform': [0, 128]}}]", "not 128"},
    {"[{'op': 'solarize', 'threshold': {'normal': [128, 1]}}]", "not 128"},
    {"[{'op': 'solarize', 'threshold': {'choice': [0.5, 128]}}]", "not 128"},
    {"[{'op': 'pad', 'padding': 1, 'fill': [114, 114, 114]}]", "divide an 8-bit value by 255"},
    {"[{'op': 'gaussian_noise', 'sigma': 25}]", "divide an 8-bit value by 255"},
    {"[{'op': 'gaussian_noise', 'seed': 9007199254740992}]", "seed must be from 0 to 9007199254740991"},
    {"[{'op': 'adjust_hsv', 'hue': 18}]", "turns"},
    {"[{'op': 'invert', 'p': null}]", "p must be a number"},
    {"[{'op': 'invert', 'p': 50}]", "p must be from 0 to 1"},
    {"[{'op': 'gaussian_blur', 'kernel_size': 4}]", "must be odd"},
    {"[{'op': 'gaussian_blur', 'kernel_size': 3, 'sigma': [0.1, 2]}]", "write {\"uniform\": [low, high]}"},
    {"[{'op': 'rotate', 'angle': {'unifrom': [0, 1]}}]", "did you mean \"uniform\""},
    {"[{'op': 'rotate', 'angle': {'uniform': [1, 0]}}]", "lower end"},
    {"[{'op': 'rotate', 'angle': {'uniform': [0, 1], 'clip': [0, 1]}}]", "must name one of"},
    {"[{'op': 'rotate', 'angle': {'log_uniform': [0, 1]}}]", "positive ends"},
    {"[{'op': 'rotate', 'angle': {'choice': []}}]", "at least one"},
    {"[{'op': 'rotate', 'angle': {'choice': [1, 2], 'weights': [1]}}]", "must hold 2 numbers"},
    {"[{'op': 'random_resized_crop', 'size': 8, 'scale': [1, 0.08]}]", "lower end first"},
    {"[{'op': 'random_resized_crop', 'size': 8, 'scale': {'uniform': [0, 1]}}]", "must be [low, high]"},
    {"[{'op': 'normalize', 'mean': [0, 0], 'std': [1, 1, 1]}]", "mean has 2 values but std has 3"},
    {"[{'op': 'normalize', 'mean': 0, 'std': 0}]", "std must be from"},
    {"[{'op': 'warp', 'matrix': [[1, 0], [0, 1]]}]", "2 or 3 rows of 3"},
    {"[{'op': 'horizontal_flip', 'pairs': [[1, 2], [2, 1]]}]", "give each pair once"},
    {"[{'op': 'rand_augment', 'magnitude': 31}]", "less than num_magnitude_bins"},
    {"[{'op': 'timm_rand_augment', 'config': 'rand-m9-mst0.5'}]", "did you mean \"mstd\""},
    {"[{'op': 'timm_rand_augment', 'config': 'augmix-m5'}]", "must be a string like"},
    {"[{'op': 'one_of', 'steps': []}]", "one or more steps"},
    {"[{'op': 'one_of', 'steps': [[], []], 'weights': [0, 0]}]", "not all be 0"},
    {"[{'op': 'one_of', 'steps': [[], [{'op': 'invert'}, {'op': 'posterize', 'bits': 9}]]}]",
     "step 1.2.2 (posterize)"},
    {"[" NORMALIZE ", {'op': 'color_jitter'}]",
     "step 2 (color_jitter): it clamps to 0..1 or needs that range, but may run after step 1 (normalize)"},
    {"[" NORMALIZE ", {'op': 'gaussian_noise'}]", "move it before"},
    {"[{'op': 'darknet_crop', 'size': 8}, {'op': 'gaussian_noise'}]", "after step 1 (darknet_crop)"},
    {"[{'op': 'random_order', 'steps': [{'op': 'equalize'}, " NORMALIZE "]}]", "after step 1.2 (normalize)"},
    {"[{'op': 'views', 'steps': [[], " NORMALIZE "]}, {'op': 'equalize'}]", "after step 1.2 (normalize)"},
    {"[{'op': 'resize', 'size': 8}, {'op': 'region_crop', 'size': 8}]", "regions are in the input's pixels"},
    {"[[{'op': 'views', 'steps': [[]]}]]", "views cannot be nested"},
    {"[{'op': 'views', 'steps': [[]], 'p': 0.5}]", "same views"},
    {"[{'op': 'views', 'steps': [[]]}, {'op': 'views', 'steps': [[]]}]", "views once"},
    {"[{'op': 'views', 'steps': [[]]}, {'op': 'mixup'}]", "cannot mix after"},
    {"[{'op': 'mixup', 'p': 0.5}, {'op': 'cutmix', 'p': 0.5}]", "put both in a one_of"},
    {"[{'op': 'views', 'steps': [{'op': 'mixup'}]}]", "cannot mix inside"},
    {"[[" NORMALIZE ", {'op': 'mixup'}]]", "its partner's image would lack step 1.1"},
};

START_TEST(slips_name_the_place_and_the_mend) {
    assert_refused(refused[_i][0], AUGD_BAD_RECIPE, refused[_i][1]);
}
END_TEST

START_TEST(uint8_output_is_refused_after_normalising) {
    struct augd_error error;
    struct recipe *normalised = parse("basic", &error), *plain = parse("yolo", &error);
    ck_assert(recipe_check_output(normalised, AUGD_FLOAT16, &error));
    ck_assert(recipe_check_output(plain, AUGD_UINT8, &error));
    ck_assert(!recipe_check_output(normalised, AUGD_UINT8, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "step 3 (normalize)"));
    ck_assert(recipe_clamps(plain) && !recipe_clamps(normalised));
    recipe_free(normalised);
    recipe_free(plain);
}
END_TEST

#define EIGHT(text) text text text text text text text text

// The text is `start`, `open` n times, `middle`, `close` n times, `end`.
static const struct {
    const char *start, *open, *middle, *close, *end;
    int most;
} limits[] = {
    {"[", "{'op': 'invert'},", "[]", "", "]", LIMIT_STEPS - 1},
    {"[", "[{'op': 'sequence', 'steps': [", "[]", "]}]", "]", LIMIT_NESTING},
    {"[{'op': 'rotate', 'angle':", "{'choice': [", "1", "]}", "}]", LIMIT_NESTING},
    {"[{'op': 'views', 'steps': [", "[],", "[]", "", "]}]", LIMIT_VIEWS - 1},
    {"[{'op': 'rotate', 'angle': {'choice': [", "1,", "1", "", "]}}]", LIMIT_LIST - 1},
    {"[", " ", "", "", "]", LIMIT_RECIPE_BYTES - 2},
    {"[", "{'op': 'rotate', 'angle': {'choice': [" EIGHT(EIGHT("{'choice': [1, 2, 3]},")) "0]}},", "[]", "",
     "]", LIMIT_RECIPE_VALUES / 257},
};

START_TEST(limits_hold_at_and_past_their_value) {
    for (int repeats = limits[_i].most; repeats <= limits[_i].most + 1; repeats++) {
        char *text;
        size_t length;
        FILE *out = open_memstream(&text, &length);
        fputs(limits[_i].start, out);
        for (int i = 0; i <= 2 * repeats; i++)
            fputs(i < repeats ? limits[_i].open : i == repeats ? limits[_i].middle : limits[_i].close, out);
        fputs(limits[_i].end, out);
        fclose(out);
        if (repeats == limits[_i].most)
            assert_accepted(text);
        else
            assert_refused(text, AUGD_OVER_LIMIT, "the limit is");
        free(text);
    }
}
END_TEST

START_TEST(every_default_is_valid_and_every_name_unique) {
    json_t *catalogue = recipe_catalogue(), *entry, *seen = json_object();
    struct arena arena = {0};
    size_t index;
    ck_assert_uint_gt(json_array_size(json_object_get(catalogue, "ops")), 60);
    json_array_foreach(json_object_get(catalogue, "ops"), index, entry) {
        const char *name = json_string_value(json_object_get(entry, "name"));
        ck_assert_msg(!json_object_get(seen, name), "%s is listed twice", name);
        json_object_set_new(seen, name, json_true());
        const struct op *op = op_find(name);
        for (const struct parameter *it = op->parameters; it < op->parameters + op_parameter_count(op);
             it++) {
            if (!it->fallback || !strcmp(it->fallback, "null"))
                continue;
            json_t *fallback = json_loads(it->fallback, JSON_DECODE_ANY, NULL);
            struct value value;
            struct augd_error error = {0};
            ck_assert_msg(value_parse(fallback, it->domain, &arena, &(int32_t){0}, &value, &error),
                          "%s: %s %s", name, it->name, error.message);
            json_decref(fallback);
        }
    }
    arena_free(&arena);
    json_decref(seen);
    json_decref(catalogue);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("recipe parsing");
    TCase *cases = tcase_create("all");
    tcase_add_loop_test(cases, recipes_as_people_write_them_are_accepted, 0, COUNT(accepted));
    tcase_add_loop_test(cases, slips_name_the_place_and_the_mend, 0, COUNT(refused));
    tcase_add_test(cases, uint8_output_is_refused_after_normalising);
    tcase_add_loop_test(cases, limits_hold_at_and_past_their_value, 0, COUNT(limits));
    tcase_add_test(cases, every_default_is_valid_and_every_name_unique);
    suite_add_tcase(suite, cases);
    return suite;
}
