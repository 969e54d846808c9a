#include "server/cpu/blocks.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>

// A spare block serves any request down to this fraction of its size, and new blocks are an eighth larger
// than asked, so that sizes that vary from sample to sample still find one.
enum { CACHE_LINE = 64, LEAST_USE = 4, GROWTH = 8, SMALLEST_BLOCK = 16 << 10 };

struct block {
    struct block *next;
    size_t size;
    alignas(CACHE_LINE) unsigned char slack[BLOCK_SLACK];
};

void *blocks_take(struct blocks *blocks, size_t size) {
    size = size < SMALLEST_BLOCK ? SMALLEST_BLOCK : size;
    struct block **outgrown = NULL;
    for (struct block **link = &blocks->spare; *link; link = &(*link)->next) {
        struct block *block = *link;
        if (block->size >= size && block->size / LEAST_USE <= size) {
            *link = block->next;
            blocks->spare_bytes -= block->size;
            return block + 1;
        }
        if (block->size < size && block->size > size / 2)
            outgrown = link;
    }
    if (outgrown) {
        struct block *block = *outgrown;
        *outgrown = block->next;
        blocks->spare_bytes -= block->size;
        free(block);
    }
    size = (size + size / GROWTH + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    struct block *block = aligned_alloc(CACHE_LINE, sizeof *block + size + BLOCK_SLACK);
    if (!block)
        return NULL;
    block->size = size;
    return block + 1;
}

void blocks_give(struct blocks *blocks, void *memory) {
    if (!memory)
        return;
    struct block *block = (struct block *)memory - 1;
    block->next = blocks->spare;
    blocks->spare = block;
    blocks->spare_bytes += block->size;
}

void blocks_trim(struct blocks *blocks, size_t keep) {
    if (blocks->spare_bytes <= keep)
        return;
    blocks->spare_bytes = 0;
    for (struct block **link = &blocks->spare; *link;) {
        struct block *block = *link;
        if (block->size <= keep - blocks->spare_bytes) {
            blocks->spare_bytes += block->size;
            link = &block->next;
        } else {
            *link = block->next;
            free(block);
        }
    }
}
