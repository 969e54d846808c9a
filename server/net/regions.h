// One client's shared memory: sealed memfds that the server makes and no other client ever sees.
// Safe from any thread. Where a function takes `loop`, a lane passes its own and a worker NULL.
#pragma once

#include "proto/bounds.h"
#include "proto/call.h"
#include "server/net/outbox.h"

// The regions that one call uses, a bit for each slot. A region outlives every set that holds it.
typedef uint64_t region_set;
_Static_assert(LIMIT_REGIONS <= 64, "a region_set has a bit for each");

struct region {
    struct buffer mapping; // no bytes in an empty slot
    uint32_t id;
    int users;    // calls that read or write it
    bool output;  // made for results, so it can be reused
    bool lent;    // the client's, until it releases it
    bool dropped; // gone as soon as it has no users
    int64_t idle_since_ns;
};

struct regions {
    struct outbox *outbox; // announces and retires them; its client pays for them
    pthread_mutex_t lock;
    struct region slots[LIMIT_REGIONS];
    uint32_t last_id;
};

void regions_init(struct regions *regions, struct outbox *outbox);
// When no call is left. The client's own mappings stay valid.
void regions_free(struct regions *regions, uv_loop_t *loop);

// Makes a region for the client's inputs, and posts it as the reply to `call`.
bool regions_add_input(struct regions *regions, uv_loop_t *loop, uint64_t call, size_t size,
                       struct augd_error *error);
// From a worker: an idle region, or else a new one, whose announcement it posts. Adds it to `used`.
bool regions_find_output(struct regions *regions, size_t size, region_set *used,
                         struct output_memory *memory);
// Before the first results in an output region are posted.
void regions_lend(struct regions *regions, uint32_t id);
// The mapping of a region that the client holds, added to `used`; otherwise no bytes.
struct buffer regions_use(struct regions *regions, uint32_t id, region_set *used);
void regions_unuse(struct regions *regions, uv_loop_t *loop, region_set used);

// Unknown ids are ignored: a region may have been retired while the client's message was on its way.
void regions_release(struct regions *regions, uv_loop_t *loop, struct region_list ids, bool drop);
// Retires those idle since before this time. Returns whether any idle one is left.
bool regions_retire(struct regions *regions, uv_loop_t *loop, int64_t idle_before_ns);
