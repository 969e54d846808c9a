// Many client processes send mixed sizes and bad files to one daemon, and are killed at random. Every outcome
// must be the one that an idle daemon gave, and the daemon's descriptors and memory must stay flat.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/clock.h"
#include "tests/support/daemon.h"
#include "tests/support/encode.h"
#include "tests/support/processes.h"
#include "tests/support/suite.h"

enum {
    MEMORY = 512 << 20,
    CACHE = 16 << 20,
    SAMPLES = 96,
    LARGEST_BATCH = 8,
    IN_FLIGHT = 2,
    KILL_EVERY_US = 40000
};

static const char *const RECIPES[] = {
    "[{\"op\": \"random_resized_crop\", \"size\": 224}, {\"op\": \"horizontal_flip\", \"p\": 0.5}]",
    "[{\"op\": \"resize\", \"size\": [32, 32]}, {\"op\": \"gaussian_noise\"}]",
    "[{\"op\": \"random_resized_crop\", \"size\": 96}, {\"op\": \"rand_augment\"}]",
    "[{\"op\": \"color_jitter\", \"contrast\": 0.4, \"hue\": 0.1}, {\"op\": \"resize\", \"size\": [64, 80]}]",
};
enum { RECIPE_COUNT = sizeof RECIPES / sizeof *RECIPES };

static struct augd_sample samples[SAMPLES];
static uint64_t seeds[SAMPLES];
static augd_result *expected[RECIPE_COUNT];
static char folder[] = "/tmp/augd-soak-XXXXXX";
static struct daemon soaked;
static struct { atomic_llong good, bad; } * checked;

static struct augd_image make_image(unsigned index) {
    unsigned seed = index;
    int32_t most = index % 23 == 0 ? 1800 : index % 3 ? 500 : 40;
    struct augd_tensor picture =
        make_picture(most / 2 + rand_r(&seed) % (most / 2), 1 + rand_r(&seed) % most, 3, index);
    if (index % 4 == 0 && most <= 500)
        return (struct augd_image){.tensor = picture};
    struct file file =
        index % 4 == 1 ? encode_png(picture.data, picture.width, picture.height, 3, (struct png_options){0})
                       : encode_jpeg(&picture, (struct jpeg_options){.progressive = index % 8 == 2});
    free(picture.data);
    if (index % 13 == 5)
        file.size = file.size * (index % 3) / 3;
    return (struct augd_image){.encoded = file.bytes, .encoded_size = file.size};
}

static struct augd_request request_for(int recipe, size_t first, size_t count) {
    return (struct augd_request){
        .samples = samples + first, .count = count, .recipe = RECIPES[recipe], .seeds = seeds + first};
}

struct pending {
    augd_result *result;
    int recipe;
    size_t first;
};

static struct pending submit(augd_client *client, unsigned *seed) {
    size_t count = 1 + rand_r(seed) % LARGEST_BATCH;
    struct pending pending = {.recipe = rand_r(seed) % RECIPE_COUNT};
    pending.first = rand_r(seed) % (SAMPLES - count + 1);
    struct augd_request request = request_for(pending.recipe, pending.first, count);
    struct augd_error error;
    pending.result = augd_submit(client, &request, &error);
    if (!pending.result)
        process_fail("submit", error.message);
    return pending;
}

static void check(struct pending pending) {
    struct augd_error error;
    if (augd_wait(pending.result, -1, &error) != AUGD_FINISHED)
        process_fail("wait", error.message);
    for (size_t i = 0; i < augd_count(pending.result); i++) {
        const struct augd_outcome *got = augd_outcome(pending.result, i);
        const struct augd_outcome *wanted = augd_outcome(expected[pending.recipe], pending.first + i);
        if (wanted->cause ? !got->cause || strcmp(got->cause, wanted->cause) != 0
                          : !same_outcome(got, wanted))
            process_fail("a sample differs", got->cause ? got->cause : "it did not fail");
        ++*(wanted->cause ? &checked->bad : &checked->good);
    }
}

static void run_client(int number) {
    unsigned seed = (unsigned)number;
    struct augd_options options = {.address = augd_server_address(soaked.server, number % 8 == 0),
                                   .no_shared_memory = number % 8 == 1,
                                   .reconnect_ms = -1};
    struct augd_error error;
    augd_client *client = augd_connect(&options, &error);
    if (!client)
        process_fail("connect", error.message);
    struct pending pending[IN_FLIGHT] = {0};
    for (int slot = 0;; slot = (slot + 1) % IN_FLIGHT) {
        // Now and then one is abandoned.
        if (pending[slot].result && rand_r(&seed) % 16)
            check(pending[slot]);
        if (pending[slot].result)
            augd_free(pending[slot].result);
        pending[slot] = submit(client, &seed);
    }
}

// Returns how many clients were killed on the way. The daemon is at rest afterwards.
static int soak_for(double seconds, int count) {
    static int started;
    pid_t *clients = calloc(count, sizeof *clients);
    for (int i = 0; i < count; i++)
        clients[i] = process_start(run_client, started++);
    int kills = 0;
    unsigned seed = (unsigned)started;
    for (int64_t end_ns = clock_ns() + (int64_t)(seconds * 1e9); clock_ns() < end_ns; kills++) {
        usleep(KILL_EVERY_US);
        pid_t *victim = &clients[rand_r(&seed) % count];
        process_kill(*victim);
        *victim = process_start(run_client, started++);
    }
    for (int i = 0; i < count; i++)
        process_kill(clients[i]);
    free(clients);
    daemon_await(&soaked, "memory", 0, 0);
    daemon_await(&soaked, "connections", 1, 1);
    sleep(5); // until it has let go of its spare buffers
    return kills;
}

static void start(void) {
    for (unsigned i = 0; i < SAMPLES; i++) {
        samples[i].image = make_image(i);
        seeds[i] = i;
    }
    for (int recipe = 0; recipe < RECIPE_COUNT; recipe++) {
        struct augd_request request = request_for(recipe, 0, SAMPLES);
        expected[recipe] = reference_result(&request);
    }
    checked = shared_memory(sizeof *checked);
    char address[64];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(address, sizeof address, "unix:%s/socket", folder);
    soaked = DAEMON_START("--engine", setting("SOAK_ENGINE"), "--memory", "512M", "--cache", "16M",
                          "--listen", address, "--listen", "tcp:127.0.0.1:0");
}

START_TEST(soak) {
    int seconds = setting_number("SOAK_SECONDS"), clients = setting_number("SOAK_CLIENTS");
    start();
    // A driver's memory is the device's, and not part of --memory.
    bool driver = strcmp(setting("SOAK_ENGINE"), "cpu") != 0;
    int kills = soak_for(seconds * 0.2, clients), early_descriptors = daemon_descriptors(&soaked);
    int64_t early = daemon_bytes(&soaked, "VmRSS");
    kills += soak_for(seconds * 0.8, clients);
    int descriptors = daemon_descriptors(&soaked);
    int64_t late = daemon_bytes(&soaked, "VmRSS"), peak = daemon_bytes(&soaked, "VmHWM");
    int64_t allowed = (int64_t)(MEMORY + CACHE) * 11 / 10;
    printf("%d clients for %d s, %d killed: %lld good samples and %lld bad ones were right\n"
           "at rest after a fifth and at the end: %d and %d descriptors, %d and %d MiB\n"
           "peak: %d MiB of the %d allowed\n",
           clients, seconds, kills, checked->good, checked->bad, early_descriptors, descriptors,
           (int)(early >> 20), (int)(late >> 20), (int)(peak >> 20), (int)(allowed >> 20));
    ck_assert(checked->good > 0 && checked->bad > 0);
    ck_assert_int_eq(descriptors, early_descriptors);
    if (!SANITIZED && !driver) {
        ck_assert_int_le(peak, allowed);
        ck_assert_int_le(late, early + CACHE);
    }
    daemon_stop(&soaked);
    rmdir(folder);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("soak");
    TCase *tests = tcase_create("soak");
    tcase_set_timeout(tests, 0);
    tcase_add_test(tests, soak);
    suite_add_tcase(suite, tests);
    return suite;
}
