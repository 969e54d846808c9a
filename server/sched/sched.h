// The scheduler: admits requests against memory, shares the workers and GPUs fairly, and hands back answers.
// It owns the worker threads, the engines and the cache. Every call is safe from any thread, and only
// sched_create() and sched_destroy() block.
#pragma once

#include <jansson.h>

#include "proto/request.h"

struct sched;
struct client;
struct order; // one submitted request

extern const struct augd_error OUT_OF_MEMORY;

static inline bool fail_no_memory(struct augd_error *error) {
    *error = OUT_OF_MEMORY;
    return false;
}

// Part or all of the answer to an order: `error`, `json`, `angles` or else `outcomes`. It is valid during the
// hook alone, but pixels in `memory` stay until sched_forget().
struct answer {
    bool last; // always, except for outcomes. From here on the order's inputs are no longer read.
    const struct augd_error *error;
    const char *json;
    const float *angles;
    const struct augd_outcome *outcomes; // inline pixels come to a few MB an answer, or one sample's
    size_t count;                        // of angles or outcomes
    struct output_memory memory;
};

// Hooks come from any thread and must not wait for the caller of any function here.
struct sched_hooks {
    // From a worker. Calls for one order never overlap, and exactly one is `last`. The first may come before
    // sched_submit() has returned.
    void (*answer)(void *order_owner, const struct answer *answer);
    // From a worker, at most once an order: a shared region of at least `size` bytes, which stays mapped
    // until the last answer. With false, the scheduler waits for room and uses memory of its own.
    bool (*find_region)(void *order_owner, size_t size, struct output_memory *memory);
    // The bytes that sched_admit() put off are now reserved. Must not call the scheduler.
    void (*admitted)(void *client_owner);
    // Turns a packed recipe into a new tree, or fails with NULL.
    json_t *(*unpack_recipe)(const char *bytes, size_t size, struct augd_error *error);
};

enum engine_choice { ENGINE_AUTO, ENGINE_CPU, ENGINE_VULKAN };
extern const char *const ENGINE_NAMES[];

struct sched_config {
    enum engine_choice engine;
    const char *const *devices; // names or indices
    int device_count;
    bool require_gpu;
    int threads;
    size_t memory, gpu_memory, cache;
    struct sched_hooks hooks;
};

// Opens and tests the devices, logs which engines serve, and starts the workers. Keeps nothing of `config`.
struct sched *sched_create(const struct sched_config *config, struct augd_error *error);
// After every client has left.
void sched_destroy(struct sched *sched);

// Work is shared equally among users, and a user's part equally among its processes.
struct identity {
    char user[64];   // a name or uid, or a TCP peer's address
    int64_t process; // a pid, or 0 over TCP, where each connection counts as a process
};

// NULL when memory runs out.
struct client *sched_join(struct sched *sched, const struct identity *identity, void *owner);
// After each of its orders is forgotten. Returns all that it still has reserved, and ends any wait.
void sched_leave(struct client *client);

// The parts of --memory that the caller fills.
enum pool {
    POOL_SHARED, // regions; never waited for, since clients keep them as long as they like
    POOL_INPUT,  // frames, and what is unpacked from them
    POOL_DRAWN,  // graphs; the scheduler's own, as are the rest
    POOL_OUTPUT,
    POOL_WORKING,
    POOL_COUNT,
};

// The most that one reservation may be, whatever the load: refuse anything larger by name. It is also a
// client's quota of POOL_SHARED.
size_t sched_largest(const struct sched *sched);
// Reserves from POOL_INPUT. After false, stop reading this client until the `admitted` hook.
bool sched_admit(struct client *client, size_t bytes);
// Reserves from POOL_SHARED. After false, drop idle regions and try again, or do without.
bool sched_reserve_shared(struct client *client, size_t bytes);
// Counts bytes that are already in use (an unpacked call, an unsent reply), even past the limit. The client's
// next reservations wait for them; its orders do not start while its POOL_OUTPUT is full.
void sched_charge(struct client *client, enum pool pool, size_t bytes);
void sched_release(struct client *client, enum pool pool, size_t bytes);

enum order_kind { ORDER_AUGMENT, ORDER_EXPLAIN, ORDER_PEAK_ANGLES };

// What it points to stays valid until the last answer.
struct submission {
    enum order_kind kind;
    const struct request *request;
    const struct histograms *histograms;
    void *owner;
};

// Takes constant time. NULL when memory runs out, and then there is no answer.
struct order *sched_submit(struct client *client, const struct submission *submission);
// Brings the last answer forward: it is AUGD_CANCELLED, unless the order has ended first.
void sched_cancel(struct order *order);
// Once the last answer's hook has been entered and its pixels are sent or dropped.
void sched_forget(struct order *order);

// New references, or NULL without memory. docs/limits.md lists the statistics.
json_t *sched_stats(struct sched *sched);
json_t *sched_ops(void);
json_t *sched_presets(void);
