#include "server/net/metrics.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "server/net/listeners.h"

enum {
    MOST_SCRAPERS = 64,
    MOST_SCRAPERS_OF_AN_ADDRESS = 16, // so that one machine cannot fail a proxy's health check
    SCRAPER_TIMEOUT_S = 10,
};

struct metrics {
    struct MHD_Daemon *daemon;
    char address[160];
};

// A name that ends in _total is a counter, and a key that ends in _ns is given in seconds.
struct metric {
    const char *key, *name, *help;
};

static const struct metric SERVER_METRICS[] = {
    {"uptime_s", "uptime_seconds", "Time since the daemon started."},
    {"threads", "threads", "CPU workers."},
    {"requests", "requests_total", "Requests received."},
    {"samples_cpu", "samples_cpu_total", "Samples made by the CPU engine."},
    {"samples_vulkan", "samples_vulkan_total", "Samples made by Vulkan devices."},
    {"samples_failed", "samples_failed_total", "Samples refused for their own input."},
    {"samples_redone", "samples_redone_total", "Samples redone on the CPU after a device fault."},
    {"queued", "samples_queued", "Samples waiting or in progress."},
    {"cancelled", "requests_cancelled_total", "Requests cancelled, or abandoned by a disconnect."},
    {"timed_out", "requests_timed_out_total", "Requests that missed their deadline."},
    {"cache_hits", "cache_hits_total", "Images found already decoded."},
    {"cache_misses", "cache_misses_total", "Images that had to be decoded."},
    {"cache_evictions", "cache_evictions_total", "Images pushed out of the cache."},
    {"cache_entries", "cache_entries", "Images in the cache."},
    {"cache_bytes", "cache_bytes", "Memory held by the cache."},
    {"cache_capacity", "cache_limit_bytes", "The value of --cache."},
    {"memory", "memory_bytes", "Memory reserved for requests."},
    {"memory_limit", "memory_limit_bytes", "The value of --memory."},
    {"memory_shared", "memory_shared_bytes", "The part in shared regions."},
    {"memory_input", "memory_input_bytes", "The part in incoming frames."},
    {"memory_output", "memory_output_bytes", "The part in inline results."},
    {"memory_working", "memory_working_bytes", "The part in decoded and intermediate images."},
    {"busy_ns", "worker_seconds_total", "Time that workers spent on requests."},
    {"sched_ns", "scheduler_seconds_total", "Time spent scheduling."},
    {"loop_ns", "loop_seconds_total", "CPU time of the event loops."},
    {"connections", "connections", "Open connections."},
    {"connections_accepted", "connections_accepted_total", "Connections accepted."},
    {"connections_refused", "connections_refused_total", "Connections refused at a limit."},
    {"connections_stalled", "connections_stalled_total", "Connections dropped for not reading or sending."},
    {"handshakes_failed", "handshakes_failed_total", "TCP peers that did not prove that they have the key."},
    {"regions_created", "regions_created_total", "Shared regions made."},
    {"bytes_received", "received_bytes_total", "Bytes read from clients' sockets."},
    {"bytes_sent", "sent_bytes_total", "Bytes written to clients' sockets."},
    {0},
};

static const struct metric DEVICE_METRICS[] = {
    {"up", "device_up", "Whether the device is in use."},
    {"submissions", "device_submissions_total", "Submissions to the device's queues."},
    {"dispatches", "device_dispatches_total", "Compute dispatches."},
    {"bytes_uploaded", "device_uploaded_bytes_total", "Bytes copied to the device."},
    {"bytes_read_back", "device_read_back_bytes_total", "Bytes copied from the device."},
    {0},
};

static const struct metric CLIENT_METRICS[] = {
    {"requests", "client_requests_total", "Requests from this client."},
    {"samples_cpu", "client_samples_cpu_total", "Its samples made by the CPU engine."},
    {"samples_vulkan", "client_samples_vulkan_total", "Its samples made by Vulkan devices."},
    {"samples_failed", "client_samples_failed_total", "Its samples refused for their own input."},
    {"queued", "client_samples_queued", "Its samples waiting or in progress."},
    {"memory", "client_memory_bytes", "Memory reserved for it."},
    {"busy_ns", "client_worker_seconds_total", "Time that workers spent on it."},
    {0},
};

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void print_label(FILE *out, const char *name, const json_t *value) {
    fprintf(out, "%s=\"", name);
    if (json_is_integer(value))
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    for (const char *c = json_string_value(value); c && *c; c++) {
        if (*c == '\n' || *c == '"' || *c == '\\')
            fputc('\\', out);
        fputc(*c == '\n' ? 'n' : *c, out);
    }
    fputc('"', out);
}

static void print_heading(FILE *out, const struct metric *metric) {
    fprintf(out, "# HELP augd_%s %s\n# TYPE augd_%s %s\n", metric->name, metric->help, metric->name,
            ends_with(metric->name, "_total") ? "counter" : "gauge");
}

// A figure that is missing gets no line, where a zero would mislead.
static void print_series(FILE *out, const struct metric *metric, const json_t *object,
                         const char *const *labels) {
    const json_t *value = json_object_get(object, metric->key);
    if (!value)
        return;
    fprintf(out, "augd_%s%s", metric->name, *labels ? "{" : "");
    for (; *labels; labels++) {
        print_label(out, *labels, json_object_get(object, *labels));
        fputc(labels[1] ? ',' : '}', out);
    }
    double number = json_is_true(value) ? 1 : json_number_value(value);
    fprintf(out, " %.16g\n", ends_with(metric->key, "_ns") ? number / 1e9 : number);
}

static void print_each(FILE *out, const struct metric *metrics, const json_t *objects,
                       const char *const *labels) {
    for (const struct metric *metric = metrics; metric->key; metric++) {
        print_heading(out, metric);
        for (size_t i = 0; i < json_array_size(objects); i++)
            print_series(out, metric, json_array_get(objects, i), labels);
    }
}

void metrics_print(FILE *out, const json_t *stats) {
    for (const struct metric *metric = SERVER_METRICS; metric->key; metric++) {
        print_heading(out, metric);
        print_series(out, metric, stats, (const char *[]){NULL});
    }
    print_each(out, DEVICE_METRICS, json_object_get(stats, "devices"),
               (const char *[]){"index", "name", NULL});
    print_each(out, CLIENT_METRICS, json_object_get(stats, "clients"),
               (const char *[]){"id", "user", "pid", NULL});
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *text) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result respond_with_metrics(struct MHD_Connection *connection, struct hub *hub) {
    char *text = NULL;
    size_t size;
    json_t *stats = hub_stats(hub);
    FILE *out = stats ? open_memstream(&text, &size) : NULL;
    if (out)
        metrics_print(out, stats);
    enum MHD_Result queued = out && fclose(out) == 0 ? respond(connection, MHD_HTTP_OK, text) : MHD_NO;
    json_decref(stats);
    free(text);
    return queued;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, // NOLINT(readability-non-const-parameter)
                                  void **state) {
    (void)version, (void)body, (void)body_size, (void)state;
    struct hub *hub = context;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD\n");
    if (strcmp(path, "/metrics") == 0)
        return respond_with_metrics(connection, hub);
    if (strcmp(path, "/health") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, "try /metrics or /health\n");
    return hub->phase == PHASE_SERVING ? respond(connection, MHD_HTTP_OK, "ok\n")
                                       : respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "not serving\n");
}

struct metrics *metrics_start(struct hub *hub, const char *host_and_port, struct augd_error *error) {
    struct address address;
    char text[sizeof address];
    snprintf(text, sizeof text, "tcp:%s", host_and_port);
    if (!address_parse(&address, text, error)) {
        fail(error, AUGD_BAD_REQUEST, "--metrics needs HOST:PORT, such as 127.0.0.1:9464, not '%s'",
             host_and_port);
        return NULL;
    }
    struct metrics *metrics = calloc(1, sizeof *metrics);
    struct listener listener;
    if (!metrics) {
        fail_no_memory(error);
    } else if (listener_open_tcp(&listener, &address, true, error)) {
        snprintf(metrics->address, sizeof metrics->address, "metrics%s", strchr(listener.address, ':'));
        metrics->daemon = MHD_start_daemon(
            MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, hub,
            MHD_OPTION_LISTEN_SOCKET, listener.socket, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_SCRAPERS,
            MHD_OPTION_PER_IP_CONNECTION_LIMIT, (unsigned)MOST_SCRAPERS_OF_AN_ADDRESS,
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SCRAPER_TIMEOUT_S, MHD_OPTION_END);
        if (metrics->daemon)
            return metrics;
        fail(error, AUGD_UNAVAILABLE, "cannot serve metrics on %s", host_and_port);
    }
    free(metrics);
    return NULL;
}

const char *metrics_address(const struct metrics *metrics) {
    return metrics->address;
}

void metrics_stop(struct metrics *metrics) {
    if (metrics)
        MHD_stop_daemon(metrics->daemon);
    free(metrics);
}
