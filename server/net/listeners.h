// Listening sockets: named on the command line, inherited from systemd, or the default.
#pragma once

#include "proto/address.h"

struct listener {
    int socket; // non-blocking; -1 once closed
    bool tcp;
    char address[128]; // as clients write it, with the port that was really bound
    int lock;          // held while the socket's file is ours to remove; otherwise -1
};

struct listeners {
    struct listener *all; // the owner frees it
    int count;
    char private_folder[32];
};

struct listen_config {
    const char *const *addresses;
    int count;
    bool is_private; // the default is a socket in a fresh folder, not the system's
};

// Without `tls`, TCP beyond loopback is refused. Call listeners_close() also after a failure.
bool listeners_open(struct listeners *listeners, const struct listen_config *config, bool tls,
                    struct augd_error *error);
// Closes the sockets and removes their files; the addresses stay readable. May be repeated.
void listeners_close(struct listeners *listeners);

// One TCP socket. After a failure there is nothing to close.
bool listener_open_tcp(struct listener *listener, const struct address *address, bool beyond_loopback,
                       struct augd_error *error);
