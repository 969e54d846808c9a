// Reads a parameter's constant or distribution from JSON.
#include <math.h>
#include <string.h>

#include "proto/bounds.h"
#include "server/recipe/spelling.h"
#include "server/recipe/value.h"

struct reader {
    const struct domain *domain;
    struct arena *arena;
    struct augd_error *error;
    bool in_list;
    int choices;     // how many this value lies inside
    int32_t *values; // in the whole recipe so far
};

#define refuse(reader, ...) fail((reader).error, AUGD_BAD_RECIPE, __VA_ARGS__)

static bool read_value(struct reader reader, const json_t *json, struct value *value);

static bool wrong_form(struct reader reader) {
    return refuse(reader, "must be %s", domain_form(reader.domain));
}

static void *allocate(struct reader reader, size_t count, size_t size) {
    void *memory = NULL;
    if (count > LIMIT_LIST)
        fail(reader.error, AUGD_OVER_LIMIT, "has %zu values; the limit is %d", count, LIMIT_LIST);
    else if ((*reader.values += (int32_t)count) > LIMIT_RECIPE_VALUES)
        fail(reader.error, AUGD_OVER_LIMIT, "gives the recipe too many values; the limit is %d",
             LIMIT_RECIPE_VALUES);
    else if (!(memory = arena_zeroed(reader.arena, count, size)))
        fail(reader.error, AUGD_NO_MEMORY, "could not be stored: out of memory");
    return memory;
}

static bool set_constant(struct value *value, struct argument constant) {
    *value = (struct value){
        .source = CONSTANT, .low = constant.number, .high = constant.number, .constant = constant};
    return true;
}

static bool check_number(struct reader reader, double value) {
    enum kind kind = reader.domain->kind;
    if (kind == KIND_FLAG && value != 0 && value != 1)
        return wrong_form(reader);
    if (kind != KIND_REAL && value != floor(value))
        return refuse(reader, "must be a whole number, not %.10g", value);
    if (kind == KIND_ODD && fmod(value, 2) == 0)
        return refuse(reader, "must be odd, not %.10g", value);
    return domain_check(reader.domain, value, reader.error);
}

static bool read_string(struct reader reader, const char *text, struct value *value) {
    const struct domain *domain = reader.domain;
    if (domain->kind == KIND_TEXT) {
        double *numbers = allocate(reader, TEXT_NUMBERS, sizeof *numbers);
        return numbers && domain->read(text, numbers, reader.error) &&
               set_constant(value, list(numbers, TEXT_NUMBERS));
    }
    if (!domain->words || reader.in_list)
        return refuse(reader, "must be %s, not the string \"%s\"", domain_form(domain), printable(text).text);
    struct spelling spelling = {.typed = text};
    for (const char *const *pair = domain->synonyms; pair && *pair; pair += 2)
        spelling.typed = strcmp(pair[0], text) ? spelling.typed : pair[1];
    int index = spelling_find(&spelling, domain->words);
    if (index < 0)
        return refuse(reader, "cannot be \"%s\"; did you mean \"%s\"? It takes %s", printable(text).text,
                      spelling.nearest, listed(domain->words).text);
    return set_constant(value, (struct argument){.number = index, .count = 1, .word = true});
}

static void gather(struct value *value, const struct value *parts, int32_t count) {
    value->parts = parts;
    value->part_count = count;
    value->low = INFINITY;
    value->high = -INFINITY;
    for (int32_t i = 0; i < count; i++) {
        value->size += 1 + parts[i].size;
        value->low = fmin(value->low, parts[i].low);
        value->high = fmax(value->high, parts[i].high);
    }
}

static bool fold_constant_list(struct reader reader, struct value *value) {
    for (int32_t i = 0; i < value->part_count; i++)
        if (value->parts[i].source != CONSTANT)
            return true;
    if (!value_draw(value, reader.domain, NULL, reader.arena, &value->constant))
        return fail(reader.error, AUGD_NO_MEMORY, "could not be stored: out of memory");
    value->source = CONSTANT;
    return true;
}

static bool read_list(struct reader reader, const json_t *json, struct value *value) {
    const struct domain *domain = reader.domain;
    size_t rows = json_array_size(json), columns = domain->columns ? domain->columns : 1;
    if (reader.in_list || !rows || !(domain->lengths & LENGTH(rows < 31 ? rows : 31)))
        return refuse(reader, "must be %s, not a list of %zu%s", domain_form(domain), rows,
                      !domain->lengths && rows == 2 && domain->kind < KIND_SEED
                          ? "; to draw from a range write {\"uniform\": [low, high]}"
                          : "");
    struct value *parts = allocate(reader, rows * columns, sizeof *parts);
    if (!parts)
        return false;
    reader.in_list = true;
    for (size_t i = 0; i < rows * columns; i++) {
        const json_t *row = json_array_get(json, i / columns);
        if (domain->columns && json_array_size(row) != columns)
            return wrong_form(reader);
        if (!read_value(reader, domain->columns ? json_array_get(row, i % columns) : row, &parts[i]))
            return false;
        if (domain->rising && i % 2 && parts[i - 1].high > parts[i].low)
            return refuse(reader, "must give the lower end first, not %.10g before %.10g", parts[i - 1].high,
                          parts[i].low);
    }
    value->source = ITEMS;
    gather(value, parts, (int32_t)(rows * columns));
    return fold_constant_list(reader, value);
}

static bool read_choice(struct reader reader, const json_t *options, const json_t *weights,
                        struct value *value) {
    size_t count = json_array_size(options);
    if (!count)
        return refuse(reader, "needs a list of at least one value after \"choice\"");
    if (++reader.choices > LIMIT_NESTING)
        return fail(reader.error, AUGD_OVER_LIMIT, "nests choices too deeply; the limit is %d",
                    LIMIT_NESTING);
    struct value *parts = allocate(reader, count, sizeof *parts);
    if (!parts)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_value(reader, json_array_get(options, i), &parts[i]))
            return false;
    value->source = CHOICE;
    gather(value, parts, (int32_t)count);
    if (!weights)
        return true;

    struct value parsed;
    struct augd_error cause;
    if (!value_parse(weights, &weights_domain, reader.arena, reader.values, &parsed, &cause))
        return fail(reader.error, cause.status, "has weights that %s", cause.message);
    value->weights = parsed.constant.items;
    return weights_check(parsed.constant, (int32_t)count, &cause) ||
           refuse(reader, "has a choice whose %s", cause.message);
}

static bool read_pair(struct reader reader, const json_t *json, const char *name, double *first,
                      double *second) {
    *first = json_number_value(json_array_get(json, 0));
    *second = json_number_value(json_array_get(json, 1));
    if (json_array_size(json) == 2 && json_is_number(json_array_get(json, 0)) &&
        json_is_number(json_array_get(json, 1)))
        return true;
    return refuse(reader, "needs a list of two numbers after \"%s\"", name);
}

static bool read_bounds(struct reader reader, const json_t *json, const char *name, struct value *value) {
    if (!read_pair(reader, json, name, &value->low, &value->high) || !check_number(reader, value->low) ||
        !check_number(reader, value->high))
        return false;
    if (value->low > value->high)
        return refuse(reader, "must give the lower end of \"%s\" first", name);
    if (value->source == LOG_UNIFORM && value->low < 1e-30)
        return refuse(reader, "needs positive ends for \"log_uniform\"");
    if (value->source == INTEGERS && (value->low != floor(value->low) || value->high != floor(value->high)))
        return refuse(reader, "needs whole numbers for \"integers\"");
    return true;
}

// Without a clip of its own, a normal draw is held to the parameter's range.
static bool read_normal(struct reader reader, const json_t *moments, const json_t *clip,
                        struct value *value) {
    const struct domain *domain = reader.domain;
    value->low = domain->low;
    value->high = domain->high;
    if (!read_pair(reader, moments, "normal", &value->mean, &value->deviation) ||
        !domain_check(domain, value->mean, reader.error))
        return false;
    if (value->deviation < 0 || value->deviation > domain->high - domain->low)
        return refuse(reader, "needs a standard deviation from 0 to %.10g", domain->high - domain->low);
    return !clip || read_bounds(reader, clip, "clip", value);
}

static bool may_be_bare(struct reader reader) {
    return reader.in_list || !reader.domain->lengths || reader.domain->lengths & BARE;
}

static bool read_distribution(struct reader reader, const json_t *json, struct value *value) {
    static const char *const keys[] = {"uniform", "log_uniform", "integers", "normal",
                                       "choice",  "clip",        "weights",  NULL};
    const char *key, *name = NULL;
    json_t *entry;
    json_object_foreach((json_t *)json, key, entry) {
        struct spelling spelling = {.typed = key};
        int index = spelling_find(&spelling, keys);
        if (index < 0)
            return refuse(reader, "has the unknown distribution \"%s\"; did you mean \"%s\"?",
                          printable(key).text, spelling.nearest);
        if (UNIFORM + index <= CHOICE) {
            name = keys[index];
            value->source = UNIFORM + index;
        }
    }
    const json_t *extra = value->source == NORMAL   ? json_object_get(json, "clip")
                          : value->source == CHOICE ? json_object_get(json, "weights")
                                                    : NULL;
    if (!name || json_object_size(json) != (extra ? 2 : 1))
        return refuse(reader, "must name one of uniform, log_uniform, integers, normal (which may have clip) "
                              "and choice (which may have weights)");
    const json_t *figures = json_object_get(json, name);
    if (value->source == CHOICE)
        return read_choice(reader, figures, extra, value);
    if (reader.domain->kind >= KIND_FLAG || !may_be_bare(reader))
        return refuse(reader, "must be %s, which \"%s\" cannot draw", domain_form(reader.domain), name);
    return value->source == NORMAL ? read_normal(reader, figures, extra, value)
                                   : read_bounds(reader, figures, name, value);
}

static bool read_value(struct reader reader, const json_t *json, struct value *value) {
    enum kind kind = reader.domain->kind;
    if (json_is_object(json))
        return read_distribution(reader, json, value);
    if (json_is_array(json))
        return read_list(reader, json, value);
    if (json_is_string(json))
        return read_string(reader, json_string_value(json), value);
    if (json_is_boolean(json) && kind == KIND_FLAG)
        return set_constant(value, number(json_is_true(json)));
    if (kind == KIND_WORD)
        return refuse(reader, "must be a name: %s", listed(reader.domain->words).text);
    if (!json_is_number(json) || kind > KIND_FLAG || !may_be_bare(reader))
        return wrong_form(reader);
    return check_number(reader, json_number_value(json)) &&
           set_constant(value, number(json_number_value(json)));
}

bool value_parse(const json_t *json, const struct domain *domain, struct arena *arena, int32_t *values,
                 struct value *value, struct augd_error *error) {
    *value = (struct value){.source = CONSTANT};
    return read_value((struct reader){.domain = domain, .arena = arena, .error = error, .values = values},
                      json, value);
}
