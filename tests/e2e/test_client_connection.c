// libaugd when the server is missing, lost, replaced, or behind TLS.
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/reply.h"
#include "proto/tls.h"
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

static struct augd_error error;
static char folder[] = "/tmp/augd-client-XXXXXX", address[64], key[64], other_key[64];
static struct copies copies;

static void set_up(void) {
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(address, sizeof address, "unix:%s/socket", folder);
    snprintf(key, sizeof key, "%s/key", folder);
    snprintf(other_key, sizeof other_key, "%s/other", folder);
    ck_assert(key_file_create(key, &error) && key_file_create(other_key, &error));
    copies = copies_make(24, 300, 300, "[{\"op\": \"gaussian_noise\"}]");
}

static void tear_down(void) {
    const char *names[] = {"key", "other", "socket", "socket.lock"};
    ck_assert_int_eq(chdir(folder), 0);
    for (int i = 0; i < 4; i++)
        unlink(names[i]);
    ck_assert_int_eq(rmdir(folder), 0);
    copies_free(&copies);
}

static augd_server *serve(const char *listen, const char *key_file) {
    const char *arguments[] = {"--engine", "cpu", "--listen", listen, key_file ? "--key-file" : NULL,
                               key_file,   NULL};
    augd_server *server = augd_serve(daemon_program(), arguments, &error);
    ck_assert_msg(server, "%s", error.message);
    return server;
}

static void crash(augd_server *server) {
    kill(augd_server_pid(server), SIGKILL);
    ck_assert(WIFSIGNALED(augd_server_stop(server)));
}

static void assert_refused(struct augd_options options, enum augd_status status, const char *words) {
    ck_assert_ptr_null(augd_connect(&options, &error));
    ck_assert_msg(error.status == status && strstr(error.message, words), "got %d: %s", error.status,
                  error.message);
}

START_TEST(the_address_comes_from_the_options_or_the_environment) {
    assert_refused((struct augd_options){.address = address}, AUGD_UNAVAILABLE, address);
    assert_refused((struct augd_options){.address = "box:1"}, AUGD_BAD_REQUEST, "tcp:HOST:PORT");
    augd_server *server = serve(address, NULL);
    setenv("AUGD_ADDRESS", address, 1);
    augd_client *client = augd_connect(NULL, &error);
    ck_assert_str_eq(augd_address(client), address);
    augd_close(client);
    ck_assert_int_eq(augd_server_stop(server), 0);
}
END_TEST

// Over a Unix socket, TCP and TLS. The first sample is taken before the crash, and must stay as it was.
START_TEST(a_restart_is_only_a_pause) {
    const char *key_file = _i == 2 ? key : NULL;
    augd_server *server = serve(_i ? "tcp:127.0.0.1:0" : address, key_file);
    snprintf(address, sizeof address, "%s", augd_server_address(server, 0));
    augd_client *client =
        augd_connect(&(struct augd_options){.address = address, .key_file = key_file}, &error);
    ck_assert_msg(client, "%s", error.message);
    augd_result *expected = must_augment(client, &copies.request),
                *streamed = must_submit(client, &copies.request);
    const struct augd_outcome *early, *later;
    ck_assert_int_eq(augd_next(streamed, -1, &early, &error), AUGD_SAMPLE_READY);
    crash(server);
    augd_result *waiting = must_submit(client, &copies.request);
    ck_assert_int_eq(augd_wait(waiting, 30, &error), AUGD_PENDING);

    server = serve(address, key_file);
    uint64_t seen = 1ULL << early->index;
    while (augd_next(streamed, -1, &later, &error) == AUGD_SAMPLE_READY)
        seen += 1ULL << later->index;
    ck_assert_uint_eq(seen, (1ULL << copies.request.count) - 1);
    must_finish(waiting);
    augd_close(client);
    ck_assert_int_eq(augd_server_stop(server), 0);
    struct augd_tensor first;
    ck_assert_uint_eq(augd_batch(streamed, 0, false, &first), copies.request.count);
    ck_assert(same_outcome(early, augd_outcome(expected, (size_t)early->index)));
    assert_same_results(streamed, expected);
    assert_same_results(waiting, expected);
    augd_free(streamed);
    augd_free(waiting);
    augd_free(expected);
}
END_TEST

START_TEST(waiting_for_a_lost_server_is_bounded) {
    augd_server *server = serve(address, NULL);
    augd_client *brief = augd_connect(&(struct augd_options){.address = address, .reconnect_ms = 50}, &error);
    augd_client *never = augd_connect(&(struct augd_options){.address = address, .reconnect_ms = -1}, &error);
    augd_client *patient = augd_connect(&(struct augd_options){.address = address}, &error);
    crash(server);
    assert_request_fails(brief, &copies.request, AUGD_UNAVAILABLE, address);
    assert_request_fails(never, &copies.request, AUGD_UNAVAILABLE, address);
    copies.request.deadline_ms = 50;
    assert_request_fails(patient, &copies.request, AUGD_TIMED_OUT, "deadline");

    server = serve(address, NULL);
    copies.request.deadline_ms = 0;
    augd_free(must_augment(brief, &copies.request));
    augd_free(must_augment(never, &copies.request));
    augd_close(brief);
    augd_close(never);
    augd_close(patient);
    ck_assert_int_eq(augd_server_stop(server), 0);
}
END_TEST

START_TEST(a_wrong_key_no_key_and_a_server_without_one_all_fail) {
    augd_server *keyed = serve("tcp:127.0.0.1:0", key), *open = serve("tcp:127.0.0.1:0", NULL);
    assert_refused((struct augd_options){augd_server_address(keyed, 0), .key_file = other_key}, AUGD_DENIED,
                   "key");
    assert_refused((struct augd_options){augd_server_address(keyed, 0), .key_file = ""}, AUGD_DENIED, "key");
    assert_refused((struct augd_options){augd_server_address(open, 0), .key_file = key}, AUGD_DENIED, "key");
    ck_assert(augd_server_stop(keyed) == 0 && augd_server_stop(open) == 0);
}
END_TEST

static int listen_on_loopback(void) {
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(listener, (struct sockaddr *)&name, sizeof name) == 0 && listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr *)&name, &(socklen_t){sizeof name});
    snprintf(address, sizeof address, "tcp:127.0.0.1:%d", ntohs(name.sin_port));
    return listener;
}

static int requests_seen;

// Greets each client, and hangs up at its first request.
static void *die_of_every_request(void *listener) {
    struct packer hello = {0};
    reply_pack(&hello, &(struct reply){REPLY_HELLO, .hello.version = PROTOCOL_VERSION});
    char bytes[256];
    for (int peer; (peer = accept(*(int *)listener, NULL, NULL)) >= 0; close(peer))
        requests_seen += read(peer, bytes, sizeof bytes) > 0 && write(peer, hello.bytes, hello.size) > 0 &&
                         read(peer, bytes, sizeof bytes) > 0;
    packer_free(&hello);
    return NULL;
}

START_TEST(a_request_that_brings_down_every_server_is_given_up) {
    int listener = listen_on_loopback();
    pthread_t thread;
    pthread_create(&thread, NULL, die_of_every_request, &listener);
    augd_client *client = augd_connect(&(struct augd_options){.address = address}, &error);
    assert_request_fails(client, &copies.request, AUGD_UNAVAILABLE, "lost augd");
    augd_close(client);
    shutdown(listener, SHUT_RDWR);
    pthread_join(thread, NULL);
    ck_assert_int_eq(requests_seen, 16);
}
END_TEST

// A TLS server with a certificate of its own making, and no key. Returns non-NULL if it was sent anything.
static void *serve_certificate(void *listener) {
    EVP_PKEY *pair = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, pair);
    X509_sign(certificate, pair, EVP_sha256());
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_certificate(context, certificate);
    SSL_CTX_use_PrivateKey(context, pair);
    SSL *connection = SSL_new(context);
    int peer = accept(*(int *)listener, NULL, NULL);
    SSL_set_fd(connection, peer);
    bool served = SSL_accept(connection) == 1;
    close(peer);
    SSL_free(connection);
    SSL_CTX_free(context);
    X509_free(certificate);
    EVP_PKEY_free(pair);
    return served ? listener : NULL;
}

START_TEST(a_certificate_does_not_stand_for_the_key) {
    int listener = listen_on_loopback();
    pthread_t thread;
    void *served;
    signal(SIGPIPE, SIG_IGN);
    pthread_create(&thread, NULL, serve_certificate, &listener);
    assert_refused((struct augd_options){address, .key_file = key}, AUGD_DENIED, "certificate verify failed");
    pthread_join(thread, &served);
    ck_assert_ptr_null(served);
}
END_TEST

START_TEST(a_private_daemon_ends_with_its_parent_despite_forked_children) {
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    int channel[2];
    pid_t pids[2];
    ck_assert_int_eq(pipe(channel), 0);
    if (fork() == 0) {
        pids[0] = augd_server_pid(serve(address, NULL));
        if ((pids[1] = fork()) == 0)
            pause();
        _exit(write(channel[1], pids, sizeof pids) != sizeof pids);
    }
    close(channel[1]);
    ck_assert(read(channel[0], pids, sizeof pids) == sizeof pids);
    for (pid_t ended = 0; ended != pids[0];)
        ck_assert_int_gt(ended = wait(NULL), 0);
    kill(pids[1], SIGKILL);
    ck_assert_int_eq(waitpid(pids[1], NULL, 0), pids[1]);
}
END_TEST

START_TEST(a_daemon_that_cannot_start_is_an_error) {
    ck_assert(!augd_serve("/no/such/augd", NULL, &error) && strstr(error.message, "No such file"));
    ck_assert(!augd_serve(daemon_program(), (const char *[]){"--engine", "steam", NULL}, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "did not start"));
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("client connection");
    TCase *tests = tcase_create("connection");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_address_comes_from_the_options_or_the_environment);
    tcase_add_loop_test(tests, a_restart_is_only_a_pause, 0, 3);
    tcase_add_test(tests, waiting_for_a_lost_server_is_bounded);
    tcase_add_test(tests, a_wrong_key_no_key_and_a_server_without_one_all_fail);
    tcase_add_test(tests, a_request_that_brings_down_every_server_is_given_up);
    tcase_add_test(tests, a_certificate_does_not_stand_for_the_key);
    tcase_add_test(tests, a_private_daemon_ends_with_its_parent_despite_forked_children);
    tcase_add_test(tests, a_daemon_that_cannot_start_is_an_error);
    suite_add_tcase(suite, tests);
    return suite;
}
