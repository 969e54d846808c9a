#include "server/net/listeners.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/error.h"

enum { SOCKET_MODE = 0660, SOCKET_FLAGS = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, PATH_BYTES = 160 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static bool cannot_listen(const char *place, struct augd_error *error) {
    return fail(error, AUGD_UNAVAILABLE, "cannot listen on %s: %s", place, strerror(errno));
}

static void describe(struct listener *listener, const union socket_address *address) {
    char host[INET6_ADDRSTRLEN];
    listener->tcp = address->any.sa_family != AF_UNIX;
    if (address->any.sa_family == AF_INET)
        snprintf(listener->address, sizeof listener->address, "tcp:%s:%d",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host), ntohs(address->v4.sin_port));
    else if (address->any.sa_family == AF_INET6)
        snprintf(listener->address, sizeof listener->address, "tcp:[%s]:%d",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                 ntohs(address->v6.sin6_port));
    else
        snprintf(listener->address, sizeof listener->address, "unix:%.*s",
                 (int)sizeof address->local.sun_path, address->local.sun_path);
}

static union socket_address bound_address(int socket) {
    union socket_address address;
    memset(&address, 0, sizeof address);
    getsockname(socket, &address.any, &(socklen_t){sizeof address});
    return address;
}

static bool stays_on_this_machine(const union socket_address *address) {
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    switch (address->any.sa_family) {
    case AF_UNIX: return true;
    case AF_INET: return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    case AF_INET6:
        return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
    default: return false;
    }
}

static bool check_reach(struct listener *listener, const union socket_address *address, bool beyond_loopback,
                        struct augd_error *error) {
    describe(listener, address);
    if (beyond_loopback || stays_on_this_machine(address))
        return true;
    return fail(error, AUGD_DENIED, "%s reaches beyond loopback, which needs --key-file (see augctl keygen)",
                listener->address);
}

// Of a name's addresses IPv4 is preferred, which is what most people who write "localhost" expect.
static bool resolve(const struct address *address, union socket_address *resolved, struct augd_error *error) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(address->host, address->port, &hints, &found);
    if (status != 0)
        return fail(error, AUGD_UNAVAILABLE, "cannot listen on %s: %s", address->host, gai_strerror(status));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    memcpy(resolved, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

bool listener_open_tcp(struct listener *listener, const struct address *address, bool beyond_loopback,
                       struct augd_error *error) {
    *listener = (struct listener){.socket = -1, .lock = -1};
    union socket_address place = {0};
    if (!resolve(address, &place, error) || !check_reach(listener, &place, beyond_loopback, error))
        return false;
    int fd = socket(place.any.sa_family, SOCKET_FLAGS, 0);
    if (fd < 0)
        return cannot_listen(listener->address, error);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &place.any, sizeof place) != 0 || listen(fd, SOMAXCONN) != 0) {
        cannot_listen(listener->address, error);
        close(fd);
        return false;
    }
    listener->socket = fd;
    place = bound_address(fd);
    describe(listener, &place);
    return true;
}

static void lock_path(char lock[PATH_BYTES], const char *socket_path) {
    snprintf(lock, PATH_BYTES, "%s.lock", socket_path);
}

// Returns the descriptor, or -1 with errno. A daemon unlinks its lock before letting go, hence the retry.
static int take_lock(const char *path) {
    for (;;) {
        int lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (lock < 0)
            return -1;
        struct stat file;
        bool locked = flock(lock, LOCK_EX | LOCK_NB) == 0 && fstat(lock, &file) == 0;
        if (locked && file.st_nlink)
            return lock;
        close(lock);
        if (!locked)
            return -1;
    }
}

// Only a socket that nobody answers is stale: systemd holds one without our lock.
static bool remove_stale_socket(const union socket_address *place, struct augd_error *error) {
    const char *path = place->local.sun_path;
    struct stat file;
    if (lstat(path, &file) != 0)
        return true;
    if (!S_ISSOCK(file.st_mode))
        return fail(error, AUGD_UNAVAILABLE, "cannot listen on %s: it exists and is not a socket", path);
    int probe = socket(AF_UNIX, SOCKET_FLAGS, 0);
    bool stale = connect(probe, &place->any, sizeof place->local) != 0 && errno == ECONNREFUSED;
    close(probe);
    if (!stale)
        return fail(error, AUGD_UNAVAILABLE, "cannot listen on %s: another program is using it", path);
    return unlink(path) == 0 || cannot_listen(path, error);
}

static bool open_unix(struct listener *listener, const char *path, struct augd_error *error) {
    union socket_address place = {.local = {.sun_family = AF_UNIX}};
    snprintf(place.local.sun_path, sizeof place.local.sun_path, "%s", path);
    describe(listener, &place);
    char lock_name[PATH_BYTES];
    lock_path(lock_name, path);
    int lock = take_lock(lock_name);
    if (lock < 0 && errno == EWOULDBLOCK)
        return fail(error, AUGD_UNAVAILABLE, "cannot listen on %s: another augd is using it", path);
    if (lock < 0)
        return cannot_listen(path, error);

    bool bound = remove_stale_socket(&place, error) &&
                 (((listener->socket = socket(AF_UNIX, SOCKET_FLAGS, 0)) >= 0 &&
                   bind(listener->socket, &place.any, sizeof place.local) == 0) ||
                  cannot_listen(path, error));
    if (!bound) {
        unlink(lock_name);
        close(lock);
        return false;
    }
    listener->lock = lock;
    // No one can connect before listen(), so the mode that the umask gave never matters.
    return (chmod(path, SOCKET_MODE) == 0 && listen(listener->socket, SOMAXCONN) == 0) ||
           cannot_listen(path, error);
}

static struct listener *add(struct listeners *listeners, int socket) {
    struct listener *listener = &listeners->all[listeners->count++];
    *listener = (struct listener){.socket = socket, .lock = -1};
    return listener;
}

static bool open_named(struct listeners *listeners, const char *text, bool tls, struct augd_error *error) {
    struct address address;
    if (!address_parse(&address, text, error))
        return false;
    struct listener *listener = add(listeners, -1);
    return address.tcp ? listener_open_tcp(listener, &address, tls, error)
                       : open_unix(listener, address.path, error);
}

static bool inherit(struct listeners *listeners, int socket, bool tls, struct augd_error *error) {
    union socket_address place = bound_address(socket);
    struct listener *listener = add(listeners, socket);
    if (place.any.sa_family != AF_UNSPEC && !check_reach(listener, &place, tls, error))
        return false;
    if (sd_is_socket(socket, AF_UNSPEC, SOCK_STREAM, true) <= 0)
        return fail(error, AUGD_UNAVAILABLE, "inherited descriptor %d is not a listening stream socket",
                    socket);
    return true;
}

static bool open_default(struct listeners *listeners, bool is_private, struct augd_error *error) {
    char path[PATH_BYTES];
    if (is_private) {
        // Not $TMPDIR, which on clusters is often longer than a socket's path may be.
        char folder[sizeof listeners->private_folder] = "/tmp/augd-XXXXXX";
        if (!mkdtemp(folder))
            return cannot_listen(folder, error);
        memcpy(listeners->private_folder, folder, sizeof folder);
        snprintf(path, sizeof path, "%s/socket", folder);
        return open_named(listeners, path, false, error);
    }
    snprintf(path, sizeof path, "%s", strchr(SYSTEM_ADDRESS, '/'));
    *strrchr(path, '/') = '\0';
    if (mkdir(path, 0755) != 0 && errno != EEXIST)
        return fail(error, AUGD_UNAVAILABLE, "cannot make %s: %s; choose a socket with --listen unix:PATH",
                    path, strerror(errno));
    return open_named(listeners, SYSTEM_ADDRESS, false, error);
}

bool listeners_open(struct listeners *listeners, const struct listen_config *config, bool tls,
                    struct augd_error *error) {
    int inherited = sd_listen_fds(true);
    if (inherited < 0)
        return fail(error, AUGD_UNAVAILABLE, "cannot take systemd's sockets: %s", strerror(-inherited));
    *listeners =
        (struct listeners){.all = calloc((size_t)config->count + inherited + 1, sizeof(struct listener))};
    if (!listeners->all)
        return fail(error, AUGD_NO_MEMORY, "out of memory");
    for (int i = 0; i < config->count; i++)
        if (!open_named(listeners, config->addresses[i], tls, error))
            return false;
    for (int i = 0; i < inherited; i++)
        if (!inherit(listeners, SD_LISTEN_FDS_START + i, tls, error))
            return false;
    return listeners->count || open_default(listeners, config->is_private, error);
}

void listeners_close(struct listeners *listeners) {
    for (int i = 0; i < listeners->count; i++) {
        struct listener *listener = &listeners->all[i];
        if (listener->lock >= 0) {
            const char *path = strchr(listener->address, ':') + 1;
            char lock_name[PATH_BYTES];
            lock_path(lock_name, path);
            unlink(path);
            unlink(lock_name);
            close(listener->lock);
        }
        if (listener->socket >= 0)
            close(listener->socket);
        listener->socket = listener->lock = -1;
    }
    if (listeners->private_folder[0])
        rmdir(listeners->private_folder);
    listeners->private_folder[0] = '\0';
}
