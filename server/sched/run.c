// The run phase of one unit: its checks, plan and pixels before an engine, and its targets after.
#include "server/sched/work.h"

bool run_context_init(struct run_context *context, struct arena *arena) {
    const struct work *work = context->work;
    for (int part = 0; work->measures && part < PART_COUNT; part++) {
        context->ranges[part] =
            arena_alloc(arena, work->asked.request->asked.count * sizeof(struct value_range));
        if (!context->ranges[part])
            return false;
    }
    return true;
}

static bool fail_unit(const struct run_context *context, const struct work_unit *unit,
                      const struct augd_error *error) {
    for (int32_t member = 0; member < unit->count; member++)
        sample_fail(&context->work->samples[unit_member(unit, member)], error, context->results);
    return false;
}

// The unit's first sample and then each that it reads, which covers a partner in the unit.
static int32_t source_count(const struct work *work, const struct work_unit *unit) {
    return 1 + work->drawn[unit->first].source_count;
}

static int32_t source_at(const struct work *work, const struct work_unit *unit, int32_t at) {
    return at ? work->drawn[unit->first].sources[at - 1] : unit->first;
}

static bool is_input(const struct compiled *compiled, const struct plan_input *wanted) {
    for (int32_t i = 0; i < compiled->input_count; i++)
        if (compiled->inputs[i].sample == wanted->sample && compiled->inputs[i].mask == wanted->mask)
            return true;
    return false;
}

// A damaged file fails whatever was drawn, so those that the plan does not read are checked too.
static bool check_unread(const struct run_context *context, const struct compiled *compiled, int32_t index,
                         struct augd_error *error) {
    for (int part = 0; part < PART_COUNT; part++) {
        struct plan_input input = {.sample = index, .mask = part == PART_MASK};
        if (!context->work->samples[index].info[part].channels || is_input(compiled, &input))
            continue;
        struct decoded nothing;
        if (!sample_read(context->work, &input, context->tools, &nothing, error))
            return false;
        decoded_release(context->tools->decoder, &nothing);
    }
    return true;
}

// Each sample reports its own fault before a partner's.
static bool fail_source(const struct run_context *context, const struct work_unit *unit, int32_t culprit,
                        const struct augd_error *error) {
    for (int32_t member = 0; member < unit->count; member++) {
        int32_t index = unit_member(unit, member);
        struct work_sample *sample = &context->work->samples[index];
        struct augd_error own;
        if (index == culprit)
            sample_fail(sample, error, context->results);
        else if (!sample_measure(context->work, index, context->tools, context->ranges, &own) ||
                 !check_unread(context, &(struct compiled){0}, index, &own))
            sample_fail(sample, &own, context->results);
        else
            sample_fail_with_partner(sample, culprit, error, context->results);
    }
    return false;
}

bool run_compile(const struct run_context *context, const struct work_unit *unit, struct run *run) {
    const struct work *work = context->work;
    run->unit = unit;
    if (!unit->root_count)
        return false;
    struct augd_error error;
    for (int32_t at = 0; work->measures && at < source_count(work, unit); at++)
        if (!sample_measure(work, source_at(work, unit, at), context->tools, context->ranges, &error))
            return fail_source(context, unit, source_at(work, unit, at), &error);
    struct unit roots = {.roots = unit->roots,
                         .root_count = unit->root_count,
                         .image_ranges = context->ranges[PART_IMAGE],
                         .mask_ranges = context->ranges[PART_MASK]};
    return plan_compile(&roots, context->scratch, &run->compiled, &error) || fail_unit(context, unit, &error);
}

static void release_inputs(const struct run_context *context, struct run *run, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        decoded_release(context->tools->decoder, &run->inputs[i]);
}

static bool read_inputs(const struct run_context *context, struct run *run, struct augd_tensor *views) {
    const struct work *work = context->work;
    const struct compiled *compiled = &run->compiled;
    struct augd_error error;
    for (int32_t at = 0; at < source_count(work, run->unit); at++)
        if (!check_unread(context, compiled, source_at(work, run->unit, at), &error))
            return fail_source(context, run->unit, source_at(work, run->unit, at), &error);
    for (int32_t i = 0; i < compiled->input_count; i++) {
        if (!sample_read(work, &compiled->inputs[i], context->tools, &run->inputs[i], &error)) {
            release_inputs(context, run, i);
            return fail_source(context, run->unit, compiled->inputs[i].sample, &error);
        }
        views[i] = run->inputs[i].view;
    }
    return true;
}

// In the order of the unit's roots.
static void list_outputs(const struct work *work, const struct work_unit *unit, struct augd_tensor *outputs) {
    for (int32_t member = 0; member < unit->count; member++) {
        int32_t index = unit_member(unit, member);
        const struct work_sample *sample = &work->samples[index];
        for (int32_t view = 0; view < work->drawn[index].root_count; view++) {
            *outputs++ = sample->views[view].image;
            if (sample->masks[view])
                *outputs++ = sample->views[view].mask;
        }
    }
}

bool run_prepare(const struct run_context *context, const struct work_unit *unit, struct run *run) {
    if (!run_compile(context, unit, run))
        return false;
    struct compiled *compiled = &run->compiled;
    struct arena *scratch = context->scratch;
    run->inputs = arena_alloc(scratch, compiled->input_count * sizeof *run->inputs);
    struct augd_tensor *inputs = arena_alloc(scratch, compiled->input_count * sizeof *inputs);
    struct augd_tensor *outputs = arena_alloc(scratch, unit->root_count * sizeof *outputs);
    float *angles = arena_alloc(scratch, compiled->plan.angle_count * sizeof *angles);
    if (!run->inputs || !inputs || !outputs || !angles)
        return fail_unit(context, unit, &OUT_OF_MEMORY);
    list_outputs(context->work, unit, outputs);
    run->job = (struct job){.plan = &compiled->plan, .inputs = inputs, .outputs = outputs, .angles = angles};
    return read_inputs(context, run, inputs);
}

void run_release(const struct run_context *context, struct run *run) {
    release_inputs(context, run, run->compiled.input_count);
}

int32_t run_finish(const struct run_context *context, struct run *run) {
    const struct work *work = context->work;
    run_release(context, run);
    int32_t failed = 0;
    struct finished finished = {.compiled = &run->compiled, .angles = run->job.angles};
    for (int32_t member = 0; member < run->unit->count; member++) {
        int32_t index = unit_member(run->unit, member);
        struct work_sample *sample = &work->samples[index];
        struct augd_error error;
        for (int32_t view = 0; view < work->drawn[index].root_count; view++)
            if (!targets_finish(work->drawn[index].roots[view], index, work->asked.request->asked.matrices,
                                &finished, context->results, &sample->views[view], &error))
                sample_fail(sample, &error, context->results);
        failed += sample->error != NULL;
    }
    return failed;
}
