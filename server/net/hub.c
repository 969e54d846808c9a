#include "server/net/hub.h"

#include <stdlib.h>
#include <string.h>

#include "proto/error.h"

// Spare frame buffers are charged to no client, so together they stay a sliver of --memory.
enum { SPARE_SHARE_OF_MEMORY = 20 };

char *json_text(json_t *tree) {
    char *text = tree ? json_dumps(tree, JSON_COMPACT) : NULL;
    json_decref(tree);
    return text;
}

void hub_init(struct hub *hub, const struct net_limits *limits) {
    *hub = (struct hub){
        .limits = *limits, .lock = PTHREAD_MUTEX_INITIALIZER, .emptied = PTHREAD_COND_INITIALIZER};
}

bool hub_start(struct hub *hub, const struct sched_config *sched, int lane_count, struct augd_error *error) {
    hub->ops_json = json_text(sched_ops());
    hub->presets_json = json_text(sched_presets());
    hub->lanes = calloc((size_t)lane_count, sizeof *hub->lanes);
    if (!hub->ops_json || !hub->presets_json || !hub->lanes)
        return fail_no_memory(error);
    if (!(hub->sched = sched_create(sched, error)))
        return false;
    size_t spare_bytes = sched->memory / SPARE_SHARE_OF_MEMORY / (size_t)lane_count;
    for (; hub->lane_count < lane_count; hub->lane_count++)
        if (!lane_start(&hub->lanes[hub->lane_count], spare_bytes, error))
            return false;
    return true;
}

void hub_stop(struct hub *hub) {
    pthread_mutex_lock(&hub->lock);
    while (hub->seat_count)
        pthread_cond_wait(&hub->emptied, &hub->lock);
    pthread_mutex_unlock(&hub->lock);
    // Workers end first, since one may still be returning from its last lane_post().
    if (hub->sched)
        sched_destroy(hub->sched);
    for (int i = 0; i < hub->lane_count; i++)
        lane_stop(&hub->lanes[i]);
    SSL_CTX_free(hub->tls);
    free(hub->lanes);
    free(hub->ops_json);
    free(hub->presets_json);
}

void hub_set_phase(struct hub *hub, enum phase phase) {
    pthread_mutex_lock(&hub->lock);
    hub->phase = phase;
    for (struct seat *seat = LIST_FIRST(&hub->seats); seat; seat = LIST_NEXT(seat, link))
        lane_post(seat->lane, &seat->attention);
    pthread_mutex_unlock(&hub->lock);
}

static bool has_room(const struct hub *hub, const char *user, bool handshaking, struct augd_error *error) {
    if (hub->phase != PHASE_SERVING)
        return fail(error, AUGD_UNAVAILABLE, "the server is stopping");
    int all = 0, own = 0, limit = handshaking ? hub->limits.handshakes : hub->limits.connections;
    for (const struct seat *seat = LIST_FIRST(&hub->seats); seat; seat = LIST_NEXT(seat, link)) {
        all += seat->handshaking == handshaking;
        own += seat->handshaking == handshaking && strcmp(seat->identity.user, user) == 0;
    }
    if (all >= limit)
        return fail(error, AUGD_OVER_LIMIT, "the server is at its limit of %d connections", limit);
    if (own >= limit / 2)
        return fail(error, AUGD_OVER_LIMIT, "one user or address is limited to %d connections", limit / 2);
    return true;
}

// With the lock.
static bool judge(struct hub *hub, const struct seat *seat, bool handshaking, struct augd_error *error) {
    bool room = has_room(hub, seat->identity.user, handshaking, error);
    hub->accepted += room && !handshaking;
    hub->refused += !room;
    return room;
}

bool hub_enter(struct hub *hub, struct seat *seat, struct augd_error *error) {
    pthread_mutex_lock(&hub->lock);
    bool room = judge(hub, seat, seat->handshaking, error);
    if (room) {
        LIST_INSERT_HEAD(&hub->seats, seat, link);
        hub->seat_count++;
        lane_post(seat->lane, &seat->attention);
    }
    pthread_mutex_unlock(&hub->lock);
    return room;
}

bool hub_promote(struct hub *hub, struct seat *seat, struct augd_error *error) {
    pthread_mutex_lock(&hub->lock);
    bool room = judge(hub, seat, false, error);
    seat->handshaking = !room;
    pthread_mutex_unlock(&hub->lock);
    return room;
}

void hub_leave(struct hub *hub, struct seat *seat) {
    pthread_mutex_lock(&hub->lock);
    LIST_REMOVE(seat, link);
    lane_withdraw(seat->lane, &seat->attention);
    if (--hub->seat_count == 0)
        pthread_cond_signal(&hub->emptied);
    pthread_mutex_unlock(&hub->lock);
}

int hub_connections(struct hub *hub) {
    pthread_mutex_lock(&hub->lock);
    int count = hub->seat_count;
    pthread_mutex_unlock(&hub->lock);
    return count;
}

json_t *hub_stats(struct hub *hub) {
    int64_t loop_ns = 0;
    for (int i = 0; i < hub->lane_count; i++)
        loop_ns += lane_cpu_ns(&hub->lanes[i]);
    const struct {
        const char *key;
        int64_t value;
    } counts[] = {
        {"loop_ns", loop_ns},
        {"connections", hub_connections(hub)},
        {"connections_accepted", hub->accepted},
        {"connections_refused", hub->refused},
        {"connections_stalled", hub->stalled},
        {"handshakes_failed", hub->handshakes_failed},
        {"regions_created", hub->regions_created},
        {"bytes_received", hub->bytes_received},
        {"bytes_sent", hub->bytes_sent},
    };
    json_t *stats = sched_stats(hub->sched);
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        if (json_object_set_new(stats, counts[i].key, json_integer(counts[i].value)) != 0) {
            json_decref(stats);
            return NULL;
        }
    }
    return stats;
}
