// Bump allocation for things that die together. One thread at a time; a zeroed arena is empty.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    size_t bytes; // held from malloc
    size_t limit; // unless 0, memory runs out once `bytes` is this much
    bool refused; // it has
};

// Uninitialised, 16-byte aligned; NULL when memory runs out.
void *arena_alloc(struct arena *arena, size_t size);
void *arena_zeroed(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);
// Forgets every allocation but keeps one small block, so that a reused arena rarely calls malloc.
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
