// How a decoder uses the cache.
#pragma once

#include <stdbool.h>

#include "server/decode/cache.h"

// A keyed digest of a file and of the way it is decoded. The key is secret and digests never leave the
// process, so no client can make two files collide.
struct cache_key {
    uint64_t words[2];
};

// One thread's digest state. NULL when memory runs out.
struct cache_hasher *cache_hasher_create(const struct cache *cache);
void cache_hasher_destroy(struct cache_hasher *hasher);
bool cache_hash(struct cache_hasher *hasher, const uint8_t *bytes, size_t size, uint8_t variant,
                struct cache_key *key);

struct cache_entry;

enum cache_outcome {
    CACHE_HIT,    // `*entry` is held and has the pixels
    CACHE_FILL,   // `*entry` is held and has room for them; others wait until cache_filled()
    CACHE_BYPASS, // not worth keeping, or no room
};

enum cache_outcome cache_lookup(struct cache *cache, struct cache_key key, size_t size,
                                struct cache_entry **entry);
// The entry stays held either way; one that failed is forgotten.
void cache_filled(struct cache_entry *entry, bool success);
uint8_t *cache_pixels(struct cache_entry *entry);
void cache_release(struct cache_entry *entry);
