#include "server/plan/draft.h"

#include <string.h>

#include "proto/error.h"
#include "server/plan/geometry.h"
#include "shaders/maths.h"

// Ordinary plans fit without growing.
enum { SPARE_WORDS = 256, SPARE_RECORDS = 4, MOST_WORDS = 1 << 28 };

void *draft_alloc(struct draft *draft, size_t size) {
    void *memory = arena_alloc(draft->arena, size);
    if (!memory) {
        fail(draft->error, AUGD_NO_MEMORY, "out of memory");
        longjmp(*draft->failed, 1);
    }
    return memory;
}

static void *regrow(struct draft *draft, const void *items, int32_t count, int32_t room, size_t size) {
    void *grown = draft_alloc(draft, room * size);
    return items ? memcpy(grown, items, count * size) : grown;
}

static void *room_for_one(struct draft *draft, void *items, int32_t count, int32_t *room, size_t size) {
    if (count < *room)
        return items;
    *room = 2 * count + SPARE_RECORDS;
    return regrow(draft, items, count, *room, size);
}

int32_t draft_words(struct draft *draft, int64_t count) {
    struct plan *plan = draft->plan;
    int32_t at = plan->word_count;
    if (count > MOST_WORDS - at) {
        fail(draft->error, AUGD_OVER_LIMIT, "the plan's tables are over the limit of %d words", MOST_WORDS);
        longjmp(*draft->failed, 1);
    }
    plan->word_count += (int32_t)count;
    if (plan->word_count > draft->word_room || !plan->words) {
        draft->word_room = plan->word_count + larger(at, SPARE_WORDS);
        plan->words = regrow(draft, plan->words, at, draft->word_room, sizeof *plan->words);
    }
    return at;
}

int32_t draft_zeros(struct draft *draft, int32_t count) {
    int32_t at = draft_words(draft, count);
    memset(draft->plan->words + at, 0, count * sizeof(union word));
    return at;
}

int32_t draft_floats(struct draft *draft, const float *values, int32_t count) {
    int32_t at = draft_words(draft, count);
    union word *words = draft->plan->words + at;
    for (int32_t i = 0; i < count; i++)
        words[i].f = flush_tiny(values[i]);
    return at;
}

int32_t draft_surface(struct draft *draft, struct surface surface) {
    struct plan *plan = draft->plan;
    plan->surfaces =
        room_for_one(draft, plan->surfaces, plan->surface_count, &draft->surface_room, sizeof surface);
    plan->surfaces[plan->surface_count] = surface;
    return plan->surface_count++;
}

int32_t draft_input(struct draft *draft, struct plan_input input, enum augd_type type, int32_t channels) {
    struct compiled *compiled = draft->compiled;
    compiled->inputs =
        room_for_one(draft, compiled->inputs, compiled->input_count, &draft->input_room, sizeof input);
    compiled->inputs[compiled->input_count] = input;
    return draft_surface(draft, (struct surface){SURFACE_INPUT, compiled->input_count++, type,
                                                 input.window.width, input.window.height, channels});
}

void draft_pass(struct draft *draft, const struct pass *pass) {
    struct plan *plan = draft->plan;
    plan->passes = room_for_one(draft, plan->passes, plan->pass_count, &draft->pass_room, sizeof *pass);
    plan->passes[plan->pass_count++] = *pass;
}

void draft_angle(struct draft *draft, node_ref node, int32_t at) {
    struct plan *plan = draft->plan;
    struct compiled *compiled = draft->compiled;
    int32_t count = plan->angle_count++;
    plan->angles_at = room_for_one(draft, plan->angles_at, count, &draft->angle_room, sizeof at);
    compiled->angle_nodes =
        room_for_one(draft, compiled->angle_nodes, count, &draft->angle_node_room, sizeof node);
    plan->angles_at[count] = at;
    compiled->angle_nodes[count] = node;
}

// A counting sort: stable, and linear however many views there are.
void draft_finish(struct draft *draft) {
    struct plan *plan = draft->plan;
    int32_t last_stage = 0;
    bool sorted = true;
    for (int32_t i = 0; i < plan->pass_count; i++) {
        sorted &= plan->passes[i].stage >= last_stage;
        last_stage = larger(last_stage, plan->passes[i].stage);
    }
    if (sorted)
        return;
    size_t size = (last_stage + 2) * sizeof(int32_t);
    int32_t *next = memset(draft_alloc(draft, size), 0, size);
    for (int32_t i = 0; i < plan->pass_count; i++)
        next[plan->passes[i].stage + 1]++;
    for (int32_t stage = 1; stage <= last_stage; stage++)
        next[stage] += next[stage - 1];
    struct pass *passes = draft_alloc(draft, plan->pass_count * sizeof *passes);
    for (int32_t i = 0; i < plan->pass_count; i++)
        passes[next[plan->passes[i].stage]++] = plan->passes[i];
    plan->passes = passes;
}
