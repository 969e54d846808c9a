// A plan being written. A failure jumps to `failed`: all memory is the arena's, so nothing needs undoing.
#pragma once

#include <setjmp.h>

#include "server/plan/compile.h"

struct draft {
    struct compiled *compiled;
    struct plan *plan; // the compiled one's
    struct arena *arena;
    struct augd_error *error;
    int32_t word_room, pass_room, surface_room, input_room, angle_room, angle_node_room;
    jmp_buf *failed;
};

void *draft_alloc(struct draft *draft, size_t size);

// These may move the plan's arrays, so pointers into them do not last.
// Returns where `count` new words are; the caller writes every one.
int32_t draft_words(struct draft *draft, int64_t count);
int32_t draft_zeros(struct draft *draft, int32_t count);
// Tiny values become zero.
int32_t draft_floats(struct draft *draft, const float *values, int32_t count);
int32_t draft_surface(struct draft *draft, struct surface surface);
// Returns the input's surface.
int32_t draft_input(struct draft *draft, struct plan_input input, enum augd_type type, int32_t channels);
void draft_pass(struct draft *draft, const struct pass *pass);
void draft_angle(struct draft *draft, node_ref node, int32_t at);

// Puts the passes in rising stage.
void draft_finish(struct draft *draft);
