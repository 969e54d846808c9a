#include "server/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, FIRST_BLOCK = 8 << 10, LARGEST_SHARED_BLOCK = 256 << 10 };

struct arena_block {
    struct arena_block *next;
    size_t size, used;
    alignas(ALIGNMENT) unsigned char data[];
};

static struct arena_block *add_block(struct arena *arena, size_t size) {
    size_t usual = arena->bytes < FIRST_BLOCK ? FIRST_BLOCK : 2 * arena->bytes;
    if (usual > LARGEST_SHARED_BLOCK)
        usual = LARGEST_SHARED_BLOCK;
    arena->refused |= arena->limit && arena->bytes + size > arena->limit;
    struct arena_block *block = arena->refused ? NULL : malloc(sizeof *block + (size > usual ? size : usual));
    if (!block)
        return NULL;
    *block = (struct arena_block){.next = arena->blocks, .size = size > usual ? size : usual};
    arena->blocks = block;
    arena->bytes += block->size;
    return block;
}

void *arena_alloc(struct arena *arena, size_t size) {
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    struct arena_block *block = arena->blocks;
    if (!block || block->size - block->used < size)
        block = add_block(arena, size);
    if (!block)
        return NULL;
    block->used += size;
    return block->data + block->used - size;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size) {
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : arena_alloc(arena, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(struct arena *arena, const void *data, size_t size) {
    void *memory = arena_alloc(arena, size);
    return memory && size ? memcpy(memory, data, size) : memory;
}

void arena_reset(struct arena *arena) {
    struct arena_block *kept = arena->blocks;
    if (!kept || kept->size > LARGEST_SHARED_BLOCK) {
        arena_free(arena);
        return;
    }
    arena->blocks = kept->next;
    arena_free(arena);
    *kept = (struct arena_block){.size = kept->size};
    *arena = (struct arena){.blocks = kept, .bytes = kept->size};
}

void arena_free(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->bytes = 0;
}
