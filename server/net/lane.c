#include "server/net/lane.h"

#include "proto/clock.h"
#include "proto/error.h"

static void unqueue(struct lane *lane, struct task *task) {
    TAILQ_REMOVE(&lane->tasks, task, link);
    task->queued = false;
    lane->task_count--;
}

// Runs only as many tasks as were waiting, so that one which posts itself cannot starve the sockets.
static void on_wake(uv_async_t *wake) {
    struct lane *lane = wake->data;
    lane->took_turn = true;
    pthread_mutex_lock(&lane->lock);
    struct task *task;
    for (size_t left = lane->task_count; left && (task = TAILQ_FIRST(&lane->tasks)); left--) {
        unqueue(lane, task);
        pthread_mutex_unlock(&lane->lock);
        task->run(task->context);
        pthread_mutex_lock(&lane->lock);
    }
    pthread_mutex_unlock(&lane->lock);
}

static void close_handles(void *context) {
    struct lane *lane = context;
    buffers_close(&lane->buffers);
    uv_close((uv_handle_t *)&lane->wake, NULL);
}

static void *run(void *context) {
    struct lane *lane = context;
    pthread_setname_np(pthread_self(), "augd-loop");
    uv_run(&lane->loop, UV_RUN_DEFAULT);
    return NULL;
}

bool lane_start(struct lane *lane, size_t spare_bytes, struct augd_error *error) {
    *lane = (struct lane){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .stop = {.run = close_handles, .context = lane},
        .took_turn = true,
    };
    TAILQ_INIT(&lane->tasks);
    int status = uv_loop_init(&lane->loop);
    if (status == 0) {
        uv_async_init(&lane->loop, &lane->wake, on_wake);
        lane->wake.data = lane;
        buffers_init(&lane->buffers, &lane->loop, spare_bytes);
        status = -pthread_create(&lane->thread, NULL, run, lane);
        if (status == 0)
            return true;
        close_handles(lane);
        uv_run(&lane->loop, UV_RUN_DEFAULT);
        uv_loop_close(&lane->loop);
    }
    return fail(error, AUGD_UNAVAILABLE, "cannot start an event loop: %s", uv_strerror(status));
}

void lane_stop(struct lane *lane) {
    lane_post(lane, &lane->stop);
    pthread_join(lane->thread, NULL);
    uv_loop_close(&lane->loop);
}

void lane_post(struct lane *lane, struct task *task) {
    pthread_mutex_lock(&lane->lock);
    if (!task->queued) {
        task->queued = true;
        TAILQ_INSERT_TAIL(&lane->tasks, task, link);
        lane->task_count++;
    }
    pthread_mutex_unlock(&lane->lock);
    uv_async_send(&lane->wake);
}

void lane_withdraw(struct lane *lane, struct task *task) {
    pthread_mutex_lock(&lane->lock);
    if (task->queued)
        unqueue(lane, task);
    pthread_mutex_unlock(&lane->lock);
}

bool lane_responsive(struct lane *lane) {
    bool took_turn = atomic_exchange(&lane->took_turn, false);
    uv_async_send(&lane->wake);
    return took_turn;
}

int64_t lane_cpu_ns(const struct lane *lane) {
    clockid_t clock;
    return pthread_getcpuclockid(lane->thread, &clock) == 0 ? read_clock(clock) : 0;
}
