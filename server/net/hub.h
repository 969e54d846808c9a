// What all connections share: the scheduler, the lanes, the limits and the list of connections itself.
// Between hub_start() and hub_stop(), everything is safe from any thread.
#pragma once

#include <openssl/ssl.h>

#include "server/net/lane.h"
#include "server/sched/sched.h"

struct net_limits {
    int connections;    // one user or address may have half of them
    int handshakes;     // likewise, and counted apart, so that peers without the key keep no client out
    int regions;        // of all clients together
    int stall_ms;       // for a peer that neither reads its replies nor finishes its frame
    int handshake_ms;   // for TLS
    int idle_memory_ms; // before an unused region is given back
};

enum phase { PHASE_STARTING, PHASE_SERVING, PHASE_DRAINING, PHASE_STOPPED };

// A connection's place in the hub. Its task runs whenever the phase changes.
struct seat {
    struct identity identity;
    struct lane *lane;
    struct task attention;
    bool handshaking;
    LIST_ENTRY(seat) link;
};

struct hub {
    struct net_limits limits;
    struct sched *sched;
    SSL_CTX *tls; // or NULL; the hub frees it
    struct lane *lanes;
    int lane_count;
    char *ops_json, *presets_json;
    _Atomic enum phase phase;
    atomic_int regions;
    _Atomic int64_t region_shortage_ns; // when a client last went without a region

    _Atomic int64_t accepted, refused, stalled, handshakes_failed, regions_created;
    _Atomic int64_t bytes_received, bytes_sent;

    pthread_mutex_t lock;
    pthread_cond_t emptied;
    LIST_HEAD(, seat) seats;
    int seat_count;
};

void hub_init(struct hub *hub, const struct net_limits *limits);
bool hub_start(struct hub *hub, const struct sched_config *sched, int lane_count, struct augd_error *error);
// In PHASE_STOPPED, also after a failed start: waits for every connection to leave.
void hub_stop(struct hub *hub);
void hub_set_phase(struct hub *hub, enum phase phase);

// Fails past the limits on connections, and unless the hub is serving. Otherwise posts the seat's task.
bool hub_enter(struct hub *hub, struct seat *seat, struct augd_error *error);
// Counts a seat that was handshaking as a connection. Past the limits it fails, and stays as it was.
bool hub_promote(struct hub *hub, struct seat *seat, struct augd_error *error);
void hub_leave(struct hub *hub, struct seat *seat);
int hub_connections(struct hub *hub);

// The scheduler's statistics and the hub's: a new reference, or NULL without memory.
json_t *hub_stats(struct hub *hub);
// Consumes `tree`, which may be NULL. The caller frees the text; NULL without memory.
char *json_text(json_t *tree);
