// What has arrived of a request's results, over all its attempts.
#pragma once

#include "client/blocks.h"
#include "proto/reply.h"

struct outputs {
    size_t count;
    struct augd_outcome *outcomes;        // by index
    const struct augd_outcome **arrivals; // each sample's first, in order; these never move or change
    size_t arrived, taken;
    bool *present; // in this attempt
    size_t present_count;

    struct block *region; // where the server writes, unless results come inline
    struct block *memory; // where the caller reads: the region, or a copy
    struct kept *kept;    // the replies and earlier memory that outcomes point into
};

struct quota {
    uint32_t regions;
    uint64_t bytes;
};

bool outputs_create(struct outputs *outputs, size_t count);
// Takes over `reply`. Fails with AUGD_NO_MEMORY, or with another status if the reply makes no sense.
// `refusals` is as in struct inputs.
bool outputs_add(struct outputs *outputs, struct reply *reply, const struct augd_error *refusals,
                 struct blocks *blocks, struct quota quota, struct augd_error *error);
// Before the request is sent again. What has arrived stays valid.
bool outputs_restart(struct outputs *outputs, struct blocks *blocks);
// Gives back a region that was copied from.
void outputs_finish(struct outputs *outputs, struct blocks *blocks);
void outputs_free(struct outputs *outputs, struct blocks *blocks);

// As augd_batch().
size_t outputs_batch(struct outputs *outputs, int32_t view, bool masks, struct augd_tensor *first);
