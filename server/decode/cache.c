// Training reads every file once an epoch, so the least recently used entry is the one needed soonest, and
// LRU never hits on a data set larger than the cache. This cache keeps what it has, and evicts only on
// evidence that an entry's data set is no longer read. Time is counted in look-ups.
#include "server/decode/cache_entry.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    SHARDS = 32,
    WAYS = 4, // sightings that share a cache line
    // The tables take about 3% of a small cache, and stop growing at four million files.
    BYTES_PER_BUCKET = 4096,
    BYTES_PER_SIGHTING = 512,
    MOST_SLOTS = 1 << 22,
    // Keeping a file costs a whole decode, so files seen for the first time are kept only on credit, which
    // repeats earn back. One repeat in sixteen keeps everything: jobs that start together soon reach that.
    FULL_CREDIT = 256 << 20,
    CREDIT_PER_REPEAT = 16,
    SHORTEST_DROUGHT = 64,
    MAC_SECRET_SIZE = 32,
    CIPHER_SECRET_SIZE = 16,
};

struct cache_entry {
    struct cache_key key;
    struct shard *shard;
    LIST_ENTRY(cache_entry) in_bucket;
    TAILQ_ENTRY(cache_entry) by_use;
    size_t bytes;
    uint64_t last_used;
    atomic_int holders; // the table is one
    bool filling, on_credit;
    alignas(16) uint8_t pixels[];
};

// The last two look-ups of a file that is not kept, as the low bits of the clock.
struct sighting {
    uint32_t tag, count, last, before;
};

LIST_HEAD(bucket, cache_entry);

struct shard {
    alignas(64) pthread_mutex_t lock;
    pthread_cond_t filled;
    struct cache *cache;
    struct bucket *buckets;
    struct sighting *sightings;
    TAILQ_HEAD(, cache_entry) by_use; // oldest first
    uint64_t hits, misses, evictions;
    _Atomic uint64_t oldest_use; // read without the lock
};

struct cache {
    struct shard shards[SHARDS];
    size_t capacity, bucket_count, sighting_sets; // the counts are per shard
    uint8_t secret[MAC_SECRET_SIZE + CIPHER_SECRET_SIZE];
    alignas(64) _Atomic uint64_t clock, last_hit;
    _Atomic uint64_t drought_start; // the last hit before a whole cache's worth of misses
    _Atomic size_t bytes, entries;
    _Atomic int64_t credit;
};

// What a miss may do. Entries last used before `evict_before` make way for it.
struct claim {
    bool admitted, on_credit;
    uint64_t evict_before;
};

static size_t slots_per_shard(size_t capacity, size_t bytes_each) {
    size_t slots = capacity / bytes_each;
    return (slots < MOST_SLOTS ? slots : MOST_SLOTS) / SHARDS;
}

struct cache *cache_create(size_t capacity) {
    struct cache *cache = aligned_alloc(alignof(struct cache), sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (struct cache){.capacity = capacity,
                            .bucket_count = slots_per_shard(capacity, BYTES_PER_BUCKET) + 1,
                            .sighting_sets = slots_per_shard(capacity, BYTES_PER_SIGHTING) / WAYS + 1,
                            .credit = FULL_CREDIT};
    bool ready = RAND_priv_bytes(cache->secret, sizeof cache->secret) == 1;
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        pthread_mutex_init(&shard->lock, NULL);
        pthread_cond_init(&shard->filled, NULL);
        TAILQ_INIT(&shard->by_use);
        shard->cache = cache;
        shard->oldest_use = UINT64_MAX;
        shard->buckets = calloc(cache->bucket_count, sizeof(struct bucket));
        shard->sightings = calloc(cache->sighting_sets, WAYS * sizeof(struct sighting));
        cache->bytes += cache->bucket_count * sizeof(struct bucket);
        cache->bytes += cache->sighting_sets * WAYS * sizeof(struct sighting);
        ready = ready && shard->buckets && shard->sightings;
    }
    if (ready)
        return cache;
    cache_destroy(cache);
    return NULL;
}

void cache_destroy(struct cache *cache) {
    if (!cache)
        return;
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        for (struct cache_entry *entry = TAILQ_FIRST(&shard->by_use), *next; entry; entry = next) {
            next = TAILQ_NEXT(entry, by_use);
            free(entry);
        }
        free(shard->buckets);
        free(shard->sightings);
        pthread_cond_destroy(&shard->filled);
        pthread_mutex_destroy(&shard->lock);
    }
    free(cache);
}

struct cache_stats cache_stats(struct cache *cache) {
    if (!cache)
        return (struct cache_stats){0};
    struct cache_stats stats = {
        .entries = cache->entries, .bytes = cache->bytes, .capacity = cache->capacity};
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        pthread_mutex_lock(&shard->lock);
        stats.hits += shard->hits;
        stats.misses += shard->misses;
        stats.evictions += shard->evictions;
        pthread_mutex_unlock(&shard->lock);
    }
    return stats;
}

// Poly1305 is linear in its secret, and a client can sense which files share a shard or a set of sightings.
// Enciphering the digest keeps that from telling anything about the secret.
struct cache_hasher {
    EVP_MAC_CTX *mac;
    EVP_CIPHER_CTX *cipher;
    const uint8_t *secret;
};

struct cache_hasher *cache_hasher_create(const struct cache *cache) {
    struct cache_hasher *hasher = malloc(sizeof *hasher);
    if (!hasher)
        return NULL;
    EVP_MAC *poly1305 = EVP_MAC_fetch(NULL, "POLY1305", NULL);
    *hasher = (struct cache_hasher){poly1305 ? EVP_MAC_CTX_new(poly1305) : NULL, EVP_CIPHER_CTX_new(),
                                    cache->secret};
    EVP_MAC_free(poly1305);
    if (hasher->mac && hasher->cipher &&
        EVP_EncryptInit(hasher->cipher, EVP_aes_128_ecb(), cache->secret + MAC_SECRET_SIZE, NULL))
        return hasher;
    cache_hasher_destroy(hasher);
    return NULL;
}

void cache_hasher_destroy(struct cache_hasher *hasher) {
    if (!hasher)
        return;
    EVP_MAC_CTX_free(hasher->mac);
    EVP_CIPHER_CTX_free(hasher->cipher);
    free(hasher);
}

bool cache_hash(struct cache_hasher *hasher, const uint8_t *bytes, size_t size, uint8_t variant,
                struct cache_key *key) {
    uint8_t digest[sizeof key->words];
    size_t digested;
    int enciphered;
    return EVP_MAC_init(hasher->mac, hasher->secret, MAC_SECRET_SIZE, NULL) &&
           EVP_MAC_update(hasher->mac, bytes, size) && EVP_MAC_update(hasher->mac, &variant, 1) &&
           EVP_MAC_final(hasher->mac, digest, &digested, sizeof digest) &&
           EVP_EncryptUpdate(hasher->cipher, (uint8_t *)key->words, &enciphered, digest, sizeof digest);
}

uint8_t *cache_pixels(struct cache_entry *entry) {
    return entry->pixels;
}

static void destroy_entry(struct cache_entry *entry) {
    entry->shard->cache->bytes -= entry->bytes;
    free(entry);
}

void cache_release(struct cache_entry *entry) {
    if (--entry->holders == 0)
        destroy_entry(entry);
}

static void earn_credit(struct cache *cache, size_t bytes) {
    if (cache->credit < FULL_CREDIT)
        cache->credit += (int64_t)bytes * CREDIT_PER_REPEAT;
}

// The functions from here to judge_miss() need the shard's lock.

static struct bucket *bucket_of(struct shard *shard, struct cache_key key) {
    return &shard->buckets[key.words[0] / SHARDS % shard->cache->bucket_count];
}

static void publish_oldest(struct shard *shard) {
    struct cache_entry *oldest = TAILQ_FIRST(&shard->by_use);
    shard->oldest_use = oldest ? oldest->last_used : UINT64_MAX;
}

static void mark_used(struct cache_entry *entry) {
    entry->last_used = entry->shard->cache->clock;
    TAILQ_INSERT_TAIL(&entry->shard->by_use, entry, by_use);
    publish_oldest(entry->shard);
}

static void unlist(struct cache_entry *entry) {
    LIST_REMOVE(entry, in_bucket);
    TAILQ_REMOVE(&entry->shard->by_use, entry, by_use);
    publish_oldest(entry->shard);
    entry->shard->cache->entries--;
}

// Holds the key's entry, once any thread that is filling it has finished.
static struct cache_entry *hold(struct shard *shard, struct cache_key key) {
    struct cache_entry *entry = LIST_FIRST(bucket_of(shard, key));
    while (entry) {
        if (entry->key.words[0] != key.words[0] || entry->key.words[1] != key.words[1]) {
            entry = LIST_NEXT(entry, in_bucket);
        } else if (entry->filling) {
            pthread_cond_wait(&shard->filled, &shard->lock);
            entry = LIST_FIRST(bucket_of(shard, key));
        } else {
            break;
        }
    }
    if (!entry)
        return NULL;
    entry->holders++;
    TAILQ_REMOVE(&shard->by_use, entry, by_use);
    mark_used(entry);
    if (entry->on_credit)
        earn_credit(shard->cache, entry->bytes);
    entry->on_credit = false;
    shard->cache->last_hit = entry->last_used;
    return entry;
}

// Records a miss and returns the file's earlier ones. A full set loses a random way: if it lost the oldest, a
// data set larger than the table would be forgotten whole.
static struct sighting note_sighting(struct shard *shard, struct cache_key key, uint64_t now) {
    uint32_t tag = (uint32_t)(key.words[1] >> 32);
    struct sighting *set = shard->sightings + (uint32_t)key.words[1] % shard->cache->sighting_sets * WAYS;
    struct sighting *slot = set;
    while (slot < set + WAYS && slot->count > 0 && slot->tag != tag)
        slot++;
    if (slot == set + WAYS) {
        slot = set + (tag + shard->misses) % WAYS;
        slot->count = 0;
    }
    struct sighting earlier = *slot;
    *slot = (struct sighting){tag, earlier.count ? 2 : 1, (uint32_t)now, earlier.last};
    return earlier;
}

static uint64_t full_time(uint32_t low_bits, uint64_t now) {
    uint32_t age = (uint32_t)now - low_bits;
    return age < now ? now - age : 0;
}

static struct claim judge_miss(struct shard *shard, struct cache_key key, size_t bytes) {
    struct cache *cache = shard->cache;
    uint64_t now = cache->clock, last_hit = cache->last_hit;
    if (now > last_hit + cache->entries + SHORTEST_DROUGHT)
        cache->drought_start = last_hit + 1;
    struct sighting earlier = note_sighting(shard, key, now);
    if (earlier.count == 0)
        return (struct claim){.admitted = cache->credit > 0, .on_credit = true};
    if (earlier.count == 1)
        earn_credit(cache, bytes);
    // Three sightings span a whole epoch, in which every entry still in use was hit. Two are enough against
    // entries from before a drought.
    uint64_t last = full_time(earlier.last, now), drought = cache->drought_start;
    uint64_t after_two = drought < last ? drought : last;
    uint64_t after_three = earlier.count == 2 ? full_time(earlier.before, now) : 0;
    return (struct claim){.admitted = true,
                          .evict_before = after_two > after_three ? after_two : after_three};
}

static bool evict_oldest(struct cache *cache, uint64_t before) {
    struct shard *shard = cache->shards;
    for (struct shard *other = shard + 1; other < cache->shards + SHARDS; other++)
        if (other->oldest_use < shard->oldest_use)
            shard = other;
    if (shard->oldest_use >= before)
        return false;
    pthread_mutex_lock(&shard->lock);
    struct cache_entry *entry = TAILQ_FIRST(&shard->by_use);
    bool evicted = entry && entry->last_used < before && !entry->filling;
    if (evicted) {
        unlist(entry);
        shard->evictions++;
    }
    pthread_mutex_unlock(&shard->lock);
    if (evicted)
        cache_release(entry);
    return evicted;
}

static bool make_room(struct cache *cache, size_t bytes, uint64_t evict_before) {
    // An image of over half the cache would empty it and perhaps still not fit.
    if (bytes > cache->capacity / 2)
        return false;
    for (size_t used = cache->bytes;; used = cache->bytes) {
        if (used + bytes <= cache->capacity) {
            if (atomic_compare_exchange_weak(&cache->bytes, &used, used + bytes))
                return true;
        } else if (evict_before == 0 || !evict_oldest(cache, evict_before)) {
            return false;
        }
    }
}

static struct cache_entry *create_entry(struct shard *shard, struct cache_key key, size_t bytes,
                                        struct claim claim) {
    if (!claim.admitted || !make_room(shard->cache, bytes, claim.evict_before))
        return NULL;
    struct cache_entry *entry = malloc(bytes);
    if (!entry) {
        shard->cache->bytes -= bytes;
        return NULL;
    }
    *entry = (struct cache_entry){.key = key,
                                  .shard = shard,
                                  .bytes = bytes,
                                  .holders = 1,
                                  .filling = true,
                                  .on_credit = claim.on_credit};
    return entry;
}

static enum cache_outcome insert(struct cache_entry *fresh, struct cache_entry **entry) {
    struct shard *shard = fresh->shard;
    pthread_mutex_lock(&shard->lock);
    struct cache_entry *rival = hold(shard, fresh->key); // another thread may have been quicker
    if (rival) {
        shard->misses--;
        shard->hits++;
    } else {
        fresh->holders++;
        LIST_INSERT_HEAD(bucket_of(shard, fresh->key), fresh, in_bucket);
        mark_used(fresh);
        shard->cache->entries++;
        if (fresh->on_credit)
            shard->cache->credit -= (int64_t)fresh->bytes;
    }
    pthread_mutex_unlock(&shard->lock);
    *entry = rival ? rival : fresh;
    if (rival)
        destroy_entry(fresh);
    return rival ? CACHE_HIT : CACHE_FILL;
}

enum cache_outcome cache_lookup(struct cache *cache, struct cache_key key, size_t size,
                                struct cache_entry **entry) {
    struct shard *shard = &cache->shards[key.words[0] % SHARDS];
    size_t bytes = sizeof(struct cache_entry) + size;
    cache->clock++;
    pthread_mutex_lock(&shard->lock);
    *entry = hold(shard, key);
    if (*entry) {
        shard->hits++;
        pthread_mutex_unlock(&shard->lock);
        return CACHE_HIT;
    }
    shard->misses++;
    struct claim claim = judge_miss(shard, key, bytes);
    pthread_mutex_unlock(&shard->lock);
    struct cache_entry *fresh = create_entry(shard, key, bytes, claim);
    return fresh ? insert(fresh, entry) : CACHE_BYPASS;
}

void cache_filled(struct cache_entry *entry, bool success) {
    struct shard *shard = entry->shard;
    pthread_mutex_lock(&shard->lock);
    entry->filling = false;
    if (!success) {
        unlist(entry);
        entry->holders--;
    }
    pthread_cond_broadcast(&shard->filled);
    pthread_mutex_unlock(&shard->lock);
}
