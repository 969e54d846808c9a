// The rewrites. Each gives a visit its pieces, which cover its need, from the pieces of its sources.
#pragma once

#include "server/plan/store.h"

// lower_moves.c: nodes that move pixels or channels.
void lower_window(struct draft *draft, struct visit *visit);
void lower_flip(struct draft *draft, struct visit *visit);
void lower_resize(struct draft *draft, struct visit *visit);
void lower_warp(struct draft *draft, struct visit *visit);
void lower_turn(struct draft *draft, struct visit *visit);
void lower_convolve(struct draft *draft, struct visit *visit);
void lower_paste(struct draft *draft, struct visit *visit);
void lower_select(struct draft *draft, struct visit *visit);
void lower_stack(struct draft *draft, struct visit *visit);

// lower_steps.c: nodes that change values.
void lower_scale(struct draft *draft, struct visit *visit);
void lower_noise(struct draft *draft, struct visit *visit);
void lower_step(struct draft *draft, struct visit *visit);
void lower_blend(struct draft *draft, struct visit *visit);
void lower_contrast(struct draft *draft, struct visit *visit);
void lower_stretch(struct draft *draft, struct visit *visit);
void lower_equalize(struct draft *draft, struct visit *visit);
void lower_orient(struct draft *draft, struct visit *visit);
