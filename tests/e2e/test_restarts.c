// An epoch goes on, unchanged, while its daemon is killed again and again.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/daemon.h"
#include "tests/support/suite.h"

enum { KILLS = 20, BATCHES = 3 * KILLS + 4, BATCH = 16, IN_FLIGHT = 4, SAMPLES = BATCHES * BATCH };

static augd_server *serve(const char *address) {
    struct augd_error error;
    augd_server *server =
        augd_serve(daemon_program(), (const char *[]){"--engine", "cpu", "--listen", address, NULL}, &error);
    ck_assert_msg(server, "%s", error.message);
    return server;
}

static augd_result *submit_batch(augd_client *client, const struct copies *epoch, size_t batch) {
    struct augd_request request = epoch->request;
    request.samples += batch * BATCH;
    request.seeds += batch * BATCH;
    request.count = BATCH;
    return must_submit(client, &request);
}

// Takes the samples as they stream in, so that one given twice would show.
static void receive(augd_result *result) {
    int seen[BATCH] = {0};
    const struct augd_outcome *outcome;
    struct augd_error error;
    enum augd_progress progress;
    while ((progress = augd_next(result, -1, &outcome, &error)) == AUGD_SAMPLE_READY)
        seen[outcome->index]++;
    ck_assert_msg(progress == AUGD_FINISHED, "%s", error.message);
    for (int i = 0; i < BATCH; i++)
        ck_assert_int_eq(seen[i], 1);
}

START_TEST(twenty_kills_change_nothing) {
    // Slow enough that a kill finds work in flight; sanitizers see to that by themselves.
    char recipe[160];
    snprintf(recipe, sizeof recipe,
             "[{\"op\": \"random_resized_crop\", \"size\": %d}, {\"op\": \"gaussian_noise\"},"
             " {\"op\": \"resize\", \"size\": [48, 48]}]",
             SANITIZED ? 64 : 400);
    struct copies epoch = copies_make(SAMPLES, 100, 80, recipe);
    augd_result *expected = reference_result(&epoch.request), *results[BATCHES];
    char folder[] = "/tmp/augd-test-XXXXXX", address[64];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(address, sizeof address, "unix:%s/socket", folder);
    augd_server *server = serve(address);
    struct augd_error error;
    augd_client *client =
        augd_connect(&(struct augd_options){.address = address, .no_shared_memory = _i}, &error);
    ck_assert_msg(client, "%s", error.message);

    unsigned seed = 1;
    for (size_t batch = 0, sent = 0, kills = 0; batch < BATCHES; batch++) {
        for (; sent < batch + IN_FLIGHT && sent < BATCHES; sent++)
            results[sent] = submit_batch(client, &epoch, sent);
        if (batch % 3 == 1 && kills++ < KILLS) {
            usleep(rand_r(&seed) % 10000);
            kill(augd_server_pid(server), SIGKILL);
            augd_server_stop(server);
            server = serve(address);
        }
        receive(results[batch]);
    }
    augd_close(client);
    ck_assert_int_eq(augd_server_stop(server), 0);

    // Only now, to show that results outlive the daemons that made them.
    for (size_t i = 0; i < SAMPLES; i++)
        if (!same_outcome(augd_outcome(results[i / BATCH], i % BATCH), augd_outcome(expected, i)))
            ck_abort_msg("sample %zu differs", i);
    for (size_t batch = 0; batch < BATCHES; batch++)
        augd_free(results[batch]);
    augd_free(expected);
    copies_free(&epoch);
    snprintf(address, sizeof address, "%s/socket.lock", folder);
    unlink(address);
    rmdir(folder);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("restarts");
    TCase *tests = tcase_create("restarts");
    tcase_add_loop_test(tests, twenty_kills_change_nothing, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
