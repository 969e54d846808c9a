// Carries calls to the server and replies back, over as many connections as that takes.
// Nothing here waits or locks: client.c does both, and calls courier_step() when `events` is readable.
#pragma once

#include "client/inputs.h"
#include "client/mail.h"
#include "client/outputs.h"

enum job_state {
    JOB_WAITING, // for a connection
    JOB_SHARING, // for a region to put its block in
    JOB_SENT,    // or at least queued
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
    bool abandoned; // the courier frees it once it has ended
};

struct courier {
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

    struct outgoing outgoing;
    struct incoming incoming;

    struct job *jobs, **jobs_end; // those not ended, oldest first
    size_t abandoned_count;
    uint64_t last_id;
    struct blocks blocks;
};

struct augd_options;
// Connects when the first job starts. Close it even on failure.
bool courier_open(struct courier *courier, const struct augd_options *options, struct augd_error *error);
// Ends every job, and frees all but the blocks that results hold.
void courier_close(struct courier *courier);
// In a forked child: lets go of the parent's connection and jobs.
void courier_leave_parent(struct courier *courier);
// Makes `events`, if a fork has closed it.
bool courier_prepare(struct courier *courier, struct augd_error *error);

// These three only write, so they may be called while another thread sleeps on `events`: they end no other
// job. A CALL_HELLO job ends with the next greeting.
void courier_start(struct courier *courier, struct job *job);
// Cancels the job if it has not ended, and frees it.
void courier_drop(struct courier *courier, struct job *job);
void courier_flush(struct courier *courier);

// Reads, writes and reconnects as far as is possible at once.
void courier_step(struct courier *courier);
// Whether the job needs nothing more of this side, or else has to wait for a retry.
bool courier_has_sent(const struct courier *courier, const struct job *job);
