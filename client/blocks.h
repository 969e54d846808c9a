// A client's memory for pixels: shared regions, and private blocks that are reused so as not to fault again.
#pragma once

#include "proto/bounds.h"
#include "proto/call.h"

enum block_use { BLOCK_INPUT, BLOCK_OUTPUT, BLOCK_ALLOCATION };

struct block {
    struct block *next;
    uint8_t *bytes;
    size_t size;
    enum block_use use;
    int users;
    bool shared;     // mapped from a server, perhaps one that is gone
    uint32_t region; // its id on the present connection, or 0
    bool inherited;  // a forked child may be reading it, so it must never be written again
    uint64_t last_call;
};

struct region_ids {
    uint32_t ids[LIMIT_REGIONS];
    size_t count;
};

struct blocks {
    // Regions, allocations and idle blocks, the last used first. Results that are kept do not lengthen it.
    struct block *list;
    struct region_ids reuse, drop; // to tell the server
    uint64_t calls;
};

// Each returns a block with one more user, or NULL without memory. Inputs get a region if one is idle.
struct block *blocks_obtain(struct blocks *blocks, enum block_use use, size_t size);
// An announced output region, or NULL if it is unknown or in use.
struct block *blocks_obtain_region(struct blocks *blocks, uint32_t region);
// The allocation that holds all these bytes, or NULL.
struct block *blocks_find_allocation(const struct blocks *blocks, const void *data, size_t size);
void blocks_release(struct blocks *blocks, struct block *block);

// These keep no descriptor. The first maps an output region. The second turns a block into a region at the
// same address, with its first `used` bytes as they were.
bool blocks_add_region(struct blocks *blocks, uint32_t region, size_t size, int file);
bool blocks_share(struct blocks *blocks, struct block *block, size_t used, uint32_t region, int file);
void blocks_retire(struct blocks *blocks, uint32_t region);
void region_ids_add(struct region_ids *ids, uint32_t region);

// Whether outputs in use are past half of either quota.
bool blocks_past_half(const struct blocks *blocks, uint32_t regions, uint64_t bytes);
struct region_map blocks_region_map(struct blocks *blocks);

// Once a call: frees idle blocks that recent calls have not needed.
void blocks_count_call(struct blocks *blocks);
void blocks_mark_inherited(struct blocks *blocks);
// After a connection has ended. Regions in use stay mapped, as ordinary memory.
void blocks_forget_regions(struct blocks *blocks);
// Frees idle blocks and allocations.
void blocks_clear(struct blocks *blocks);
