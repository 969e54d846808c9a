#include "client/blocks.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    // Enough idle blocks for bursts of deep prefetch, but not the whole of a data set that was kept and
    // freed.
    IDLE_BLOCKS = 32,
    IDLE_BYTES = 512 << 20,
    ALWAYS_IDLE_BLOCKS = 2, // an input and an output, however large
    IDLE_CALLS = 256,
};

static void list(struct blocks *blocks, struct block *block) {
    block->next = blocks->list;

    blocks->list = block;
}

static void unlist(struct blocks *blocks, struct block *block) {
    struct block **link = &blocks->list;
    while (*link && *link != block)
        link = &(*link)->next;
    if (*link)
        *link = block->next;
}

// A server has no more regions than the list holds; one that did would only fail to get some back.
void region_ids_add(struct region_ids *ids, uint32_t region) {
    if (region && ids->count < LIMIT_REGIONS)
        ids->ids[ids->count++] = region;
}

static void destroy(struct blocks *blocks, struct block *block) {
    unlist(blocks, block);
    region_ids_add(&blocks->drop, block->region);
    munmap(block->bytes, block->size);
    free(block);
}

static struct block *create(enum block_use use, size_t size, int file) {
    struct block *block = malloc(sizeof *block);
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *bytes = block ? mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        free(block);
        return NULL;
    }
    if (file < 0 && size >= HUGE_PAGE_BYTES)
        madvise(bytes, size, MADV_HUGEPAGE);
    *block = (struct block){.bytes = bytes, .size = size, .use = use, .shared = file >= 0};
    return block;
}

// Idle output regions are the server's to choose from.
static bool is_spare(const struct block *block) {
    return !block->users && !(block->shared && block->use == BLOCK_OUTPUT);
}

// The smallest that fits. A result may be kept for long, so it gets none that is mostly waste.
static struct block *best_spare(struct blocks *blocks, enum block_use use, size_t size) {
    size_t most = use == BLOCK_OUTPUT ? 2 * size : SIZE_MAX;
    struct block *best = NULL;
    for (struct block *block = blocks->list; block; block = block->next)
        if (is_spare(block) && block->use == use && block->size >= size && block->size <= most &&
            (!best || block->size < best->size))
            best = block;
    return best;
}

// A new input replaces one that was too small, so that growing batches do not fill the quota.
static void drop_one_spare_input(struct blocks *blocks) {
    struct block *block = blocks->list;
    while (block && !(is_spare(block) && block->use == BLOCK_INPUT))
        block = block->next;
    if (block)
        destroy(blocks, block);
}

struct block *blocks_obtain(struct blocks *blocks, enum block_use use, size_t size) {
    size = size ? size : 1;
    struct block *block = best_spare(blocks, use, size);
    if (!block && use == BLOCK_INPUT)
        drop_one_spare_input(blocks);
    // Batches of photos differ in size: room to spare costs nothing until it is touched.
    if (!block && !(block = create(use, use == BLOCK_ALLOCATION ? size : size + size / 4, -1)))
        return NULL;
    if (use == BLOCK_ALLOCATION)
        list(blocks, block);
    else if (!block->region)
        unlist(blocks, block);
    block->users = 1;
    return block;
}

static struct block *idle_output_region(const struct blocks *blocks, uint32_t region) {
    struct block *block = blocks->list;
    while (block && block->region != region)
        block = block->next;
    return block && region && !block->users && block->use == BLOCK_OUTPUT ? block : NULL;
}

struct block *blocks_obtain_region(struct blocks *blocks, uint32_t region) {
    struct block *block = idle_output_region(blocks, region);
    if (block)
        block->users = 1;
    return block;
}

static bool holds(const struct block *block, const void *data, size_t size) {
    uintptr_t offset = (uintptr_t)data - (uintptr_t)block->bytes;
    return offset <= block->size && size <= block->size - offset;
}

struct block *blocks_find_allocation(const struct blocks *blocks, const void *data, size_t size) {
    struct block *block = blocks->list;
    while (block && !(block->use == BLOCK_ALLOCATION && holds(block, data, size)))
        block = block->next;
    return block;
}

static void trim(struct blocks *blocks) {
    size_t count = 0, bytes = 0;
    for (struct block *block = blocks->list, *next; block; block = next) {
        next = block->next;
        if (!is_spare(block))
            continue;
        count++;
        bytes += block->size;
        if (count > IDLE_BLOCKS || (count > ALWAYS_IDLE_BLOCKS && bytes > IDLE_BYTES) ||
            blocks->calls - block->last_call > IDLE_CALLS)
            destroy(blocks, block);
    }
}

void blocks_release(struct blocks *blocks, struct block *block) {
    if (!block || --block->users)
        return;
    if (block->use == BLOCK_ALLOCATION || block->inherited || (block->shared && !block->region)) {
        destroy(blocks, block);
        return;
    }
    if (block->use == BLOCK_OUTPUT)
        region_ids_add(&blocks->reuse, block->region);
    block->last_call = blocks->calls;
    unlist(blocks, block);
    list(blocks, block);
    trim(blocks);
}

// Touching a mapping past the end of its file raises SIGBUS.
static bool file_holds(int file, size_t size) {
    struct stat status;
    return fstat(file, &status) == 0 && (size_t)status.st_size >= size;
}

bool blocks_add_region(struct blocks *blocks, uint32_t region, size_t size, int file) {
    struct block *block = file_holds(file, size) ? create(BLOCK_OUTPUT, size, file) : NULL;
    if (!block)
        return false;
    block->region = region;
    list(blocks, block);
    return true;
}

bool blocks_share(struct blocks *blocks, struct block *block, size_t used, uint32_t region, int file) {
    if (!file_holds(file, block->size))
        return false;
    for (size_t done = 0; done < used;) {
        ssize_t written = pwrite(file, block->bytes + done, used - done, (off_t)done);
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    if (mmap(block->bytes, block->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
        MAP_FAILED)
        return false;
    // One call, in place of a fault for every page when the block is next filled.
    madvise(block->bytes, used, MADV_POPULATE_WRITE);
    block->shared = true;
    block->region = region;
    unlist(blocks, block);
    list(blocks, block);
    return true;
}

void blocks_retire(struct blocks *blocks, uint32_t region) {
    struct block *block = idle_output_region(blocks, region);
    if (block) {
        block->region = 0;
        destroy(blocks, block);
    }
}

bool blocks_past_half(const struct blocks *blocks, uint32_t regions, uint64_t bytes) {
    uint64_t held = 0, held_bytes = 0;
    for (const struct block *block = blocks->list; block; block = block->next) {
        if (block->use == BLOCK_OUTPUT && block->region && block->users) {
            held++;
            held_bytes += block->size;
        }
    }
    return held > regions / 2 || held_bytes > bytes / 2;
}

static uint32_t find_region(void *context, const void *data, size_t size, uint64_t *offset) {
    const struct blocks *blocks = context;
    for (const struct block *block = blocks->list; block; block = block->next) {
        if (block->region && holds(block, data, size)) {
            *offset = (uint64_t)((const uint8_t *)data - block->bytes);
            return block->region;
        }
    }
    return 0;
}

struct region_map blocks_region_map(struct blocks *blocks) {
    return (struct region_map){.find = find_region, .context = blocks};
}

void blocks_count_call(struct blocks *blocks) {
    blocks->calls++;
    trim(blocks);
}

void blocks_mark_inherited(struct blocks *blocks) {
    for (struct block *block = blocks->list; block; block = block->next)
        block->inherited |= block->use == BLOCK_OUTPUT && block->region && block->users;
}

void blocks_forget_regions(struct blocks *blocks) {
    for (struct block *block = blocks->list, *next; block; block = next) {
        next = block->next;
        block->region = 0;
        if (block->shared && !block->users)
            destroy(blocks, block);
        else if (block->shared && block->use != BLOCK_ALLOCATION)
            unlist(blocks, block);
    }
    blocks->reuse.count = blocks->drop.count = 0;
}

void blocks_clear(struct blocks *blocks) {
    for (struct block *block = blocks->list, *next; block; block = next) {
        next = block->next;
        destroy(blocks, block);
    }
}
