// Messages from server to client. docs/protocol.md gives their form on the wire.
// Every call but release and cancel gets exactly one last reply: an error, or its own kind (results with
// `done`).
#pragma once

#include "proto/frame.h"
#include "proto/request.h"

enum reply_kind {
    REPLY_HELLO,
    REPLY_ERROR,   // ends a call; with id 0 it ends the connection
    REPLY_RESULTS, // some of an augment's outcomes, in any order
    REPLY_ANGLES,
    REPLY_JSON,   // to explain, stats, ops and presets
    REPLY_REGION, // with its descriptor; id 0 announces an output region, before the first results in it
    REPLY_RETIRE, // the server has dropped a region that the client had released for reuse
};

// Where an unpacked tensor belongs in the output memory, checked against its size.
struct tensor_place {
    size_t offset;
    const void *pixels; // inside the frame, when they travelled inline
};

struct output_place {
    struct tensor_place image, mask;
};

struct results {
    const struct augd_outcome *outcomes;
    size_t count;
    // The same in every frame of a call, or all zero in a frame with no tensors. From the first frame that
    // names it, a region is the client's until released, also if the call then fails or is cancelled.
    struct output_memory memory;
    bool done;

    // Unpacking leaves `memory.base` and each tensor's `data` NULL, and fills this instead.
    struct output_place **places; // by outcome and view
};

struct reply {
    enum reply_kind kind;
    uint64_t id;
    union {
        struct {
            uint32_t version;      // what both will speak
            uint32_t regions;      // how many the client may have at once; 0 without shared memory
            uint64_t region_bytes; // and their total size
            uint64_t frame_bytes;  // the largest frame that the server takes; 0 is LIMIT_FRAME_BYTES
        } hello;
        struct augd_error error;
        struct results results;
        struct {
            const float *values;
            size_t count;
        } angles;
        const char *json;
        struct {
            uint32_t id; // 1 or more, and never used twice on a connection
            size_t size;
        } region; // and retire
    };
    struct msgpack_zone *zone;
};

// Appends one frame; from any thread. Only inline pixels are borrowed. Invalid UTF-8 in text is replaced.
void reply_pack(struct packer *packer, const struct reply *reply);

// Scans and unpacks a frame's body. Only `pixels` point into `body`. On failure there is nothing to free.
bool reply_unpack(struct reply *reply, const uint8_t *body, size_t size, struct augd_error *error);
void reply_free(struct reply *reply);
