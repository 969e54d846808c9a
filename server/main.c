// The life of the daemon: start, tell systemd or the parent, wait for a reason to stop, drain.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/bounds.h"
#include "proto/clock.h"
#include "proto/error.h"
#include "server/base/log.h"
#include "server/net/net.h"
#include "server/options.h"

enum {
    EXIT_USAGE = 2,
    DRAIN_MS = 10000, // no one is served anew meanwhile, and clients resend whatever is cut off
    DRAIN_POLL_MS = 2,
    STALL_MS = 30000,
    HANDSHAKE_MS = 5000,
    IDLE_MEMORY_MS = 10000, // longer than a slow training step
    OWN_DESCRIPTORS = 256,  // loops, listeners, scrapers, drivers, and regions on their way out
    CONNECTIONS_PER_HANDSHAKE = 4,
    // Half of the mappings that Linux allows a process by default. Past those, malloc fails for everyone.
    MOST_REGIONS = 32768,
};

enum { SIGNALS, PARENT, EVENT_COUNT };

// Must come before any thread starts, so that all of them inherit the mask.
static int catch_signals(bool is_private) {
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    signal(SIGPIPE, SIG_IGN);
    if (is_private) { // the terminal's signals are for the parent, which may choose to carry on
        signal(SIGINT, SIG_IGN);
        signal(SIGHUP, SIG_IGN);
    } else {
        sigaddset(&stopping, SIGINT);
    }
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    return signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int connection_limit(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    rlim_t left =
        files.rlim_cur / 2 > OWN_DESCRIPTORS ? files.rlim_cur - OWN_DESCRIPTORS : files.rlim_cur / 2;
    rlim_t limit = left / (CONNECTIONS_PER_HANDSHAKE + 1) * CONNECTIONS_PER_HANDSHAKE;
    if (limit >= LIMIT_CONNECTIONS)
        return LIMIT_CONNECTIONS;
    log_line("the limit on open files leaves room for %d connections", (int)limit);
    return (int)limit;
}

static void report_ready(const struct net *net, int parent_fd) {
    const char *address;
    for (size_t i = 0; (address = net_address(net, i)); i++) {
        if (parent_fd >= 0)
            dprintf(parent_fd, "%s\n", address);
        else
            log_line("listening on %s", address);
    }
    if (parent_fd >= 0)
        dprintf(parent_fd, "\n");
    sd_notify(0, "READY=1");
}

static void wait_for_stop(struct net *net, struct pollfd events[EVENT_COUNT]) {
    uint64_t watchdog_us;
    // Four tries a period, so that one slow answer from a loop is not taken for a hang.
    int period_ms = sd_watchdog_enabled(0, &watchdog_us) > 0 ? (int)(watchdog_us / 4000) + 1 : -1;
    while (poll(events, EVENT_COUNT, period_ms) <= 0)
        if (net_responsive(net))
            sd_notify(0, "WATCHDOG=1");
}

// A second signal, or the parent's death, cuts it short.
static void drain(struct net *net, struct pollfd events[EVENT_COUNT]) {
    struct signalfd_siginfo first;
    if (read(events[SIGNALS].fd, &first, sizeof first) < 0)
        return;
    sd_notify(0, "STOPPING=1");
    net_drain(net);
    int64_t deadline = clock_ns() + DRAIN_MS * NS_PER_MS;
    while (net_connections(net) && clock_ns() < deadline && poll(events, EVENT_COUNT, DRAIN_POLL_MS) <= 0)
        continue;
}

static bool serve(const struct options *options, struct augd_error *error) {
    bool is_private = options->parent_fd >= 0;
    struct pollfd events[EVENT_COUNT] = {
        [SIGNALS] = {.fd = catch_signals(is_private), .events = POLLIN},
        [PARENT] = {.fd = options->parent_fd, .events = POLLRDHUP},
    };
    if (events[SIGNALS].fd < 0)
        return fail(error, AUGD_UNAVAILABLE, "cannot watch for signals: %s", strerror(errno));
    if (is_private) // the service is its parent, which must not be reported ready or stopping
        unsetenv("NOTIFY_SOCKET");
    int connections = connection_limit();
    struct net_config config = {
        .listen = {.addresses = options->listen, .count = options->listen_count, .is_private = is_private},
        .key_file = options->key_file,
        .metrics = options->metrics,
        .sched = options->sched,
        .limits = {.connections = connections,
                   .handshakes = connections / CONNECTIONS_PER_HANDSHAKE,
                   .regions = MOST_REGIONS,
                   .stall_ms = STALL_MS,
                   .handshake_ms = HANDSHAKE_MS,
                   .idle_memory_ms = IDLE_MEMORY_MS},
    };
    struct net *net = net_start(&config, error);
    if (!net)
        return false;
    report_ready(net, options->parent_fd);
    wait_for_stop(net, events);
    drain(net, events);
    net_stop(net);
    return true;
}

int main(int argc, char **argv) {
    struct machine machine = machine_measure();
    struct options options;
    struct augd_error error;
    if (!options_parse(&options, argc, argv, &machine, &error)) {
        log_line("%s (see augd --help)", error.message);
        return EXIT_USAGE;
    }
    if (options.help || options.version) {
        fputs(options.help ? OPTIONS_HELP : "augd " AUGD_VERSION "\n", stdout);
        return EXIT_SUCCESS;
    }
    if (!serve(&options, &error)) {
        log_line("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
