// The answer to explain: each sample's drawn recipe and plan, and what one device batch of them would count.
#include <stdlib.h>

#include "server/sched/report.h"
#include "server/sched/work.h"

static char *print_plan(const struct compiled *compiled) {
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    plan_print(compiled, stream);
    return fclose(stream) == 0 ? text : (free(text), NULL);
}

// `plan` is NULL for a failed sample.
static json_t *explain_sample(const struct work *work, int32_t index, const char *plan, struct arena *arena) {
    struct augd_outcome outcome;
    if (!outcome_describe(work, index, arena, &outcome))
        return NULL;
    if (outcome.status != AUGD_OK)
        return json_pack("{so}", "error", report_text(outcome.cause));
    return json_pack("{soss}", "drawn", json_loads(outcome.drawn, 0, NULL), "plan", plan);
}

// Adds the unit's plan, if it has one, to `plans`.
static bool explain_unit(const struct run_context *context, const struct work_unit *unit, json_t *samples,
                         const struct plan **plans, size_t *plan_count) {
    struct run *run = arena_alloc(context->scratch, sizeof *run);
    if (!run)
        return false;
    char *plan = NULL;
    if (run_compile(context, unit, run)) {
        plans[(*plan_count)++] = &run->compiled.plan;
        plan = print_plan(&run->compiled);
    }
    bool explained = true;
    for (int32_t member = 0; explained && member < unit->count; member++) {
        int32_t index = unit_member(unit, member);
        explained = json_array_set_new(samples, index,
                                       explain_sample(context->work, index, plan, context->scratch)) == 0;
    }
    free(plan);
    return explained;
}

char *explain_work(struct work *work, struct tools *tools, size_t largest, struct augd_error *error) {
    struct arena arena = {0};
    struct run_context context = {.work = work, .tools = tools, .scratch = &arena, .results = &arena};
    const struct plan **plans = arena_alloc(&arena, work->unit_count * sizeof *plans);
    json_t *samples = json_array();
    bool explained = plans && samples && run_context_init(&context, &arena);
    for (size_t index = 0; explained && index < work->asked.request->asked.count; index++)
        explained = json_array_append_new(samples, json_null()) == 0;
    size_t plan_count = 0;
    for (int32_t unit = 0; explained && unit < work->unit_count; unit++)
        explained =
            explain_unit(&context, &work->units[unit], samples, plans, &plan_count) && arena.bytes <= largest;
    struct vulkan_counts counts;
    json_t *reply = explained && vulkan_count_plans(plans, plan_count, &counts)
                        ? json_pack("{sOso}", "samples", samples, "counts", report_counts(&counts))
                        : NULL;
    char *text = reply ? json_dumps(reply, JSON_COMPACT) : NULL;
    if (arena.bytes > largest)
        fail(error, AUGD_OVER_LIMIT,
             "the plans take over a quarter of the server's --memory: explain fewer samples");
    else if (!text)
        fail_no_memory(error);
    json_decref(reply);
    json_decref(samples);
    arena_free(&arena);
    return text;
}
