// One thread's working memory, reused so that it stays mapped and in cache.
#pragma once

#include <stddef.h>

// Kernels work in whole vectors, so they may touch this much on either side of a block.
enum { BLOCK_SLACK = 1024 };

struct blocks {
    struct block *spare; // the last given back comes first
    size_t spare_bytes;
};

// Uninitialised and aligned to a cache line; NULL when memory runs out.
void *blocks_take(struct blocks *blocks, size_t size);
void blocks_give(struct blocks *blocks, void *memory);
void blocks_trim(struct blocks *blocks, size_t keep);
