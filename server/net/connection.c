#include "server/net/connection.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/error.h"
#include "server/base/log.h"
#include "server/net/reader.h"

enum {
    TICK_MS = 100,            // only while something has a deadline, so an idle daemon never wakes
    LEAST_PROGRESS = 1 << 20, // or a whole frame; a slower trickle must not hold memory for ever
    FINISHING_STALL_MS = 1000,
    SHORTAGE_IDLE_MS = 500, // how long a region may idle while other clients go without
};

// Watches one direction for a peer that has stopped.
struct stall {
    uint64_t progress;
    int64_t since_ns; // 0 while the server is not waiting for the peer
};

struct connection {
    struct hub *hub;
    struct seat seat;
    enum { NEW, HANDSHAKING, SERVING, FINISHING, CLOSED, FREEING } state;
    struct transport transport;
    struct session session;
    uv_poll_t poll;
    uv_timer_t tick;
    int events, open_handles;
    bool paused;
    int64_t opened_ns;
    struct stall sending, receiving;
    struct reader reader;
};

// For a peer that has no session to answer through; a fresh socket always has room for this.
static void turn_away(int socket, const struct augd_error *error) {
    struct packer packer = {0};
    reply_pack(&packer, &(struct reply){REPLY_ERROR, .error = *error});
    if (!packer.failure)
        send(socket, packer.bytes, packer.size, MSG_NOSIGNAL);
    packer_free(&packer);
}

static void free_connection(struct connection *connection) {
    transport_close(&connection->transport);
    hub_leave(connection->hub, &connection->seat);
    free(connection);
}

static void on_handle_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    if (--connection->open_handles == 0)
        free_connection(connection);
}

// The socket itself stays open until the last call ends, because a worker may be writing to it.
static void disconnect(struct connection *connection) {
    connection->state = CLOSED;
    uv_poll_stop(&connection->poll);
    uv_timer_stop(&connection->tick);
    shutdown(connection->transport.socket, SHUT_RDWR);
    outbox_break(&connection->session.outbox);
    reader_abandon(&connection->reader, &connection->session);
    session_cancel_all(&connection->session);
}

static void wind_up(struct connection *connection) {
    struct session *session = &connection->session;
    outbox_write(&session->outbox, false);
    session_collect(session, outbox_state(&session->outbox).finished);
    if (session->open_calls)
        return;
    connection->state = FREEING;
    session_close(session);
    uv_close((uv_handle_t *)&connection->poll, on_handle_closed);
    uv_close((uv_handle_t *)&connection->tick, on_handle_closed);
}

// Reads no more, and closes once every open call is answered.
static void finish(struct connection *connection) {
    connection->state = FINISHING;
    reader_abandon(&connection->reader, &connection->session);
}

static void fail_handshake(struct connection *connection, const char *reason) {
    // Anyone who can reach the port can cause these, so they are logged ever more rarely.
    int64_t count = ++connection->hub->handshakes_failed;
    if (count <= 16 || (count & (count - 1)) == 0)
        log_line("refused %s: %s", connection->seat.identity.user, reason);
    disconnect(connection);
}

static void start_serving(struct connection *connection) {
    struct augd_error error;
    if (hub_promote(connection->hub, &connection->seat, &error)) {
        connection->state = SERVING;
    } else {
        session_refuse(&connection->session, 0, &error);
        finish(connection);
    }
}

static void shake_hands(struct connection *connection) {
    struct augd_error error;
    switch (transport_handshake(&connection->transport)) {
    case HANDSHAKE_DONE: start_serving(connection); break;
    case HANDSHAKE_WAITING: break;
    case HANDSHAKE_ABANDONED: disconnect(connection); break;
    case HANDSHAKE_FAILED: fail_handshake(connection, "its TLS handshake failed; is it the same key?"); break;
    case HANDSHAKE_NOT_TLS:
        fail(&error, AUGD_DENIED, "this server needs its key: set AUGD_KEY_FILE to a copy of its --key-file");
        turn_away(connection->transport.socket, &error);
        fail_handshake(connection, "it has no key");
        break;
    }
}

static void receive(struct connection *connection, bool readable) {
    enum reading reading = reader_run(&connection->reader, &connection->session, readable);
    connection->paused = reading == READING_PAUSED;
    if (reading == READING_YIELDED) {
        lane_post(connection->seat.lane, &connection->seat.attention);
    } else if (reading == READING_ENDED) {
        disconnect(connection);
    } else if (reading == READING_REFUSED) {
        session_cancel_all(&connection->session);
        finish(connection);
    }
}

static struct outbox_state transmit(struct connection *connection, bool writable) {
    outbox_write(&connection->session.outbox, writable);
    struct outbox_state outbox = outbox_state(&connection->session.outbox);
    session_collect(&connection->session, outbox.finished);
    return outbox;
}

static void on_poll(uv_poll_t *poll, int status, int events);
static void on_tick(uv_timer_t *tick);

static void await(struct connection *connection, bool blocked) {
    bool reading = connection->state != FINISHING && !connection->paused;
    int events = UV_DISCONNECT | (reading ? UV_READABLE : 0) | (blocked ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_poll);
    connection->events = events;
}

static void exchange(struct connection *connection, int events) {
    // Sending comes first as well as last, since it may be what reading has paused for.
    bool writable = events & UV_WRITABLE;
    if (connection->paused) {
        transmit(connection, writable);
        writable = false;
    }
    if (connection->state == SERVING)
        receive(connection, events & UV_READABLE);
    if (connection->state == CLOSED)
        return;
    int open_calls = connection->session.open_calls;
    size_t bytes_held = connection->paused ? outbox_state(&connection->session.outbox).bytes_held : 0;
    struct outbox_state outbox = transmit(connection, writable);
    if (connection->paused && (outbox.bytes_held < bytes_held || connection->session.open_calls < open_calls))
        lane_post(connection->seat.lane, &connection->seat.attention);

    bool finished = connection->state == FINISHING && !connection->session.open_calls && !outbox.blocked &&
                    outbox.finished == outbox.posted && !transport_in_transit(&connection->transport);
    if (outbox.broken || finished)
        disconnect(connection);
    else
        await(connection, outbox.blocked);
}

// Does whatever can be done now. Every event ends here.
static void advance(struct connection *connection, int events) {
    enum phase phase = connection->hub->phase;
    if (connection->state < CLOSED && (events & UV_DISCONNECT || phase == PHASE_STOPPED ||
                                       (phase == PHASE_DRAINING && connection->state == HANDSHAKING)))
        disconnect(connection);
    if (connection->state == HANDSHAKING)
        shake_hands(connection);
    if (connection->state == SERVING && phase == PHASE_DRAINING)
        finish(connection);
    if (connection->state == SERVING || connection->state == FINISHING)
        exchange(connection, events);
    if (connection->state == CLOSED)
        wind_up(connection);
}

static void advance_and_watch(struct connection *connection, int events) {
    advance(connection, events);
    if (connection->state < CLOSED && !uv_is_active((uv_handle_t *)&connection->tick))
        uv_timer_start(&connection->tick, on_tick, TICK_MS, TICK_MS);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    struct connection *connection = poll->data;
    if (status < 0 || events & UV_DISCONNECT) {
        // A peer with the wrong key hangs up at once, and should still be counted.
        if (connection->state == HANDSHAKING)
            shake_hands(connection);
        events = UV_DISCONNECT;
    }
    advance_and_watch(connection, events);
}

static bool has_stalled(struct stall *stall, bool waiting, uint64_t progress, int64_t now, int limit_ms) {
    if (!waiting || !stall->since_ns || progress - stall->progress >= LEAST_PROGRESS)
        *stall = (struct stall){progress, waiting ? now : 0};
    return waiting && now - stall->since_ns > limit_ms * NS_PER_MS;
}

// Returns what the peer is failing to do, or NULL.
static const char *find_stall(struct connection *connection, int64_t now) {
    const struct reader *reader = &connection->reader;
    struct outbox_state outbox = outbox_state(&connection->session.outbox);
    bool finishing = connection->state == FINISHING;
    int limit_ms = finishing ? FINISHING_STALL_MS : connection->hub->limits.stall_ms;
    if (has_stalled(&connection->sending, outbox.blocked || (finishing && !connection->session.open_calls),
                    outbox.bytes_sent + outbox.finished * LEAST_PROGRESS, now, limit_ms))
        return "reading its replies";
    if (has_stalled(&connection->receiving, !finishing && !connection->paused && reader_mid_frame(reader),
                    reader->bytes_read + reader->frames_read * LEAST_PROGRESS, now, limit_ms))
        return "sending in the middle of a frame";
    return NULL;
}

static bool retire_idle_regions(struct connection *connection, int64_t now) {
    const struct hub *hub = connection->hub;
    int64_t life = hub->limits.idle_memory_ms * NS_PER_MS, short_life = SHORTAGE_IDLE_MS * NS_PER_MS;
    if (now - hub->region_shortage_ns < short_life && short_life < life)
        life = short_life;
    return regions_retire(&connection->session.regions, connection->tick.loop, now - life);
}

static void on_tick(uv_timer_t *tick) {
    struct connection *connection = tick->data;
    const struct identity *peer = &connection->seat.identity;
    int64_t now = clock_ns();
    const char *stall;
    if (connection->state == HANDSHAKING) {
        if (now - connection->opened_ns > connection->hub->limits.handshake_ms * NS_PER_MS)
            fail_handshake(connection, "its TLS handshake took too long");
    } else if ((stall = find_stall(connection, now))) {
        connection->hub->stalled++;
        log_line("dropped client %s (pid %lld): it stopped %s", peer->user, (long long)peer->process, stall);
        disconnect(connection);
    } else if (!retire_idle_regions(connection, now) && connection->state == SERVING &&
               !connection->sending.since_ns && !connection->receiving.since_ns) {
        uv_timer_stop(tick);
        return; // advancing could leave half a frame, with nothing to watch it
    }
    advance(connection, 0);
}

static bool start_on_lane(struct connection *connection) {
    uv_loop_t *loop = &connection->seat.lane->loop;
    if (!session_open(&connection->session, connection->hub, &connection->seat, &connection->transport))
        return false;
    if (uv_poll_init(loop, &connection->poll, connection->transport.socket) != 0) {
        session_close(&connection->session);
        return false;
    }
    uv_timer_init(loop, &connection->tick);
    connection->poll.data = connection->tick.data = connection;
    connection->open_handles = 2;
    connection->opened_ns = clock_ns();
    connection->state = connection->transport.tls ? HANDSHAKING : SERVING;
    await(connection, false);
    return true;
}

static void attend(void *context) {
    struct connection *connection = context;
    if (connection->state == NEW && !start_on_lane(connection))
        free_connection(connection);
    else
        advance_and_watch(connection, 0);
}

void connection_open(struct hub *hub, struct lane *lane, int socket, bool tcp) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(socket);
        return;
    }
    if (transport_open(&connection->transport, socket, tcp, hub->tls)) {
        connection->hub = hub;
        connection->seat = (struct seat){.identity = transport_peer(&connection->transport),
                                         .lane = lane,
                                         .attention = {.run = attend, .context = connection},
                                         .handshaking = connection->transport.tls != NULL};
        struct augd_error error;
        if (hub_enter(hub, &connection->seat, &error))
            return;
        // Plain text would look like a wrong key to a TLS client, while a hang-up makes it try again.
        if (error.status == AUGD_OVER_LIMIT && !connection->transport.tls)
            turn_away(socket, &error);
    }
    transport_close(&connection->transport);
    free(connection);
}
