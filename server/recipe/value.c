#include "server/recipe/value.h"

#include <math.h>

const struct domain weights_domain = {.high = 1e9, .lengths = ANY_LENGTH, .form = "a list of numbers"};

const char *domain_form(const struct domain *domain) {
    static const char *const forms[] = {
        [KIND_REAL] = "a number",       [KIND_WHOLE] = "a whole number", [KIND_ODD] = "an odd number",
        [KIND_SEED] = "a whole number", [KIND_FLAG] = "true or false",   [KIND_WORD] = "a name",
        [KIND_TEXT] = "a string",
    };
    return domain->form ? domain->form : forms[domain->kind];
}

bool domain_check(const struct domain *domain, double value, struct augd_error *error) {
    if (domain->kind >= KIND_FLAG || (value >= domain->low && value <= domain->high))
        return true;
    return fail(error, AUGD_BAD_RECIPE, "must be from %.16g to %.16g, not %.10g%s%s", domain->low,
                domain->high, value, domain->mend ? "; " : "", domain->mend ? domain->mend : "");
}

bool weights_check(struct argument weights, int32_t count, struct augd_error *error) {
    if (weights.count != count)
        return fail(error, AUGD_BAD_RECIPE, "weights must hold %d numbers, one an entry, not %d", count,
                    weights.count);
    for (int32_t i = 0; i < count; i++)
        if (item(weights, i) > 0)
            return true;
    return fail(error, AUGD_BAD_RECIPE, "weights must not all be 0");
}

static double draw_number(const struct value *value, enum kind kind, struct random *random) {
    double drawn, stride = kind == KIND_ODD ? 2 : 1;
    switch (value->source) {
    case INTEGERS:
        return value->low + stride * floor(random_unit(random) * ((value->high - value->low) / stride + 1));
    case UNIFORM: drawn = random_uniform(random, value->low, value->high); break;
    case LOG_UNIFORM: drawn = random_log_uniform(random, value->low, value->high); break;
    default:
        drawn = fmin(fmax(value->mean + value->deviation * random_normal(random), value->low), value->high);
    }
    return kind == KIND_REAL ? drawn : kind == KIND_ODD ? 2 * floor(drawn / 2) + 1 : rint(drawn);
}

bool value_draw(const struct value *value, const struct domain *domain, struct random *random,
                struct arena *arena, struct argument *argument) {
    while (value->source == CHOICE)
        value = &value->parts[random_pick(random, value->weights, value->part_count)];
    if (value->source != ITEMS) {
        *argument =
            value->source == CONSTANT ? value->constant : number(draw_number(value, domain->kind, random));
        return true;
    }
    double *items = arena_alloc(arena, value->part_count * sizeof *items);
    if (!items)
        return false;
    for (int32_t i = 0; i < value->part_count; i++) {
        value_draw(&value->parts[i], domain, random, arena, argument); // a single number needs no memory
        items[i] = argument->number;
    }
    *argument = list(items, value->part_count);
    return true;
}

static json_t *number_to_json(double value, enum kind kind) {
    if (kind == KIND_FLAG)
        return json_boolean(value != 0);
    return kind == KIND_REAL ? json_real(value) : json_integer((json_int_t)value);
}

static json_t *list_to_json(const double *items, int32_t count, int32_t columns, enum kind kind) {
    json_t *array = json_array();
    for (int32_t i = 0; i < count; i += columns ? columns : 1) {
        json_t *entry = columns ? list_to_json(items + i, columns, 0, kind) : number_to_json(items[i], kind);
        if (json_array_append_new(array, entry)) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

json_t *argument_to_json(struct argument argument, const struct domain *domain) {
    if (argument.word || domain->kind == KIND_WORD)
        return json_string(domain->words[(int)argument.number]);
    if (argument.items)
        return list_to_json(argument.items, argument.count, domain->columns, domain->kind);
    return number_to_json(argument.number, domain->kind);
}
