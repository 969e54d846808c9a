// One client's calls: turns frames into orders for the scheduler, and its answers into replies.
// These functions run on the connection's lane; the hooks run on workers.
#pragma once

#include "server/net/regions.h"

// A whole frame, and what it has reserved from POOL_INPUT.
struct frame {
    struct buffer buffer;
    size_t size, reserved;
};

struct session {
    struct hub *hub;
    struct seat *seat; // its task runs whenever there is something for the lane to do
    struct client *client;
    struct outbox outbox;
    struct regions regions;
    atomic_bool admitted; // the bytes that sched_admit() put off have been reserved
    bool takes_regions;
    struct arrival *unpacking; // a frame that another thread has; the next must wait for it
    bool refused;              // the connection must end once its replies are out

    LIST_HEAD(, job) running;
    TAILQ_HEAD(, job) answered; // their pixels may still be waiting in the outbox
    int open_calls;             // in both lists, and the one unpacking
};

extern const struct sched_hooks SESSION_HOOKS;

bool session_open(struct session *session, struct hub *hub, struct seat *seat, struct transport *transport);
// Once no call is open and the outbox is empty.
void session_close(struct session *session);

// Takes the frame.
void session_receive(struct session *session, struct frame frame);
void session_discard(struct session *session, struct frame frame);
// Posts an error; for call 0 it concerns the whole connection.
void session_refuse(struct session *session, uint64_t call, const struct augd_error *error);
void session_cancel_all(struct session *session);
// Closes the calls whose replies are among the first `finished` of the outbox.
void session_collect(struct session *session, uint64_t finished);
