// Decoded images shared by all clients, keyed by their files' content. Every call is thread-safe.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct cache_stats {
    uint64_t hits, misses, evictions, entries;
    uint64_t bytes, capacity;
};

// Takes memory as it fills, up to `capacity` bytes with its own tables. NULL when memory runs out.
struct cache *cache_create(size_t capacity);
// After every decoder is destroyed and every decoded image released.
void cache_destroy(struct cache *cache);
// All zero for a NULL cache. Never waits for a decode.
struct cache_stats cache_stats(struct cache *cache);
