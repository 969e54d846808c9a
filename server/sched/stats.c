// The statistics that docs/limits.md lists.
#include <stdlib.h>

#include "proto/clock.h"
#include "server/sched/report.h"
#include "server/sched/state.h"

struct figure {
    const char *name;
    json_int_t value;
};

// A copy, so that no JSON is built under the lock.
struct client_figures {
    int64_t id;
    struct identity identity;
    struct tally tally;
    struct account account;
};

struct snapshot {
    struct client_figures total;
    int64_t sched_ns, draw_ns, shared_batches;
    size_t client_count;
    struct client_figures clients[];
};

// Takes `object` over and returns it, or NULL when either lacks memory. A NULL name ends `figures`.
static json_t *with_figures(json_t *object, const struct figure *figures) {
    for (; object && figures->name; figures++) {
        if (json_object_set_new(object, figures->name, json_integer(figures->value)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static json_t *with_usage(json_t *object, const struct client_figures *usage) {
    const struct tally *tally = &usage->tally;
    const size_t *used = usage->account.used;

    return with_figures(object, (struct figure[]){{"requests", tally->requests},
                                                  {"cancelled", tally->cancelled},
                                                  {"timed_out", tally->timed_out},
                                                  {"samples", tally->samples_cpu + tally->samples_vulkan},
                                                  {"samples_cpu", tally->samples_cpu},
                                                  {"samples_vulkan", tally->samples_vulkan},
                                                  {"samples_failed", tally->samples_failed},
                                                  {"samples_redone", tally->samples_redone},
                                                  {"queued", tally->queued},
                                                  {"busy_ns", tally->busy_ns},
                                                  {"memory", account_bytes(&usage->account)},
                                                  {"memory_shared", used[POOL_SHARED]},
                                                  {"memory_input", used[POOL_INPUT] + used[POOL_DRAWN]},
                                                  {"memory_output", used[POOL_OUTPUT]},
                                                  {"memory_working", used[POOL_WORKING]},
                                                  {0}});
}

static json_t *describe_client(const struct client_figures *client) {
    return with_usage(json_pack("{sIsosI}", "id", (json_int_t)client->id, "user",
                                report_text(client->identity.user), "pid",
                                (json_int_t)client->identity.process),
                      client);
}

static json_t *describe_device(const struct device *device) {
    struct vulkan_status status = {.last_failure = device->refusal};
    if (device->engine)
        vulkan_get_status(device->engine, &status);
    json_t *object =
        json_pack("{sosisbsbsoso}", "name", report_text(device->identity.name), "index",
                  device->identity.index, "software", device->identity.software, "up", status.up, "reason",
                  report_text(status.last_failure.status == AUGD_OK ? "" : status.last_failure.message),
                  "description", report_text(status.description));
    if (json_object_update_new(object, report_counts(&status.counts)) != 0) {
        json_decref(object);
        return NULL;
    }
    return with_figures(object, (struct figure[]){{"upload_ns", status.counts.upload_ns},
                                                  {"compute_ns", status.counts.compute_ns},
                                                  {"readback_ns", status.counts.readback_ns},
                                                  {"losses", status.counts.losses},
                                                  {0}});
}

static struct snapshot *take_snapshot(struct sched *sched) {
    const struct client *client;
    size_t count = 0;
    sched_lock(sched);
    TAILQ_FOREACH(client, &sched->clients, link)
    count++;
    struct snapshot *snapshot = malloc(sizeof *snapshot + count * sizeof *snapshot->clients);
    if (snapshot) {
        *snapshot = (struct snapshot){.total = {.tally = sched->tally, .account = sched->ledger.total},
                                      .sched_ns = sched->sched_ns,
                                      .draw_ns = sched->draw_ns,
                                      .shared_batches = sched->shared_batches};
        TAILQ_FOREACH(client, &sched->clients, link)
        snapshot->clients[snapshot->client_count++] =
            (struct client_figures){client->id, client->process->identity, client->tally, client->account};
    }
    sched_unlock(sched);
    return snapshot;
}

static json_t *describe_server(const struct sched *sched, const struct snapshot *snapshot) {
    struct cache_stats cache = cache_stats(sched->cache);
    json_t *object = json_pack("{sssssssf}", "version", AUGD_VERSION, "engine",
                               ENGINE_NAMES[sched->devices.engine], "cpu_level", cpu_level_name(sched->level),
                               "uptime_s", (double)(clock_ns() - sched->started_ns) / 1e9);
    return with_figures(with_usage(object, &snapshot->total),
                        (struct figure[]){{"memory_limit", sched->ledger.limit},
                                          {"threads", sched->devices.threads},
                                          {"sched_ns", snapshot->sched_ns},
                                          {"draw_ns", snapshot->draw_ns},
                                          {"shared_batches", snapshot->shared_batches},
                                          {"cache_hits", cache.hits},
                                          {"cache_misses", cache.misses},
                                          {"cache_evictions", cache.evictions},
                                          {"cache_entries", cache.entries},
                                          {"cache_bytes", cache.bytes},
                                          {"cache_capacity", cache.capacity},
                                          {0}});
}

json_t *sched_stats(struct sched *sched) {
    struct snapshot *snapshot = take_snapshot(sched);
    if (!snapshot)
        return NULL;
    json_t *stats = describe_server(sched, snapshot);
    int failed = json_object_set_new(stats, "devices", json_array());
    failed |= json_object_set_new(stats, "clients", json_array());
    for (int i = 0; i < sched->devices.count; i++)
        failed |= json_array_append_new(json_object_get(stats, "devices"),
                                        describe_device(&sched->devices.list[i]));
    for (size_t i = 0; i < snapshot->client_count; i++)
        failed |=
            json_array_append_new(json_object_get(stats, "clients"), describe_client(&snapshot->clients[i]));
    free(snapshot);
    if (!failed)
        return stats;
    json_decref(stats);
    return NULL;
}
