#include "server/net/net.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/error.h"
#include "proto/tls.h"
#include "server/base/log.h"
#include "server/net/connection.h"
#include "server/net/metrics.h"
#include "server/net/session.h"

enum {
    WORKERS_PER_LANE = 8,     // what one loop can feed through TLS
    MOST_LANES_OF_A_KIND = 8, // more than any network card fills; each takes four descriptors
    ACCEPTS_PER_TURN = 16,
    ACCEPT_RETRY_MS = 50,
};

// The first half of the lanes serve Unix sockets and the rest TCP, so that bulk copies and TLS never delay
// local clients. Lane 0 also accepts.
struct net {
    struct hub hub;
    struct listeners listeners;
    struct metrics *metrics;

    struct task toggle_accepting;
    uv_poll_t *accepting; // one a listener
    uv_timer_t retry;
    bool started_accepting, short_of_descriptors;
    unsigned next_lane[2];
};

static void on_acceptable(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer) {
    struct net *net = timer->data;
    for (int i = 0; i < net->listeners.count; i++)
        uv_poll_start(&net->accepting[i], UV_READABLE, on_acceptable);
}

// Clients wait in the socket's backlog meanwhile, so none is lost and the loop does not spin.
static void pause_accepting(struct net *net, uv_poll_t *poll, int reason) {
    if (!net->short_of_descriptors)
        log_line("new connections must wait: %s", strerror(reason));
    net->short_of_descriptors = true;
    uv_poll_stop(poll);
    uv_timer_start(&net->retry, resume_accepting, ACCEPT_RETRY_MS, 0);
}

static void on_acceptable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct net *net = poll->data;
    const struct listener *listener = &net->listeners.all[poll - net->accepting];
    unsigned lanes_of_a_kind = (unsigned)net->hub.lane_count / 2;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED)
                pause_accepting(net, poll, errno);
            return;
        }
        net->short_of_descriptors = false;
        unsigned lane = listener->tcp * lanes_of_a_kind + net->next_lane[listener->tcp]++ % lanes_of_a_kind;
        connection_open(&net->hub, &net->hub.lanes[lane], socket, listener->tcp);
    }
}

static void start_accepting(struct net *net) {
    uv_loop_t *loop = &net->hub.lanes[0].loop;
    uv_timer_init(loop, &net->retry);
    net->retry.data = net;
    for (int i = 0; i < net->listeners.count; i++) {
        uv_poll_init(loop, &net->accepting[i], net->listeners.all[i].socket);
        net->accepting[i].data = net;
    }
    resume_accepting(&net->retry);
}

static void stop_accepting(struct net *net) {
    uv_close((uv_handle_t *)&net->retry, NULL);
    for (int i = 0; i < net->listeners.count; i++)
        uv_close((uv_handle_t *)&net->accepting[i], NULL);
    listeners_close(&net->listeners);
}

static void follow_phase(void *context) {
    struct net *net = context;
    bool serving = net->hub.phase == PHASE_SERVING;
    if (serving && !net->started_accepting)
        start_accepting(net);
    else if (!serving && net->started_accepting)
        stop_accepting(net);
    net->started_accepting = serving;
}

static void enter_phase(struct net *net, enum phase phase) {
    hub_set_phase(&net->hub, phase);
    if (net->hub.lane_count)
        lane_post(&net->hub.lanes[0], &net->toggle_accepting);
}

static bool start(struct net *net, const struct net_config *config, struct augd_error *error) {
    struct hub *hub = &net->hub;
    if (config->key_file && !(hub->tls = tls_context(config->key_file, true, error)))
        return false;
    // Sockets come before the slow start of the engines: mistakes show at once, and early clients just wait.
    if (!listeners_open(&net->listeners, &config->listen, hub->tls != NULL, error))
        return false;
    if (!(net->accepting = calloc((size_t)net->listeners.count, sizeof *net->accepting)))
        return fail_no_memory(error);
    struct sched_config sched = config->sched;
    sched.hooks = SESSION_HOOKS;
    int lanes = 1 + (sched.threads - 1) / WORKERS_PER_LANE;
    if (!hub_start(hub, &sched, 2 * (lanes < MOST_LANES_OF_A_KIND ? lanes : MOST_LANES_OF_A_KIND), error))
        return false;
    if (config->metrics && !(net->metrics = metrics_start(hub, config->metrics, error)))
        return false;
    enter_phase(net, PHASE_SERVING);
    return true;
}

struct net *net_start(const struct net_config *config, struct augd_error *error) {
    struct net *net = calloc(1, sizeof *net);
    if (!net) {
        fail_no_memory(error);
        return NULL;
    }
    hub_init(&net->hub, &config->limits);
    net->toggle_accepting = (struct task){.run = follow_phase, .context = net};
    if (start(net, config, error))
        return net;
    net_stop(net);
    return NULL;
}

const char *net_address(const struct net *net, size_t index) {
    size_t count = (size_t)net->listeners.count;
    if (index < count)
        return net->listeners.all[index].address;
    return index == count && net->metrics ? metrics_address(net->metrics) : NULL;
}

bool net_responsive(struct net *net) {
    bool all = true;
    for (int i = 0; i < net->hub.lane_count; i++)
        all &= lane_responsive(&net->hub.lanes[i]);
    return all;
}

void net_drain(struct net *net) {
    enter_phase(net, PHASE_DRAINING);
}

int net_connections(struct net *net) {
    return hub_connections(&net->hub);
}

void net_stop(struct net *net) {
    enter_phase(net, PHASE_STOPPED);
    metrics_stop(net->metrics);
    hub_stop(&net->hub);
    listeners_close(&net->listeners);
    free(net->listeners.all);
    free(net->accepting);
    free(net);
}
