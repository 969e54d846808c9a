#include "client/link.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/error.h"

enum {
    BACKLOG_WAIT_S = 5, // for a place in a busy Unix listener's queue
    // A server whose machine has vanished is noticed after idle + probes x interval = 25 seconds.
    KEEPALIVE_IDLE_S = 10,
    KEEPALIVE_INTERVAL_S = 5,
    KEEPALIVE_PROBES = 3,
    TLS_READ_BYTES = 64 << 10, // a few records a system call: OpenSSL moves what is left after each
};

static bool fail_with_errno(struct augd_error *error) {
    return fail(error, errno == EACCES ? AUGD_DENIED : AUGD_UNAVAILABLE, "%s", strerror(errno));
}

static bool open_unix(struct link *link, const struct address *address, struct augd_error *error) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    memcpy(name.sun_path, address->path, sizeof name.sun_path);
    link->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (link->socket < 0)
        return fail_with_errno(error);
    struct timeval wait = {.tv_sec = BACKLOG_WAIT_S};
    setsockopt(link->socket, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait);
    return TEMP_FAILURE_RETRY(connect(link->socket, (struct sockaddr *)&name, sizeof name)) == 0 ||
           fail_with_errno(error);
}

static void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

static bool open_tcp(struct link *link, const struct address *address, unsigned attempt, unsigned *choices,
                     struct augd_error *error) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int status = getaddrinfo(address->host, address->port, &hints, &found);
    if (status)
        return fail(error, AUGD_UNAVAILABLE, "%s", gai_strerror(status));
    for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next)
        ++*choices;
    const struct addrinfo *chosen = found;
    for (unsigned skip = attempt % *choices; skip && chosen->ai_next; skip--)
        chosen = chosen->ai_next;
    link->socket = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool started = link->socket >= 0 &&
                   (connect(link->socket, chosen->ai_addr, chosen->ai_addrlen) == 0 || errno == EINPROGRESS);
    if (started) {
        set_option(link->socket, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(link->socket, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(link->socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
        set_option(link->socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
        set_option(link->socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    } else {
        fail_with_errno(error);
    }
    freeaddrinfo(found);
    return started;
}

// OpenSSL's own socket writer would raise SIGPIPE in the user's process.
static BIO_METHOD *quiet_writer;

static int write_quietly(BIO *writer, const char *bytes, int size) {
    const struct link *link = BIO_get_data(writer);
    ssize_t sent =
        send(link->socket, bytes, (size_t)size, MSG_NOSIGNAL | (link->more_records ? MSG_MORE : 0));
    BIO_clear_retry_flags(writer);
    if (sent < 0 && errno == EAGAIN)
        BIO_set_retry_write(writer);
    return (int)sent;
}

static long control_writer(BIO *writer, int command, long number, void *pointer) {
    (void)writer, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_quiet_writer(void) {
    quiet_writer = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "augd");
    if (quiet_writer) {
        BIO_meth_set_write(quiet_writer, write_quietly);
        BIO_meth_set_ctrl(quiet_writer, control_writer);
    }
}

static bool start_tls(struct link *link, SSL_CTX *context, struct augd_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_quiet_writer);
    link->tls = SSL_new(context);
    BIO *writer =
        link->tls && quiet_writer && SSL_set_rfd(link->tls, link->socket) ? BIO_new(quiet_writer) : NULL;
    if (!writer)
        return fail(error, AUGD_NO_MEMORY, "out of memory for TLS");
    BIO_set_data(writer, link);
    BIO_set_init(writer, 1);
    SSL_set0_wbio(link->tls, writer);
    SSL_set_mode(link->tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    // Frames carry their own lengths, so a cut connection cannot pass for a complete one.
    SSL_set_options(link->tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_set_read_ahead(link->tls, 1);
    SSL_set_default_read_buffer_len(link->tls, TLS_READ_BYTES);
    SSL_set_connect_state(link->tls);
    return true;
}

bool link_open(struct link *link, const struct address *address, SSL_CTX *tls, unsigned attempt,
               unsigned *choices, struct augd_error *error) {
    *choices = 1;
    bool opened =
        address->tcp ? open_tcp(link, address, attempt, choices, error) : open_unix(link, address, error);
    if (opened && (!tls || start_tls(link, tls, error)))
        return true;
    link_close(link);
    return false;
}

void link_close(struct link *link) {
    SSL_free(link->tls);
    if (link->socket >= 0)
        close(link->socket);
    for (int i = 0; i < link->descriptor_count; i++)
        close(link->descriptors[i]);
    *link = (struct link){.socket = -1};
}

static ssize_t socket_result(ssize_t size, struct augd_error *error) {
    if (size > 0 || (size < 0 && errno == EAGAIN))
        return size > 0 ? size : 0;
    if (size == 0)
        fail(error, AUGD_UNAVAILABLE, "the server closed the connection");
    else
        fail_with_errno(error);
    return -1;
}

static ssize_t tls_failure(struct link *link, struct augd_error *error) {
    int reason = SSL_get_error(link->tls, 0);
    link->blocked |= reason == SSL_ERROR_WANT_WRITE;
    if (reason == SSL_ERROR_WANT_WRITE || reason == SSL_ERROR_WANT_READ)
        return 0;
    if (reason != SSL_ERROR_SSL)
        return socket_result(reason == SSL_ERROR_SYSCALL && errno && errno != EAGAIN ? -1 : 0, error);
    const char *text = ERR_reason_error_string(ERR_peek_error());
    fail(error, AUGD_DENIED, "TLS failed (%s): the server must have the same key file",
         text ? text : "no reason");
    ERR_clear_error();
    return -1;
}

ssize_t link_write(struct link *link, const struct iovec *pieces, size_t count, struct augd_error *error) {
    link->blocked = false;
    if (link->tls) {
        size_t sent;
        link->more_records = count > 1 || pieces->iov_len > SSL3_RT_MAX_PLAIN_LENGTH;
        ERR_clear_error();
        return SSL_write_ex(link->tls, pieces->iov_base, pieces->iov_len, &sent) ? (ssize_t)sent
                                                                                 : tls_failure(link, error);
    }
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    ssize_t sent = socket_result(sendmsg(link->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT), error);
    link->blocked = sent == 0;
    return sent;
}

ssize_t link_read(struct link *link, void *bytes, size_t size, struct augd_error *error) {
    if (link->tls) {
        size_t received;
        ERR_clear_error();
        return SSL_read_ex(link->tls, bytes, size, &received) ? (ssize_t)received : tls_failure(link, error);
    }
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof link->descriptors)];
    size_t room = (size_t)(LINK_DESCRIPTORS - link->descriptor_count) * sizeof(int);
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(room)};
    ssize_t received = recvmsg(link->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = received > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        size_t arrived = header->cmsg_len - CMSG_LEN(0);
        memcpy(link->descriptors + link->descriptor_count, CMSG_DATA(header), arrived);
        link->descriptor_count += (int)(arrived / sizeof(int));
    }
    return socket_result(received, error);
}

int link_take_descriptor(struct link *link) {
    if (!link->descriptor_count)
        return -1;
    int oldest = link->descriptors[0];
    memmove(link->descriptors, link->descriptors + 1, (size_t)--link->descriptor_count * sizeof(int));
    return oldest;
}
