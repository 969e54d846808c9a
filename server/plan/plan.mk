# Tables are written for every sample, so their loops must vectorise.
$(call objects,server/plan/weights.c server/plan/reads.c server/plan/lower_moves.c): OBJECT_FLAGS := -O3
