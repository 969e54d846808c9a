// Carries calls to the server and replies back, over as many connections as that takes.
// Nothing here waits or locks: client.c does both, and calls session_step() when `events` is readable.
#pragma once

#include "client/inputs.h"
#include "client/link.h"
#include "client/outputs.h"

enum job_state {
    JOB_WAITING, // for a connection
    JOB_SHARING, // for a region to put its block in
    JOB_SENT,    // or at least in the outbox
    JOB_ENDED,
};

// One call, from its start to its last reply.
struct job {
    struct job *next;
    enum job_state state;
    struct call call;
    struct inputs inputs;
    struct outputs outputs;
    struct reply reply;      // the answer to a call other than augment
    struct augd_error error; // AUGD_OK unless the whole call failed
    uint64_t frame_end;      // in the connection's count of bytes written
    int64_t deadline_ns;     // or 0
    int sends;
    bool abandoned; // the session frees it once it has ended
};

struct session {
    char *address_text;
    struct address address;
    SSL_CTX *tls;
    bool wants_shared;
    int64_t patience_ns; // for a server that was lost

    int events, timer; // an epoll descriptor over the link and this timer
    struct link link;
    bool greeted, watching_room;
    struct augd_error write_error;
    struct quota quota;
    size_t frame_bytes;

    bool was_greeted;
    unsigned attempt, choices;   // since the last greeting; see link_open()
    int64_t give_up_ns, wake_ns; // 0 when there is nothing to give up or wake for

    struct packer outbox;
    size_t piece, piece_offset; // the next byte to write
    uint64_t written, queued;
    uint8_t *inbox;
    size_t inbox_used, inbox_size;

    struct job *jobs, **jobs_end; // those not ended, oldest first
    size_t abandoned_count;
    uint64_t last_id;
    struct blocks blocks;
};

struct augd_options;
// Connects when the first job starts. Close it even on failure.
bool session_open(struct session *session, const struct augd_options *options, struct augd_error *error);
// Ends every job, and frees all but the blocks that results hold.
void session_close(struct session *session);
// In a forked child: lets go of the parent's connection and jobs.
void session_leave_parent(struct session *session);
// Makes `events`, if a fork has closed it.
bool session_prepare(struct session *session, struct augd_error *error);

// These three only write, so they may be called while another thread sleeps on `events`: they end no other
// job. A CALL_HELLO job ends with the next greeting.
void session_start(struct session *session, struct job *job);
// Cancels the job if it has not ended, and frees it.
void session_drop(struct session *session, struct job *job);
void session_flush(struct session *session);

// Reads, writes and reconnects as far as is possible at once.
void session_step(struct session *session);
// Whether the job needs nothing more of this side, or else has to wait for a retry.
bool session_has_sent(const struct session *session, const struct job *job);
