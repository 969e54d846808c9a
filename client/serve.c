// Private daemons. The daemon holds one end of a socket pair: it writes its addresses there once it is ready,
// then an empty line, and it exits when our end closes.
#include "client/augd.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/error.h"

#define LIFELINE 3
#define TEXT(number) #number
#define AS_TEXT(number) TEXT(number)

struct augd_server {
    LIST_ENTRY(augd_server) all;
    pid_t pid;
    int lifeline;         // -1 in a forked child
    char addresses[4096]; // each ends with a zero byte, and an empty one ends them
};

static LIST_HEAD(, augd_server) servers;
static pthread_mutex_t servers_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_servers(void) {
    pthread_mutex_lock(&servers_lock);
}

static void unlock_servers(void) {
    pthread_mutex_unlock(&servers_lock);
}

// A forked child must not keep its parent's daemon alive.
static void in_child(void) {
    for (augd_server *server = LIST_FIRST(&servers); server; server = LIST_NEXT(server, all)) {
        close(server->lifeline);
        server->lifeline = -1;
    }
    unlock_servers();
}

static void watch_forks(void) {
    pthread_atfork(lock_servers, unlock_servers, in_child);
}

// Returns an errno value.
static int spawn(pid_t *pid, const char *program, const char *const *arguments, int lifeline) {
    size_t count = 0;
    while (arguments && arguments[count])
        count++;
    const char **words = calloc(count + 4, sizeof *words);
    if (!words)
        return ENOMEM;
    words[0] = program;
    words[1] = "--parent-fd";
    words[2] = AS_TEXT(LIFELINE);
    for (size_t i = 0; i < count; i++)
        words[3 + i] = arguments[i];

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int status = posix_spawn_file_actions_adddup2(&actions, lifeline, LIFELINE);
    if (!status)
        status = posix_spawnp(pid, program, &actions, &attributes, (char *const *)words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(words);
    return status;
}

static bool await_addresses(augd_server *server, const char *program, struct augd_error *error) {
    char *text = server->addresses;
    for (size_t used = 0; !strstr(text, "\n\n");) {
        if (poll(&(struct pollfd){.fd = server->lifeline, .events = POLLIN}, 1, -1) < 0)
            return fail(error, AUGD_INTERRUPTED, "interrupted by a signal");
        ssize_t size = read(server->lifeline, text + used, sizeof server->addresses - 1 - used);
        if (size <= 0)
            return fail(error, AUGD_UNAVAILABLE, "%s did not start: its standard error says why", program);
        used += (size_t)size;
    }
    while ((text = strchr(text, '\n')))
        *text++ = '\0';
    return true;
}

augd_server *augd_serve(const char *program, const char *const *arguments, struct augd_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    program = program ? program : "augd";
    augd_server *server = calloc(1, sizeof *server);
    int ends[2];
    lock_servers();
    if (!server || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        fail(error, AUGD_UNAVAILABLE, "cannot start %s: %s", program, strerror(errno));
        unlock_servers();
        free(server);
        return NULL;
    }
    server->lifeline = ends[0];
    LIST_INSERT_HEAD(&servers, server, all);
    int status = spawn(&server->pid, program, arguments, ends[1]);
    close(ends[1]);
    unlock_servers();
    if (status)
        fail(error, AUGD_UNAVAILABLE, "cannot start %s: %s", program, strerror(status));
    else if (await_addresses(server, program, error))
        return server;
    augd_server_stop(server);
    return NULL;
}

const char *augd_server_address(const augd_server *server, size_t index) {
    const char *address = server->addresses;
    for (; index && *address; index--)
        address += strlen(address) + 1;
    return *address ? address : NULL;
}

int augd_server_pid(const augd_server *server) {
    return server->pid;
}

int augd_server_stop(augd_server *server) {
    int status = 0;
    if (!server)
        return status;
    lock_servers();
    LIST_REMOVE(server, all);
    if (server->lifeline >= 0) {
        shutdown(server->lifeline, SHUT_RDWR);
        close(server->lifeline);
    }
    unlock_servers();
    if (server->lifeline >= 0 && server->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(server->pid, &status, 0));
    free(server);
    return status;
}
