// Turns JSON into a tree of checked steps.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/recipe/domains.h"
#include "server/recipe/spelling.h"

struct parser {
    struct recipe *recipe;
    struct augd_error *error;
    int32_t steps, values;
};

// Where a step stands.
struct place {
    char path[12 * (LIMIT_NESTING + 1)]; // "2.1"; each level of nesting may add a list's number too
    int depth;
    bool in_list; // within a list that stands for a sequence
};

static bool parse_children(struct parser *parser, const json_t *array, struct place place, struct step *step);

static bool no_memory(struct augd_error *error) {
    return fail(error, AUGD_NO_MEMORY, "out of memory for the recipe");
}

static bool set_label(struct parser *parser, struct step *step, const char *path, const char *name) {
    char label[sizeof(struct place) + 64];
    int length = snprintf(label, sizeof label, "step %s (%s)", path, name);
    step->label = arena_copy(&parser->recipe->arena, label, length + 1);
    return step->label || no_memory(parser->error);
}

static bool check_keys(struct parser *parser, const json_t *json, const struct step *step) {
    const char *names[MAX_PARAMETERS + 4] = {0}, *key;
    int32_t count = 0;
    for (; count < step->parameter_count; count++)
        names[count] = step->op->parameters[count].name;
    if (step->op->nesting)
        names[count++] = "steps";
    names[count] = "p";
    json_t *value;
    json_object_foreach((json_t *)json, key, value) {
        struct spelling spelling = {.typed = key};
        // torchvision's `inplace` changes no result.
        if (strcmp(key, "op") != 0 && strcmp(key, "inplace") != 0 && spelling_find(&spelling, names) < 0)
            return fail(parser->error, AUGD_BAD_RECIPE,
                        "%s: unknown parameter \"%s\"; did you mean \"%s\"? It takes %s", step->label,
                        printable(key).text, strncmp(key, "prob", 4) ? spelling.nearest : "p",
                        listed(names).text);
    }
    return true;
}

// Null means "left out" where torchvision takes None for that: an optional parameter, or a fill.
static bool parse_parameter(struct parser *parser, const json_t *object, const struct step *step,
                            const struct parameter *parameter, struct value *value) {
    json_t *json = json_object_get(object, parameter->name), *fallback = NULL;
    bool optional = parameter->fallback && !strcmp(parameter->fallback, OPTIONAL);
    if (!json || (json_is_null(json) && (optional || parameter->domain == &fill_domain))) {
        if (!parameter->fallback)
            return fail(parser->error, AUGD_BAD_RECIPE, "%s: \"%s\" is missing; give %s", step->label,
                        parameter->name, domain_form(parameter->domain));
        if (optional)
            return true;
        if (!(json = fallback = json_loads(parameter->fallback, JSON_DECODE_ANY, NULL)))
            return no_memory(parser->error);
    }
    struct augd_error cause;
    bool parsed =
        value_parse(json, parameter->domain, &parser->recipe->arena, &parser->values, value, &cause);
    json_decref(fallback);
    return parsed ||
           fail(parser->error, cause.status, "%s: %s %s", step->label, parameter->name, cause.message);
}

static bool parse_parameters(struct parser *parser, const json_t *json, struct step *step) {
    static const struct parameter chance = {"p", &unit_domain, REQUIRED, NULL};
    struct arena *arena = &parser->recipe->arena;
    struct value *values = arena_zeroed(arena, step->parameter_count + 1, sizeof *values);
    struct argument *constants = arena_zeroed(arena, step->parameter_count + 1, sizeof *constants);
    if (!values || !constants)
        return no_memory(parser->error);
    bool constant = true, own_chance = false;
    for (int32_t i = 0; i < step->parameter_count; i++) {
        const struct parameter *parameter = &step->op->parameters[i];
        if (!parse_parameter(parser, json, step, parameter, &values[i]))
            return false;
        constants[i] = values[i].constant;
        step->effort += 1 + values[i].size;
        constant &=
            values[i].source == CONSTANT && (constants[i].count || parameter->domain->kind != KIND_SEED);
        own_chance |= !strcmp(parameter->name, chance.name);
    }
    step->values = values;
    step->constants = constant ? constants : NULL;
    if (!own_chance && json_object_get(json, chance.name) &&
        !parse_parameter(parser, json, step, &chance, &step->chance))
        return false;
    step->effort += step->chance.size;
    return true;
}

static bool count_views(struct parser *parser, const struct step *step) {
    if (!step->constants || step->chance.low < 1)
        return fail(parser->error, AUGD_BAD_RECIPE,
                    "%s: every sample has the same views, so p and counts cannot be left to chance",
                    step->label);
    int32_t views = 0;
    for (int32_t i = 0; i < step->child_count; i++)
        views += step->constants[0].count ? (int32_t)item(step->constants[0], i) : 1;
    parser->recipe->views = views;
    return views <= LIMIT_VIEWS ||
           fail(parser->error, AUGD_OVER_LIMIT, "%s: it makes %d views; the limit is %d", step->label, views,
                LIMIT_VIEWS);
}

static bool parse_nested(struct parser *parser, const json_t *steps, struct place place, struct step *step) {
    if (!json_is_array(steps) || (!json_array_size(steps) && step->op->nesting >= NESTS_ONE))
        return fail(parser->error, AUGD_BAD_RECIPE, "%s: \"steps\" must be a list of one or more steps",
                    step->label);
    if (++place.depth > LIMIT_NESTING)
        return fail(parser->error, AUGD_OVER_LIMIT, "%s: steps are nested too deeply; the limit is %d",
                    step->label, LIMIT_NESTING);
    place.in_list = false;
    return parse_children(parser, steps, place, step);
}

static struct value certain(double chance) {
    return (struct value){.source = CONSTANT, .low = chance, .high = chance, .constant = number(chance)};
}

static bool refuse_op(const json_t *json, const char *name, const char *path, struct augd_error *error) {
    const char *typed = name ? name : json_string_value(json),
               *nearest = typed ? op_nearest(typed) : "resize";
    if (!nearest)
        return fail(error, AUGD_BAD_RECIPE,
                    "step %s: \"%s\" needs no step, so remove it; the request's dtype and layout convert",
                    path, printable(typed).text);
    if (name)
        return fail(error, AUGD_BAD_RECIPE, "step %s: unknown op \"%s\"; did you mean \"%s\"?", path,
                    printable(name).text, nearest);
    return fail(error, AUGD_BAD_RECIPE,
                "step %s: a step is an object that names its op, as in {\"op\": \"%s\"}", path, nearest);
}

static bool parse_op(struct parser *parser, const json_t *json, struct place place, struct step *step) {
    const char *name = json_string_value(json_object_get(json, "op"));
    const struct op *row = name ? op_find(name) : NULL;
    if (!row)
        return refuse_op(json, name, place.path, parser->error);
    const struct op *op = row->same_as ? row->same_as : row;
    *step = (struct step){.op = op,
                          .chance = certain(row->chance ? row->chance : 1),
                          .parameter_count = op_parameter_count(op)};
    if (!set_label(parser, step, place.path, name) || !check_keys(parser, json, step) ||
        !parse_parameters(parser, json, step))
        return false;
    if (op->nesting && !parse_nested(parser, json_object_get(json, "steps"), place, step))
        return false;
    struct augd_error cause;
    if (op->check && step->constants && !op->check(step, step->constants, &cause))
        return fail(parser->error, cause.status, "%s: %s", step->label, cause.message);
    return op != &op_views || count_views(parser, step);
}

static bool parse_list(struct parser *parser, const json_t *json, struct place place, struct step *step) {
    static const struct argument none;
    *step = (struct step){.op = &op_sequence, .chance = certain(1), .constants = &none};
    return set_label(parser, step, place.path, op_sequence.name) && parse_children(parser, json, place, step);
}

static bool parse_children(struct parser *parser, const json_t *array, struct place place,
                           struct step *step) {
    size_t count = json_array_size(array), end = strlen(place.path);
    if (count > (size_t)(LIMIT_STEPS - parser->steps))
        return fail(parser->error, AUGD_OVER_LIMIT, "the recipe has too many steps; the limit is %d",
                    LIMIT_STEPS);
    parser->steps += (int32_t)count;
    struct step *children = arena_zeroed(&parser->recipe->arena, count + 1, sizeof *children);
    if (!children)
        return no_memory(parser->error);
    step->children = children;
    step->child_count = (int32_t)count;
    for (int32_t i = 0; i < step->child_count; i++) {
        const json_t *json = json_array_get(array, i);
        struct place inner = place;
        snprintf(inner.path + end, sizeof inner.path - end, "%s%d", end ? "." : "", i + 1);
        inner.in_list = true;
        bool parsed = json_is_array(json) && !place.in_list ? parse_list(parser, json, inner, &children[i])
                                                            : parse_op(parser, json, inner, &children[i]);
        children[i].effort++;
        if (!parsed || !order_check(&children[i], false, parser->error))
            return false;
    }
    return true;
}

struct recipe *recipe_from_json(const json_t *steps, struct augd_error *error) {
    if (json_is_string(steps))
        return recipe_from_preset(json_string_value(steps), error);
    if (!json_is_array(steps)) {
        fail(error, AUGD_BAD_RECIPE,
             "a recipe is a list of steps, as in [{\"op\": \"resize\", \"size\": 256}]");
        return NULL;
    }
    struct recipe *recipe = calloc(1, sizeof *recipe);
    if (!recipe) {
        no_memory(error);
        return NULL;
    }
    struct parser parser = {.recipe = recipe, .error = error};
    if (parse_list(&parser, steps, (struct place){.depth = 0}, &recipe->root) &&
        order_check(&recipe->root, true, error))
        return recipe;
    recipe_free(recipe);
    return NULL;
}

struct recipe *recipe_from_owned(json_t *steps, struct augd_error *error) {
    if (!steps) {
        no_memory(error);
        return NULL;
    }
    struct recipe *recipe = recipe_from_json(steps, error);
    json_decref(steps);
    return recipe;
}

struct recipe *recipe_from_preset(const char *name, struct augd_error *error) {
    struct spelling spelling = {.typed = name};
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (!strcmp(preset->name, name))
            return recipe_from_owned(preset_steps(preset), error);
        spelling_offer(&spelling, preset->name);
    }
    fail(error, AUGD_BAD_RECIPE, "\"%s\" is neither a JSON list of steps nor a preset; did you mean \"%s\"?",
         printable(name).text, spelling.nearest);
    return NULL;
}

void recipe_free(struct recipe *recipe) {
    if (recipe)
        arena_free(&recipe->arena);
    free(recipe);
}

size_t recipe_bytes(const struct recipe *recipe) {
    return sizeof *recipe + recipe->arena.bytes;
}

int32_t recipe_views(const struct recipe *recipe) {
    return recipe->views;
}
