// A benchmark: what a small client keeps of its rate beside bad neighbours, and what many clients cost.
// It prints rates and asserts none.
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/tensor.h"
#include "tests/support/daemon.h"
#include "tests/support/processes.h"
#include "tests/support/suite.h"

enum { MOST_CLIENTS = 64, MOST_IN_FLIGHT = 64, WARM_UP_BATCHES = 8, STANDSTILL_US = 1000000 };

static const char BASIC[] =
    "[{\"op\": \"random_resized_crop\", \"size\": 224}, {\"op\": \"horizontal_flip\", \"p\": 0.5},"
    " {\"op\": \"normalize\", \"mean\": [0.485, 0.456, 0.406], \"std\": [0.229, 0.224, 0.225]}]";
static const char WHOLE_FRAME[] = "[{\"op\": \"color_jitter\", \"contrast\": 0.4, \"hue\": 0.1},"
                                  " {\"op\": \"resize\", \"size\": [224, 224]}]";

enum habit { SMALL, ONE_OF_MANY, FLOOD, HEAVY_FLOOD, NEVER_READS, NOBODY };

static const struct habits {
    const char *recipe;
    int32_t width, height, batch, in_flight;
    bool prefilled;
} HABITS[] = {
    [SMALL] = {BASIC, 500, 375, 64, 4, false},
    [ONE_OF_MANY] = {BASIC, 500, 375, 16, 2, false},
    [FLOOD] = {BASIC, 3840, 2160, 16, 16, true},
    [HEAVY_FLOOD] = {WHOLE_FRAME, 3840, 2160, 16, 16, true},
    [NEVER_READS] = {BASIC, 500, 375, 64, MOST_IN_FLIGHT, true},
};

static struct daemon measured;
static double overhead_us;   // a sample, in the last measurement
static atomic_llong *served; // samples, by habit

static void prefill(augd_client *client, struct copies *copies) {
    struct augd_error error;
    size_t size = tensor_bytes(&copies->samples->image.tensor);
    void *shared = augd_alloc(client, size, &error);
    if (!shared)
        process_fail("alloc", error.message);
    memcpy(shared, copies->pixels, size);
    for (size_t i = 0; i < copies->request.count; i++)
        copies->samples[i].image.tensor.data = shared;
}

static void run_client(int habit) {
    const struct habits *own = &HABITS[habit];
    augd_client *client = daemon_connect(&measured, NULL);
    struct copies copies = copies_make(own->batch, own->width, own->height, own->recipe);
    copies.request.seeds = NULL;
    if (own->prefilled)
        prefill(client, &copies);
    augd_result *results[MOST_IN_FLIGHT] = {0};
    struct augd_error error;
    for (int slot = 0;; slot = (slot + 1) % own->in_flight) {
        if (results[slot]) {
            if (habit == NEVER_READS)
                pause();
            if (augd_wait(results[slot], -1, &error) != AUGD_FINISHED)
                process_fail("wait", error.message);
            augd_free(results[slot]);
            served[habit] += own->batch;
        }
        results[slot] = augd_submit(client, &copies.request, &error);
        if (!results[slot])
            process_fail("submit", error.message);
    }
}

static void await_standstill(const char *statistic) {
    daemon_await(&measured, statistic, 1, INT64_MAX);
    for (int64_t before = 0, now; (now = daemon_stat(&measured, statistic)) != before; before = now)
        usleep(STANDSTILL_US);
}

// Samples a second, over all `count` clients.
static double rate(enum habit habit, int count, enum habit neighbour, double *neighbour_rate) {
    // Room for every client's shared memory: without it pixels go through the socket, at a fraction of the
    // rate.
    measured = DAEMON_START("--engine", "cpu", "--memory", "10G");
    pid_t clients[MOST_CLIENTS + 1];
    int started = 0;
    if (neighbour != NOBODY)
        clients[started++] = process_start(run_client, neighbour);
    // Until its memory is full, it is served like any other.
    if (neighbour == NEVER_READS)
        await_standstill("samples");
    for (int i = 0; i < count; i++)
        clients[started++] = process_start(run_client, habit);
    daemon_await(&measured, "samples", (int64_t)WARM_UP_BATCHES * count * HABITS[habit].batch, INT64_MAX);
    await_standstill("regions_created"); // fresh pages cost more than the work
    int64_t start_ns = clock_ns();
    served[habit] = served[neighbour] = 0;
    sleep(setting_number("FAIRNESS_SECONDS"));
    double seconds = (double)(clock_ns() - start_ns) / 1e9, own_rate = (double)served[habit] / seconds;
    *neighbour_rate = (double)served[neighbour] / seconds;
    int64_t overhead_ns = daemon_stat(&measured, "loop_ns") + daemon_stat(&measured, "sched_ns");
    overhead_us = (double)overhead_ns / 1e3 / (double)daemon_stat(&measured, "samples");
    while (started)
        process_kill(clients[--started]);
    daemon_stop(&measured);
    return own_rate;
}

static void beside(enum habit neighbour, const char *name, double solo, int aim) {
    double other, own = rate(SMALL, 1, neighbour, &other);
    printf("beside %-32s %7.0f/s  %3.0f%% (aim %d%%); the neighbour gets %.0f/s\n", name, own,
           100 * own / solo, aim, other);
}

START_TEST(fairness) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    served = shared_memory((NOBODY + 1) * sizeof *served);
    double unused, solo = rate(SMALL, 1, NOBODY, &unused);
    printf("%-39s %7.0f/s  event loop and scheduler: %.1f us a sample (aim 5)\n", "a small client alone",
           solo, overhead_us);
    beside(FLOOD, "a flood of 4K crops", solo, 40);
    beside(HEAVY_FLOOD, "a flood of whole 4K frames", solo, 40);
    beside(NEVER_READS, "a client that never reads", solo, 90);
    double two = rate(ONE_OF_MANY, 2, NOBODY, &unused),
           many = rate(ONE_OF_MANY, MOST_CLIENTS, NOBODY, &unused);
    printf("%-39s %7.0f/s\n%-39s %7.0f/s  %3.0f%% (aim 85%%)\n", "2 clients", two, "64 clients", many,
           100 * many / two);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("fairness");
    TCase *tests = tcase_create("fairness");
    tcase_set_timeout(tests, 0);
    tcase_add_test(tests, fairness);
    suite_add_tcase(suite, tests);
    return suite;
}
