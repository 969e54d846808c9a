// The life of one connection: handshake, serving, finishing and closing, and the deadlines of each.
//
// It polls its own socket instead of using libuv's streams, which cannot notice a disconnect while reading
// is paused, queue writes without bound, and let a peer pile up descriptors.
#pragma once

#include "server/net/hub.h"

// From any thread. Takes the socket; the connection then runs on `lane` and frees itself.
void connection_open(struct hub *hub, struct lane *lane, int socket, bool tcp);
