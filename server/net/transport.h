// Bytes to and from one accepted socket, plain or through TLS. Nothing blocks.
// A plain transport may be read on one thread while it is written on another; TLS needs a single thread.
#pragma once

#include <openssl/ssl.h>
#include <sys/uio.h>

#include "server/sched/sched.h"

// Reads and writes return a count above zero, or one of these.
enum { TRANSPORT_WAIT = 0, TRANSPORT_ENDED = -1 };

struct transport {
    int socket;
    bool tcp;
    SSL *tls; // or NULL
};

// Takes the socket, even on failure. `tls` may be NULL.
bool transport_open(struct transport *transport, int socket, bool tcp, SSL_CTX *tls);
void transport_close(struct transport *transport);
struct identity transport_peer(const struct transport *transport);

enum handshake {
    HANDSHAKE_DONE,
    HANDSHAKE_WAITING,
    HANDSHAKE_ABANDONED,
    HANDSHAKE_NOT_TLS,
    HANDSHAKE_FAILED
};
enum handshake transport_handshake(struct transport *transport);

// Descriptors that the peer attaches are discarded by the kernel.
ssize_t transport_read(struct transport *transport, void *bytes, size_t size);
// No piece is empty. A `descriptor` other than -1 travels with the first byte. After TRANSPORT_WAIT, the next
// write must start with the same piece.
ssize_t transport_write(struct transport *transport, struct iovec *pieces, size_t count, int descriptor);
// Pushes out what TLS has buffered; above zero once nothing is left.
ssize_t transport_flush(struct transport *transport);
// Whether closing now could lose something that has been written.
bool transport_in_transit(const struct transport *transport);
