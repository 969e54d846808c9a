// Frames on their way through a link that takes and gives bytes in any amounts. Zeroed is empty.
#pragma once

#include "client/link.h"
#include "proto/call.h"
#include "proto/reply.h"

struct outgoing {
    struct packer packer;
    size_t piece, piece_offset; // the next byte to write
    uint64_t written, queued;   // since the connection began
};

// Fails, adding nothing, without memory or when the frame's body is over `most_bytes`.
enum augd_status outgoing_add(struct outgoing *outgoing, const struct call *call,
                              const struct region_map *regions, size_t most_bytes);
// Writes what there is room for. Fills `error` if the link is lost.
void outgoing_write(struct outgoing *outgoing, struct link *link, struct augd_error *error);
void outgoing_reset(struct outgoing *outgoing);

struct incoming {
    uint8_t *bytes;
    size_t used, size;
    // May take over the reply's zone. A failure ends the reading.
    bool (*handle)(void *context, struct reply *reply, struct augd_error *error);
    void *context;
};

// Handles the replies that have arrived. With `to_the_end` it also makes sure of an end that follows them.
bool incoming_read(struct incoming *incoming, struct link *link, bool to_the_end, struct augd_error *error);
