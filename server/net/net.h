// The serving side of the daemon: sockets, connections and metrics in front of a scheduler that it owns.
// It runs on threads of its own; call these functions from one other thread, with SIGPIPE ignored.
#pragma once

#include "server/net/hub.h"
#include "server/net/listeners.h"

struct net_config {
    struct listen_config listen;
    const char *key_file;      // turns on TLS for every TCP socket
    const char *metrics;       // HOST:PORT, or NULL
    struct sched_config sched; // without hooks
    struct net_limits limits;
};

// Returns once requests can be served. Keeps nothing of `config`.
struct net *net_start(const struct net_config *config, struct augd_error *error);
// Each listener as clients would write it, then metrics:HOST:PORT if there is one, then NULL.
const char *net_address(const struct net *net, size_t index);
// Whether every loop has taken a turn since the last call.
bool net_responsive(struct net *net);
// Stops listening, fails the health check, and closes each connection once its open calls are answered.
void net_drain(struct net *net);
int net_connections(struct net *net);
// Cancels what is left, waits for it, and frees everything.
void net_stop(struct net *net);
