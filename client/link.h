// One connection's bytes, over a Unix socket, TCP or TLS. Only the name look-up blocks.
#pragma once

#include <sys/uio.h>

#include "proto/address.h"
#include "proto/tls.h"

// A descriptor comes with the start of its frame, so only a few can be waiting for theirs.
enum { LINK_DESCRIPTORS = 8 };

struct link {
    int socket; // -1 when closed
    SSL *tls;
    bool more_records; // follow the one being written, so it need not be a packet of its own
    bool blocked;      // the last write is waiting for room
    int descriptors[LINK_DESCRIPTORS], descriptor_count;
};

// Starts to connect; reads and writes finish the job. A host may have several addresses: this takes them in
// turn as `attempt` grows, and sets `choices` to their number.
bool link_open(struct link *link, const struct address *address, SSL_CTX *tls, unsigned attempt,
               unsigned *choices, struct augd_error *error);
// Closes without shutting down, so that a forked child leaves its parent's connection alone.
void link_close(struct link *link);

// These return the number of bytes, 0 if there is no room or nothing to read, or -1 once the link is lost.
ssize_t link_write(struct link *link, const struct iovec *pieces, size_t count, struct augd_error *error);
ssize_t link_read(struct link *link, void *bytes, size_t size, struct augd_error *error);

// The oldest descriptor received, now the caller's; or -1.
int link_take_descriptor(struct link *link);
