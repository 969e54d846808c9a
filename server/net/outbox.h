// A connection's replies, written in the order posted. Safe from any thread: a worker that posts also writes,
// while the pixels are still in its cache and without a trip through the loop. What the socket will not take
// at once, and everything under TLS, is left to the lane.
#pragma once

#include "proto/reply.h"
#include "server/net/hub.h"
#include "server/net/transport.h"

struct message;

struct outbox_state {
    uint64_t posted, finished; // messages; one that was dropped counts as finished
    uint64_t bytes_sent;
    size_t bytes_held; // not counting borrowed pixels
    int descriptors;   // in the messages held
    bool blocked;      // until the lane finds the socket writable
    bool broken;       // nothing more will be written
};

struct outbox {
    struct hub *hub;
    struct transport *transport;
    struct client *client; // pays for the messages held

    pthread_mutex_t lock;
    STAILQ_HEAD(message_queue, message) queue;
    bool writing; // one thread at a time writes, without the lock
    struct outbox_state state;
};

// Takes `descriptor` (or -1), even on failure. Inline pixels are borrowed until the message is finished.
struct message *message_pack(const struct reply *reply, int descriptor, struct augd_error *error);

void outbox_init(struct outbox *outbox, struct hub *hub, struct transport *transport, struct client *client);
// Only queues. Returns the value of `finished` at which the message is done with.
uint64_t outbox_post(struct outbox *outbox, struct message *message);
// Packs and posts a reply that borrows nothing. Without memory for it, the outbox breaks.
void outbox_reply(struct outbox *outbox, const struct reply *reply, int descriptor);
// From a worker, after posting. Returns whether the lane should look at the connection.
bool outbox_write_early(struct outbox *outbox);
// On the lane.
void outbox_write(struct outbox *outbox, bool writable);
// Drops what is queued and whatever is posted later, at the next write.
void outbox_break(struct outbox *outbox);
struct outbox_state outbox_state(struct outbox *outbox);
