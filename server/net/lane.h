// A lane is one event loop on a thread of its own. Each connection lives on one lane.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

#include "proto/augd_types.h"
#include "server/net/buffers.h"

// Something to run on a lane. Posting it again before it has run has no further effect.
struct task {
    void (*run)(void *context);
    void *context;
    bool queued;
    TAILQ_ENTRY(task) link;
};

struct lane {
    uv_loop_t loop;
    struct buffers buffers;

    pthread_t thread;
    uv_async_t wake;
    pthread_mutex_t lock;
    TAILQ_HEAD(, task) tasks;
    size_t task_count;
    struct task stop;
    atomic_bool took_turn;
};

bool lane_start(struct lane *lane, size_t spare_bytes, struct augd_error *error);
// Runs what is posted and waits for every handle to be closed. No one may post any more.
void lane_stop(struct lane *lane);

// From any thread. The task may have run, and been freed, before this returns.
void lane_post(struct lane *lane, struct task *task);
// On the lane, before freeing a task that may be queued.
void lane_withdraw(struct lane *lane, struct task *task);

// From any thread: whether it has taken a turn since the last call, which asked it to.
bool lane_responsive(struct lane *lane);
int64_t lane_cpu_ns(const struct lane *lane);
