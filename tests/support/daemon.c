#include "tests/support/daemon.h"

#include <check.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/tensor.h"
#include "tests/support/encode.h"

const char *daemon_program(void) {
    static char path[PATH_MAX];
    const char *build = getenv("AUGD_BUILD");
    snprintf(path, sizeof path, "%s/bin/augd", build ? build : "build");
    return path;
}

struct daemon daemon_start(const char *const *arguments) {
    struct augd_error error;
    struct daemon daemon = {.server = augd_serve(daemon_program(), arguments, &error)};
    ck_assert_msg(daemon.server, "%s", error.message);
    daemon.client = daemon_connect(&daemon, NULL);
    return daemon;
}

augd_client *daemon_connect(const struct daemon *daemon, const struct augd_options *options) {
    // Without reconnection, so that a crash shows.
    struct augd_options own = options ? *options : (struct augd_options){.reconnect_ms = -1};
    own.address = augd_server_address(daemon->server, 0);
    struct augd_error error;
    augd_client *client = augd_connect(&own, &error);
    ck_assert_msg(client, "%s", error.message);
    return client;
}

void daemon_stop(struct daemon *daemon) {
    augd_close(daemon->client);
    ck_assert_int_eq(augd_server_stop(daemon->server), 0);
}

json_t *daemon_stats(const struct daemon *daemon) {
    struct augd_error error;
    char *text = augd_stats(daemon->client, &error);
    ck_assert_msg(text, "%s", error.message);
    json_t *stats = json_loads(text, 0, NULL);
    free(text);
    ck_assert_ptr_nonnull(stats);
    return stats;
}

int64_t daemon_stat(const struct daemon *daemon, const char *name) {
    json_t *stats = daemon_stats(daemon);
    ck_assert_msg(json_is_integer(json_object_get(stats, name)), "no statistic %s", name);
    int64_t value = json_integer_value(json_object_get(stats, name));
    json_decref(stats);
    return value;
}

void daemon_await(const struct daemon *daemon, const char *name, int64_t least, int64_t most) {
    enum { PAUSE_US = 5000, TRIES = 12000 };
    int64_t value = 0;
    for (int tries = 0; tries < TRIES; tries++) {
        value = daemon_stat(daemon, name);
        if (value >= least && value <= most)
            return;
        usleep(PAUSE_US);
    }
    ck_abort_msg("%s stays at %lld", name, (long long)value);
}

int64_t daemon_bytes(const struct daemon *daemon, const char *field) {
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/status", augd_server_pid(daemon->server));
    FILE *status = fopen(text, "r");
    ck_assert_ptr_nonnull(status);
    int64_t bytes = -1;
    while (fgets(text, sizeof text, status))
        if (strncmp(text, field, strlen(field)) == 0)
            bytes = strtoll(text + strlen(field) + 1, NULL, 10) << 10;
    fclose(status);
    ck_assert_int_ge(bytes, 0);
    return bytes;
}

int daemon_descriptors(const struct daemon *daemon) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", augd_server_pid(daemon->server));
    DIR *folder = opendir(path);
    ck_assert_ptr_nonnull(folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

augd_result *must_submit(augd_client *client, const struct augd_request *request) {
    struct augd_error error;
    augd_result *result = augd_submit(client, request, &error);
    ck_assert_msg(result, "%s", error.message);
    return result;
}

void must_finish(augd_result *result) {
    struct augd_error error;
    ck_assert_msg(augd_wait(result, -1, &error) == AUGD_FINISHED, "%s", error.message);
}

augd_result *must_augment(augd_client *client, const struct augd_request *request) {
    augd_result *result = must_submit(client, request);
    must_finish(result);
    return result;
}

void assert_request_fails(augd_client *client, const struct augd_request *request, enum augd_status status,
                          const char *words) {
    struct augd_error error;
    ck_assert_msg(!augd_augment(client, request, &error), "the request did not fail with '%s'", words);
    ck_assert_msg(error.status == status && strstr(error.message, words), "%s: %s",
                  augd_status_name(error.status), error.message);
}

void assert_sample_fails(const augd_result *result, size_t index, enum augd_status status,
                         const char *words) {
    const struct augd_outcome *outcome = augd_outcome(result, index);
    ck_assert_msg(outcome->status != AUGD_OK, "sample %zu did not fail with '%s'", index, words);
    ck_assert_msg(outcome->status == status && strstr(outcome->cause, words), "sample %zu: %s: %s", index,
                  augd_status_name(outcome->status), outcome->cause);
}

static bool same_tensor(const struct augd_tensor *a, const struct augd_tensor *b) {
    return a->type == b->type && a->width == b->width && a->height == b->height &&
           a->channels == b->channels && (!tensor_bytes(a) || memcmp(a->data, b->data, tensor_bytes(a)) == 0);
}

bool same_outcome(const struct augd_outcome *a, const struct augd_outcome *b) {
    bool same = a->status == AUGD_OK && b->status == AUGD_OK && a->view_count == b->view_count;
    for (int32_t view = 0; same && view < a->view_count; view++)
        same = same_tensor(&a->views[view].image, &b->views[view].image) &&
               same_tensor(&a->views[view].mask, &b->views[view].mask);
    return same;
}

void assert_same_results(const augd_result *a, const augd_result *b) {
    ck_assert_uint_eq(augd_count(a), augd_count(b));
    for (size_t i = 0; i < augd_count(a); i++) {
        const struct augd_outcome *outcome = augd_outcome(a, i);
        if (!same_outcome(outcome, augd_outcome(b, i)))
            ck_abort_msg("sample %zu differs: %s", i, outcome->cause ? outcome->cause : "it did not fail");
    }
}

augd_result *reference_result(const struct augd_request *request) {
    struct daemon daemon =
        DAEMON_START("--engine", "cpu", "--threads", "1", "--cache", "0", "--memory", "2G");
    augd_result *result = must_augment(daemon.client, request);
    daemon_stop(&daemon);
    return result;
}

void assert_served(augd_client *client, const struct augd_request *request, const augd_result *expected) {
    augd_result *result = must_augment(client, request);
    assert_same_results(result, expected);
    augd_free(result);
}

struct copies copies_make(size_t count, int32_t width, int32_t height, const char *recipe) {
    struct augd_tensor picture = make_picture(width, height, 3, 1);
    struct copies copies = {.samples = calloc(count, sizeof *copies.samples),
                            .seeds = calloc(count, sizeof *copies.seeds),
                            .pixels = picture.data};
    ck_assert(copies.samples && copies.seeds);
    for (size_t i = 0; i < count; i++) {
        copies.samples[i].image.tensor = picture;
        copies.seeds[i] = i;
    }
    copies.request = (struct augd_request){
        .samples = copies.samples, .count = count, .recipe = recipe, .seeds = copies.seeds};
    return copies;
}

void copies_free(struct copies *copies) {
    free(copies->samples);
    free(copies->seeds);
    free(copies->pixels);
}
