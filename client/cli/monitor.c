// augctl stats and top.
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/cli.h"

#define MIB 1048576.0
enum { DEFAULT_SECONDS = 2, NAME_COLUMNS = 24 };

static json_t *fetch_stats(augd_client *client) {
    struct augd_error error;
    return cli_json(augd_stats(client, &error), &error);
}

static void print_fields(json_t *object, int indent) {
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            print(stdout, "%*s%s[%zu]\n", indent, "", name, i);
            print_fields(json_array_get(value, i), indent + 2);
        }
        if (json_is_array(value))
            continue;
        print(stdout, "%*s%-*s ", indent, "", NAME_COLUMNS - indent, name);
        if (json_is_string(value))
            print(stdout, "%s", json_string_value(value));
        else if (json_is_real(value))
            printf("%.1f", json_real_value(value));
        else
            print_json(value, 0);
        putchar('\n');
    }
}

int command_stats(const struct options *options) {
    json_t *stats = fetch_stats(cli_connect(options));
    if (options->json) {
        print_json(stats, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_fields(stats, 0);
    }
    json_decref(stats);
    return EXIT_SUCCESS;
}

// Two readings of the server or of one client. `before` is NULL for one that has only just begun.
struct change {
    const json_t *before, *after;
    double seconds;
};

static double rate(struct change change, const char *name) {
    return (number_at(change.after, name) - number_at(change.before, name)) / change.seconds;
}

static double percent(double part, double whole) {
    return whole > 0 ? 100 * part / whole : 0;
}

static int busiest_first(const void *a, const void *b) {
    double first = rate(*(const struct change *)a, "busy_ns"),
           second = rate(*(const struct change *)b, "busy_ns");
    return (first < second) - (first > second);
}

static void print_clients(struct change server) {
    const json_t *clients = json_object_get(server.after, "clients"),
                 *earlier = json_object_get(server.before, "clients");
    size_t count = json_array_size(clients);
    struct change *changes = checked(calloc(count + 1, sizeof *changes));
    for (size_t i = 0; i < count; i++) {
        changes[i] = (struct change){NULL, json_array_get(clients, i), server.seconds};
        for (size_t j = 0; j < json_array_size(earlier); j++)
            if (number_at(json_array_get(earlier, j), "id") == number_at(changes[i].after, "id"))
                changes[i].before = json_array_get(earlier, j);
    }
    qsort(changes, count, sizeof *changes, busiest_first);
    printf("\n%-20s %8s %10s %5s %6s %7s %8s %10s\n", "USER", "PID", "SAMPLES/S", "GPU%", "CORES", "QUEUED",
           "FAILED", "MEMORY MiB");
    for (const struct change *client = changes; client < changes + count; client++)
        print(stdout, "%-20.20s %8.0f %10.0f %5.0f %6.2f %7.0f %8.0f %10.1f\n",
              string_at(client->after, "user"), number_at(client->after, "pid"), rate(*client, "samples"),
              percent(rate(*client, "samples_vulkan"), rate(*client, "samples")),
              rate(*client, "busy_ns") / 1e9, number_at(client->after, "queued"),
              number_at(client->after, "samples_failed"), number_at(client->after, "memory") / MIB);
    free(changes);
}

static void print_screen(const char *address, struct change server) {
    const json_t *now = server.after, *devices = json_object_get(now, "devices");
    double hits = rate(server, "cache_hits");
    print(stdout, "augd %s at %s, up %.0f s, engine %s\n", string_at(now, "version"), address,
          number_at(now, "uptime_s"), string_at(now, "engine"));
    printf("Samples  %.0f/s: %.0f on CPU, %.0f on GPU; %.0f/s failed; %.0f queued\n", rate(server, "samples"),
           rate(server, "samples_cpu"), rate(server, "samples_vulkan"), rate(server, "samples_failed"),
           number_at(now, "queued"));
    printf("Workers  %.2f of %.0f busy\n", rate(server, "busy_ns") / 1e9, number_at(now, "threads"));
    printf("Memory   %.0f of %.0f MiB\n", number_at(now, "memory") / MIB,
           number_at(now, "memory_limit") / MIB);
    printf("Cache    %.0f of %.0f MiB, %.0f images, %.0f%% hits\n", number_at(now, "cache_bytes") / MIB,
           number_at(now, "cache_capacity") / MIB, number_at(now, "cache_entries"),
           percent(hits, hits + rate(server, "cache_misses")));
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        bool up = json_is_true(json_object_get(device, "up"));
        print(stdout, "GPU      %s: %s%s\n", string_at(device, "name"),
              up ? "up" : "not in use: ", up ? "" : string_at(device, "reason"));
    }
    print_clients(server);
}

int command_top(const struct options *options) {
    augd_client *client = cli_connect(options);
    double seconds = options->seconds > 0 ? options->seconds : DEFAULT_SECONDS;
    struct timespec pause = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    json_t *before = NULL;
    for (int64_t screen = 0; !options->count || screen < options->count; screen++) {
        if (screen)
            nanosleep(&pause, NULL);
        json_t *after = fetch_stats(client);
        // The first screen, like the first after a restart, has averages since the server began.
        const json_t *since = number_at(after, "uptime_s") > number_at(before, "uptime_s") ? before : NULL;
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : screen ? "\n" : "", stdout);
        print_screen(
            augd_address(client),
            (struct change){since, after, number_at(after, "uptime_s") - number_at(since, "uptime_s")});
        fflush(stdout);
        json_decref(before);
        before = after;
    }
    json_decref(before);
    return EXIT_SUCCESS;
}
