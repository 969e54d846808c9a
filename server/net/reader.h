// Cuts a connection's bytes into frames for its session, reserving memory for each before reading it.
// Runs on the connection's lane.
#pragma once

#include "server/net/session.h"

struct reader {
    enum { AT_HEADER, AT_ADMISSION, AT_BODY } stage;
    struct frame frame;
    size_t filled;
    uint64_t bytes_read, frames_read;

    size_t start, end;       // of what is unused in `ahead`
    uint8_t ahead[16 << 10]; // small frames arrive many to a system call; large ones bypass this
};

enum reading {
    READING_WAITS,   // for the socket
    READING_PAUSED,  // for the server; the session's task will run when that changes
    READING_YIELDED, // to other connections; call again without waiting for the socket
    READING_REFUSED, // an error for the whole connection has been posted
    READING_ENDED,
};

// `readable` is whether the socket is known to have something.
enum reading reader_run(struct reader *reader, struct session *session, bool readable);
bool reader_mid_frame(const struct reader *reader);
// Gives up the frame in progress.
void reader_abandon(struct reader *reader, struct session *session);
