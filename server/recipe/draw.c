// Runs steps for one sample, and records what they drew.
#include "server/recipe/draw.h"

#include <stdarg.h>
#include <stdio.h>

bool draw_fail(struct draw *draw, enum augd_status status, const char *format, ...) {
    static const struct augd_error no_memory = {AUGD_NO_MEMORY, "out of memory for drawing"};
    struct augd_error *error = arena_alloc(draw->batch->arena, sizeof *error);
    draw->sample->error = error ? error : &no_memory;
    if (!error)
        return false;
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return fail(error, status, "%s%s%s", draw->step ? draw->step->label : "", draw->step ? ": " : "", cause);
}

static bool out_of_memory(struct draw *draw) {
    return draw_fail(draw, AUGD_NO_MEMORY, "out of memory for drawing");
}

void *draw_alloc(struct draw *draw, size_t size) {
    void *memory = arena_alloc(draw->batch->arena, size);
    if (!memory)
        out_of_memory(draw);
    return memory;
}

// Counts as the parser does, so that whatever is drawn can be sent back.
static bool count_step(struct draw *draw) {
    return ++draw->applied <= LIMIT_STEPS ||
           draw_fail(draw, AUGD_OVER_LIMIT, "the recipe draws too many steps; the limit is %d", LIMIT_STEPS);
}

// jansson allocates from the heap, where the arena's limit would not see it.
static bool charge_record(struct draw *draw, const struct argument *in, int32_t count) {
    enum { STEP_BYTES = 400, PARAMETER_BYTES = 100, NUMBER_BYTES = 48 };
    struct batch *batch = draw->batch;
    batch->recorded += STEP_BYTES;
    for (int32_t i = 0; i < count; i++)
        batch->recorded += PARAMETER_BYTES + (size_t)in[i].count * NUMBER_BYTES;
    batch->arena->refused |=
        batch->arena->limit && batch->arena->bytes + batch->recorded > batch->arena->limit;
    return !batch->arena->refused || out_of_memory(draw);
}

bool record_op(struct draw *draw, const struct op *op, const struct argument *in, size_t position) {
    if (!count_step(draw))
        return false;
    if (!draw->record)
        return true;
    int32_t count = in ? op_parameter_count(op) : 0;
    if (!charge_record(draw, in, count))
        return false;
    json_t *step = json_object();
    bool failed = json_array_insert_new(draw->record, position, step) ||
                  json_object_set_new(step, "op", json_string(op->name));
    for (int32_t i = 0; i < count && !failed; i++)
        if (in[i].count)
            failed = json_object_set_new(step, op->parameters[i].name,
                                         argument_to_json(in[i], op->parameters[i].domain));
    return !failed || out_of_memory(draw);
}

static bool lower(struct draw *draw, const struct op *op, const struct argument *in) {
    return record_op(draw, op, in, json_array_size(draw->record)) && op->lower(draw, in);
}

bool apply(struct draw *draw, const struct op *op, const struct argument in[MAX_PARAMETERS]) {
    struct augd_error cause;
    for (int32_t i = 0; i < MAX_PARAMETERS && op->parameters[i].name; i++)
        for (int32_t k = 0; k < in[i].count && !in[i].word; k++)
            if (!domain_check(op->parameters[i].domain, item(in[i], k), &cause))
                return refuse_sample(draw, "for this image it draws %s, whose %s %s", op->name,
                                     op->parameters[i].name, cause.message);
    return lower(draw, op, in);
}

static bool draw_arguments(struct draw *draw, const struct step *step, struct argument *in) {
    for (int32_t i = 0; i < step->parameter_count; i++) {
        const struct domain *domain = step->op->parameters[i].domain;
        if (!value_draw(&step->values[i], domain, &draw->random, draw->batch->arena, &in[i]))
            return out_of_memory(draw);
        if (domain->kind == KIND_SEED && !in[i].count)
            in[i] = number(random_seed(&draw->random));
    }
    struct augd_error cause;
    return !step->op->check || step->op->check(step, in, &cause) ||
           draw_fail(draw, cause.status, "%s", cause.message);
}

bool run_step(struct draw *draw, const struct step *step) {
    if (!spend(draw, step->effort))
        return false;
    struct argument chance, drawn[MAX_PARAMETERS] = {0};
    value_draw(&step->chance, &unit_domain, &draw->random, NULL, &chance);
    if (!random_chance(&draw->random, chance.number))
        return true;
    const struct step *outer = draw->step;
    draw->step = step;
    const struct argument *in = step->constants ? step->constants : drawn;
    bool done = (step->constants || draw_arguments(draw, step, drawn)) &&
                (step->op->lower ? lower(draw, step->op, in) : step->op->draw(draw, in));
    draw->step = outer;
    return done;
}

bool run_branches(struct draw *draw, int32_t count, branch_function *branch, const void *context,
                  node_ref *results) {
    if (++draw->depth > LIMIT_NESTING)
        return draw_fail(draw, AUGD_OVER_LIMIT, "it draws steps nested too deeply; the limit is %d",
                         LIMIT_NESTING);
    json_t *outer = draw->record, *entries = outer ? json_array() : NULL;
    if (outer && json_object_set_new(json_array_get(outer, json_array_size(outer) - 1), "steps", entries))
        return out_of_memory(draw);
    struct canvas start = draw->image;
    bool in_range = true;
    for (int32_t i = 0; i < count; i++) {
        if (outer && json_array_append_new(entries, draw->record = json_array()))
            return out_of_memory(draw);
        draw->image = start;
        if (!count_step(draw) || !branch(draw, i, context))
            return false;
        results[i] = draw->image.node;
        in_range &= draw->image.in_range;
    }
    draw->image.in_range = in_range;
    draw->record = outer;
    draw->depth--;
    return true;
}
