// Peers that stop halfway are dropped. The server runs in this process, so that its patience can be short.
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/augd.h"
#include "proto/tls.h"
#include "server/net/metrics.h"
#include "server/net/net.h"
#include "tests/support/suite.h"

enum { PATIENCE_MS = 200, SIDE = 1024, REGIONS = 3 };

static struct net *start(const char *address, const char *key_file) {
    signal(SIGPIPE, SIG_IGN);
    struct net_config config = {
        .listen = {.addresses = &address, .count = address != NULL, .is_private = true},
        .key_file = key_file,
        .sched = {.engine = ENGINE_CPU, .threads = 1, .memory = 256 << 20},
        .limits = {.connections = 8,
                   .handshakes = 4,
                   .regions = REGIONS,
                   .stall_ms = PATIENCE_MS,
                   .handshake_ms = PATIENCE_MS,
                   .idle_memory_ms = PATIENCE_MS},
    };
    struct augd_error error;
    struct net *net = net_start(&config, &error);
    ck_assert_msg(net, "%s", error.message);
    return net;
}

static void await_connections(struct net *net, int count) {
    while (net_connections(net) != count)
        usleep(1000);
}

// Returns once the server has hung up.
static void send_and_fall_silent(struct net *net, const char *bytes, size_t size) {
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    place.sin_port = htons((uint16_t)strtol(strrchr(net_address(net, 0), ':') + 1, NULL, 10));
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(peer, (struct sockaddr *)&place, sizeof place), 0);
    ck_assert_int_eq(write(peer, bytes, size), (int)size);
    char reply;
    ck_assert_int_le(read(peer, &reply, 1), 0);
    close(peer);
    await_connections(net, 0);
}

START_TEST(half_a_frame_is_dropped) {
    struct net *net = start("tcp:127.0.0.1:0", NULL);
    send_and_fall_silent(net, "\0\1\0\0half", 8);
    net_stop(net);
}
END_TEST

START_TEST(half_a_handshake_is_dropped) {
    char key_file[64];
    snprintf(key_file, sizeof key_file, "/tmp/augd-test-key-%d", getpid());
    struct augd_error error;
    ck_assert(key_file_create(key_file, &error));
    struct net *net = start("tcp:127.0.0.1:0", key_file);
    unlink(key_file);
    send_and_fall_silent(net, "\x16\3\1", 3);
    net_stop(net);
}
END_TEST

static augd_result *submit_large(augd_client *client) {
    static uint8_t grey = 51;
    struct augd_sample sample = {.image.tensor = {&grey, AUGD_UINT8, 1, 1, 1, 1, 1, 1}};
    struct augd_request request = {
        .samples = &sample, .count = 1, .recipe = "[{\"op\": \"resize\", \"size\": 1024}]"};
    struct augd_error error;
    augd_result *result = augd_submit(client, &request, &error);
    ck_assert_msg(result, "%s", error.message);
    return result;
}

static void check_large(augd_result *result) {
    struct augd_error error;
    ck_assert_msg(augd_wait(result, -1, &error) == AUGD_FINISHED, "%s", error.message);
    struct augd_tensor image;
    ck_assert_uint_eq(augd_batch(result, 0, false, &image), 1);
    ck_assert_float_eq_tol(((const float *)image.data)[SIDE * SIDE - 1], 0.2f, 1e-6f);
}

START_TEST(a_reader_that_stalls_is_dropped_and_resends_later) {
    struct net *net = start(NULL, NULL);
    struct augd_error error;
    augd_client *client = augd_connect(
        &(struct augd_options){.address = net_address(net, 0), .no_shared_memory = true}, &error);
    augd_result *result = submit_large(client);
    await_connections(net, 0);
    check_large(result);
    augd_free(result);
    augd_close(client);
    net_stop(net);
}
END_TEST

START_TEST(retiring_idle_regions_spares_results_that_are_held) {
    struct net *net = start(NULL, NULL);
    struct augd_error error;
    augd_client *client = augd_connect(&(struct augd_options){.address = net_address(net, 0)}, &error);
    augd_result *held = submit_large(client);
    for (int round = 0; round < 3; round++) {
        augd_result *passing = submit_large(client);
        check_large(passing);
        augd_free(passing);
        usleep(3 * PATIENCE_MS * 1000);
    }
    check_large(held);
    augd_free(held);
    augd_close(client);
    net_stop(net);
}
END_TEST

static bool can_share(augd_client *client) {
    struct augd_error error;
    augd_result *result = submit_large(client);
    check_large(result);
    char *text = augd_stats(client, &error);
    json_t *stats = json_loads(text, 0, NULL);
    const json_t *clients = json_object_get(stats, "clients");
    const json_t *newest = json_array_get(clients, json_array_size(clients) - 1);
    bool shared = json_integer_value(json_object_get(newest, "memory_shared")) > 0;
    json_decref(stats);
    free(text);
    augd_free(result);
    return shared;
}

START_TEST(past_the_servers_regions_pixels_take_the_socket) {
    struct net *net = start(NULL, NULL);
    struct augd_error error;
    struct augd_options options = {.address = net_address(net, 0)};
    augd_client *holder = augd_connect(&options, &error), *other = augd_connect(&options, &error);
    augd_result *held[REGIONS];
    for (int i = 0; i < REGIONS; i++)
        check_large(held[i] = submit_large(holder));
    ck_assert(!can_share(other));
    for (int i = 0; i < REGIONS; i++)
        augd_free(held[i]);
    augd_close(holder);
    await_connections(net, 1);
    ck_assert(can_share(other));
    augd_close(other);
    net_stop(net);
}
END_TEST

START_TEST(a_users_name_stays_inside_its_label) {
    json_t *stats = json_pack("{s:[{s:i,s:s,s:i,s:i}]}", "clients", "id", 1, "user", "a\"} 1\nb\\", "pid", 2,
                              "queued", 3);
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    metrics_print(out, stats);
    fclose(out);
    ck_assert_ptr_nonnull(strstr(text, "{id=\"1\",user=\"a\\\"} 1\\nb\\\\\",pid=\"2\"} 3\n"));
    ck_assert_ptr_null(strstr(text, "} 0\n"));
    free(text);
    json_decref(stats);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("stalls");
    TCase *cases = tcase_create("stalls");
    tcase_add_test(cases, half_a_frame_is_dropped);
    tcase_add_test(cases, half_a_handshake_is_dropped);
    tcase_add_test(cases, a_reader_that_stalls_is_dropped_and_resends_later);
    tcase_add_test(cases, retiring_idle_regions_spares_results_that_are_held);
    tcase_add_test(cases, past_the_servers_regions_pixels_take_the_socket);
    tcase_add_test(cases, a_users_name_stays_inside_its_label);
    suite_add_tcase(suite, cases);
    return suite;
}
