// Messages from client to server. docs/protocol.md gives their form on the wire.
#pragma once

#include "proto/frame.h"
#include "proto/request.h"

enum call_kind {
    CALL_HELLO,
    CALL_AUGMENT,
    CALL_EXPLAIN,
    CALL_PEAK_ANGLES,
    CALL_STATS,
    CALL_OPS,
    CALL_PRESETS,
    CALL_REGION,
    CALL_RELEASE,
    CALL_CANCEL,
};

struct region_list {
    const uint32_t *ids;
    size_t count;
};

struct call {
    enum call_kind kind;
    uint64_t id; // 1 or more, but 0 for hello and release; a cancel has the id of the call to cancel
    union {
        struct {
            uint32_t version; // the highest that the client speaks
            bool shared;      // it can take descriptors
        } hello;
        struct request request; // augment, explain
        struct histograms histograms;
        size_t region_size;
        struct {
            struct region_list reuse; // output regions that may carry this client's later results
            struct region_list drop;  // regions of either kind that the client has unmapped
        } release;
    };
    struct msgpack_zone *zone;
    size_t bytes; // that the zone holds
};

// Translates between addresses and places in shared regions.
struct region_map {
    // For unpacking: the address of these bytes, or NULL unless all lie in one of the client's regions.
    void *(*locate)(void *context, uint32_t region, uint64_t offset, uint64_t size);
    // For packing: the region that holds these bytes, or 0 to send them inline.
    uint32_t (*find)(void *context, const void *data, size_t size, uint64_t *offset);
    void *context;
};

// Scans and unpacks a frame's body. Inline images point into `body`, which must outlive the call; all else is
// the call's own. The struct may be moved. On failure there is nothing to free, and `id` is set if the frame
// had one: answer with an error and carry on; with id 0, answer and close.
bool call_unpack(struct call *call, const uint8_t *body, size_t size, const struct region_map *regions,
                 struct augd_error *error);
// From any thread.
void call_free(struct call *call);

// Appends one frame. A request is packed from `asked` alone, which needs seeds, packed tensors and no paths.
// `regions` may be NULL.
void call_pack(struct packer *packer, const struct call *call, const struct region_map *regions);
