#include "server/net/transport.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/tls.h"

enum {
    TLS_BUFFER_BYTES = 64 << 10, // a few records a system call: OpenSSL moves what is left after each
    MOST_HANDSHAKE_BYTES = 16 << 10,
    UNIX_SEND_BUFFER_BYTES = 4 << 20,
    KEEPALIVE_IDLE_S = 60, // with the next two, a vanished machine is noticed in two minutes
    KEEPALIVE_INTERVAL_S = 10,
    KEEPALIVE_PROBES = 6,
};

static void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

bool transport_open(struct transport *transport, int socket, bool tcp, SSL_CTX *tls) {
    *transport = (struct transport){.socket = socket, .tcp = tcp};
    if (!tcp) {
        set_option(socket, SOL_SOCKET, SO_SNDBUF, UNIX_SEND_BUFFER_BYTES);
        return true;
    }
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    if (!tls)
        return true;
    transport->tls = SSL_new(tls);
    if (!transport->tls || !SSL_set_fd(transport->tls, socket))
        return false;
    SSL_set_mode(transport->tls, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_set_default_read_buffer_len(transport->tls, TLS_BUFFER_BYTES);
    // Without read-ahead, the bytes read so far are the handshake's alone.
    SSL_set_read_ahead(transport->tls, 0);
    return true;
}

void transport_close(struct transport *transport) {
    SSL_free(transport->tls);
    close(transport->socket);
}

// A uid and not a name, because looking one up may wait for a directory server.
struct identity transport_peer(const struct transport *transport) {
    struct identity peer = {0};
    if (transport->tcp) {
        struct sockaddr_storage address;
        socklen_t size = sizeof address;
        if (getpeername(transport->socket, (struct sockaddr *)&address, &size) == 0)
            getnameinfo((struct sockaddr *)&address, size, peer.user, sizeof peer.user, NULL, 0,
                        NI_NUMERICHOST);
    } else {
        struct ucred process = {0};
        getsockopt(transport->socket, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process});
        snprintf(peer.user, sizeof peer.user, "%u", process.uid);
        peer.process = process.pid;
    }
    return peer;
}

static ssize_t socket_result(ssize_t count) {
    if (count > 0)
        return count;
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? TRANSPORT_WAIT : TRANSPORT_ENDED;
}

// OpenSSL's errors queue up by thread, where they would be blamed on the lane's next connection.
static ssize_t tls_failure(SSL *tls, int status, int harmless) {
    int reason = SSL_get_error(tls, status);
    ERR_clear_error();
    return reason == harmless ? TRANSPORT_WAIT : TRANSPORT_ENDED;
}

static bool buffer_records(SSL *tls) {
    BIO *buffer = BIO_new(BIO_f_buffer());
    if (!buffer || BIO_set_write_buffer_size(buffer, TLS_BUFFER_BYTES) <= 0 ||
        !BIO_up_ref(SSL_get_rbio(tls))) {
        BIO_free(buffer);
        return false;
    }
    SSL_set0_wbio(tls, BIO_push(buffer, SSL_get_rbio(tls)));
    SSL_set_read_ahead(tls, 1);
    return true;
}

enum handshake transport_handshake(struct transport *transport) {
    SSL *tls = transport->tls;
    if (BIO_number_read(SSL_get_rbio(tls)) == 0) {
        uint8_t first;
        ssize_t count = socket_result(recv(transport->socket, &first, 1, MSG_PEEK));
        if (count <= 0)
            return count == TRANSPORT_WAIT ? HANDSHAKE_WAITING : HANDSHAKE_ABANDONED;
        if (first != SSL3_RT_HANDSHAKE)
            return HANDSHAKE_NOT_TLS;
    }
    int status = SSL_accept(tls);
    bool waiting = status != 1 && tls_failure(tls, status, SSL_ERROR_WANT_READ) == TRANSPORT_WAIT;
    if (BIO_number_read(SSL_get_rbio(tls)) > MOST_HANDSHAKE_BYTES)
        return HANDSHAKE_FAILED;
    if (waiting)
        return HANDSHAKE_WAITING;
    return status == 1 && tls_used_key(tls) && buffer_records(tls) ? HANDSHAKE_DONE : HANDSHAKE_FAILED;
}

ssize_t transport_read(struct transport *transport, void *bytes, size_t size) {
    if (!transport->tls)
        return socket_result(recv(transport->socket, bytes, size, 0));
    size_t count;
    int status = SSL_read_ex(transport->tls, bytes, size, &count);
    return status == 1 ? (ssize_t)count : tls_failure(transport->tls, status, SSL_ERROR_WANT_READ);
}

ssize_t transport_write(struct transport *transport, struct iovec *pieces, size_t count, int descriptor) {
    if (transport->tls) {
        size_t written;
        int status = SSL_write_ex(transport->tls, pieces->iov_base, pieces->iov_len, &written);
        return status == 1 ? (ssize_t)written : tls_failure(transport->tls, status, SSL_ERROR_WANT_WRITE);
    }
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
    if (descriptor >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(sizeof descriptor);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    }
    return socket_result(sendmsg(transport->socket, &message, MSG_NOSIGNAL));
}

ssize_t transport_flush(struct transport *transport) {
    if (!transport->tls || BIO_flush(SSL_get_wbio(transport->tls)) > 0)
        return 1;
    ERR_clear_error();
    return BIO_should_retry(SSL_get_wbio(transport->tls)) ? TRANSPORT_WAIT : TRANSPORT_ENDED;
}

bool transport_in_transit(const struct transport *transport) {
    int unacknowledged = 0;
    return transport->tcp && ioctl(transport->socket, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0;
}
