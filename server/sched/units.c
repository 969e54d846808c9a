// Groups drawn samples into units, prices them, and lays their outputs out.
#include "proto/error.h"
#include "server/sched/work.h"

enum {
    WORK_PER_NS = 20,        // struct estimate's unit
    UNIT_OVERHEAD_NS = 2000, // compiling and answering

};

// The one other sample that this one reads, if that reads only this one. Together they make each image once.
static int32_t mutual_partner(const struct work *work, int32_t index) {
    const struct drawn_sample *drawn = &work->drawn[index];
    if (work->samples[index].error || drawn->source_count != 1)
        return index;
    int32_t other = drawn->sources[0];
    const struct drawn_sample *partner = &work->drawn[other];
    bool mutual = !work->samples[other].error && partner->source_count == 1 && partner->sources[0] == index;
    return mutual ? other : index;
}

// In the order in which run.c lists the outputs.
static bool list_roots(struct work *work, struct work_unit *unit) {
    size_t most = 0;
    for (int32_t member = 0; member < unit->count; member++)
        most += (size_t)PART_COUNT * work->drawn[unit_member(unit, member)].root_count;
    struct root *roots = arena_alloc(&work->arena, most * sizeof *roots);
    unit->roots = roots;
    for (int32_t member = 0; roots && member < unit->count; member++) {
        const struct drawn_sample *drawn = &work->drawn[unit_member(unit, member)];
        const struct work_sample *sample = &work->samples[unit_member(unit, member)];
        for (int32_t view = 0; view < drawn->root_count; view++) {
            roots[unit->root_count++] = (struct root){drawn->roots[view], sample->views[view].image.type};
            if (sample->masks[view])
                roots[unit->root_count++] = (struct root){sample->masks[view], sample->views[view].mask.type};
        }
    }
    return roots;
}

static void price_decoding(const struct work_sample *sample, struct work_unit *unit) {
    for (int part = 0; part < PART_COUNT; part++) {
        unit->cost_ns += sample->info[part].cost_ns;
        unit->decoded_bytes += sample->info[part].memory;
    }
}

static size_t sample_output_bytes(const struct work *work, int32_t index) {
    size_t bytes = 0;
    for (int32_t view = 0; view < work->drawn[index].root_count; view++) {
        const struct augd_output *output = &work->samples[index].views[view];
        bytes += tensor_bytes(&output->image) + tensor_bytes(&output->mask);
    }
    return bytes;
}

static bool check_limits(const struct work *work, const struct work_unit *unit, size_t largest,
                         struct augd_error *error) {
    if (unit->engine_ns / unit->count > LIMIT_SAMPLE_SECONDS * INT64_C(1000000000))
        return fail(
            error, AUGD_OVER_LIMIT,
            "the recipe would take about %.0f s of one core on this sample; the limit on work per sample "
            "is %d s",
            (double)unit->engine_ns / unit->count / 1e9, LIMIT_SAMPLE_SECONDS);
    size_t working = unit->decoded_bytes + unit->working_bytes,
           output = sample_output_bytes(work, unit->first);
    if (working > largest_working(largest))
        return fail(error, AUGD_OVER_LIMIT,
                    "the sample needs %zu MiB of working memory; the limit is %zu MiB, a fifth of the "
                    "server's --memory",
                    (working >> 20) + 1, largest_working(largest) >> 20);
    return output <= largest || fail(error, AUGD_OVER_LIMIT,
                                     "the sample needs %zu MiB of output memory; the limit is %zu MiB, a "
                                     "quarter of the server's --memory",
                                     (output >> 20) + 1, largest >> 20);
}

static bool price(struct work *work, struct work_unit *unit, size_t largest, struct arena *scratch,
                  struct augd_error *error) {
    struct estimate estimate;
    if (!list_roots(work, unit) || !plan_estimate(unit->roots, unit->root_count, scratch, &estimate))
        return fail_no_memory(error);
    unit->engine_ns = (int64_t)(estimate.work / WORK_PER_NS) + 1;
    unit->cost_ns += unit->engine_ns;
    unit->working_bytes = estimate.working_bytes;
    const struct drawn_sample *drawn = &work->drawn[unit->first];
    price_decoding(&work->samples[unit->first], unit);
    for (int32_t source = 0; source < drawn->source_count; source++)
        price_decoding(&work->samples[drawn->sources[source]], unit);
    return check_limits(work, unit, largest, error);
}

static void add_unit(struct work *work, int32_t index, int32_t partner, size_t largest,
                     struct arena *scratch) {
    struct work_unit bare = {
        .first = index, .partner = partner, .count = partner == index ? 1 : 2, .cost_ns = UNIT_OVERHEAD_NS};
    struct work_unit *unit = &work->units[work->unit_count++];
    *unit = bare;
    struct augd_error error;
    if (work->samples[index].error || price(work, unit, largest, scratch, &error))
        return;
    *unit = bare;
    for (int32_t member = 0; member < unit->count; member++)
        sample_fail(&work->samples[unit_member(unit, member)], &error, &work->arena);
}

// Returns where this batch ends.
static size_t lay_out_batch(struct work *work, int32_t view, enum part part, size_t offset) {
    for (size_t index = 0; index < work->asked.request->asked.count; index++) {
        if (work->samples[index].error || view >= work->drawn[index].root_count)
            continue;
        struct augd_output *output = &work->samples[index].views[view];
        if (part == PART_MASK && output->mask_kind == AUGD_NO_MASK)
            continue;
        struct augd_tensor *tensor = part == PART_MASK ? &output->mask : &output->image;
        offset = round_up(offset, type_size(tensor->type));
        if (work->memory.base)
            tensor->data = work->memory.base + offset;
        offset += tensor_bytes(tensor);
    }
    return offset;
}

// Equal shapes form one batch a view. Before there is memory this only measures.
static size_t lay_out(struct work *work) {
    int32_t views = 0;
    for (size_t index = 0; index < work->asked.request->asked.count; index++)
        if (!work->samples[index].error && views < work->drawn[index].root_count)
            views = work->drawn[index].root_count;
    size_t end = 0;
    for (int32_t view = 0; view < views; view++)
        for (int part = 0; part < PART_COUNT; part++)
            end = round_up(lay_out_batch(work, view, part, end), BATCH_ALIGNMENT);
    return end;
}

bool units_build(struct work *work, size_t largest, struct augd_error *error) {
    int32_t count = (int32_t)work->asked.request->asked.count;
    work->units = arena_alloc(&work->arena, count * sizeof *work->units);
    bool *paired = arena_zeroed(&work->arena, count, sizeof *paired);
    if (!work->units || !paired)
        return fail_no_memory(error);
    struct arena scratch = {0};
    for (int32_t index = 0; index < count; index++) {
        if (paired[index])
            continue;
        int32_t partner = mutual_partner(work, index);
        paired[partner] = true;
        add_unit(work, index, partner, largest, &scratch);
        arena_reset(&scratch);
    }
    arena_free(&scratch);
    work->output_bytes = lay_out(work);
    return work->output_bytes <= largest || work->asked.kind == ORDER_EXPLAIN ||
           fail(error, AUGD_OVER_LIMIT,
                "the request's outputs take %zu MiB; the limit is %zu MiB, a quarter of the server's "
                "--memory: "
                "send fewer samples at once",
                (work->output_bytes >> 20) + 1, largest >> 20);
}

void units_place(struct work *work) {
    lay_out(work);
}
