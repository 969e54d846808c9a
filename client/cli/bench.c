// augctl bench: what a C program gets from the server.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "client/cli/recipe.h"
#include "client/cli/scene.h"
#include "client/cli/sources.h"
#include "proto/clock.h"
#include "proto/tensor.h"

enum {
    DEFAULT_BATCH = 64,
    DEFAULT_IN_FLIGHT = 3,
    DEFAULT_SECONDS = 2,
    TRIP_SIDE = 224,
    MOST_TRIPS = 100000,
    WARM_TRIPS = 10
};

struct bench {
    augd_client *client;
    struct augd_request request;
    struct augd_sample
        *samples; // `distinct` of them, then the first batch again, so that any run of a batch is whole
    size_t distinct, next;
    size_t in_flight;
    int64_t length_ns;
};

static augd_result *submit(struct bench *bench) {
    struct augd_error error;
    bench->request.samples = bench->samples + bench->next;
    bench->next = (bench->next + bench->request.count) % bench->distinct;
    augd_result *result = augd_submit(bench->client, &bench->request, &error);
    if (!result)
        die(EXIT_FAILURE, "%s", error.message);
    return result;
}

static void finish(augd_result *result) {
    struct augd_error error;
    if (augd_wait(result, -1, &error) != AUGD_FINISHED)
        die(EXIT_FAILURE, "%s", error.message);
    for (size_t i = 0; i < augd_count(result); i++)
        if (augd_outcome(result, i)->status)
            die(EXIT_FAILURE, "%s", augd_outcome(result, i)->cause);
    augd_free(result);
}

// Keeps requests in flight for this long, then lets them finish. Returns the number of samples.
static size_t stream(struct bench *bench, int64_t length_ns) {
    augd_result **ring = checked(calloc(bench->in_flight, sizeof *ring));
    int64_t end_ns = clock_ns() + length_ns;
    size_t submitted = 0, finished = 0;
    do {
        while (submitted < finished + bench->in_flight &&
               (submitted < bench->in_flight || clock_ns() < end_ns))
            ring[submitted++ % bench->in_flight] = submit(bench);
        finish(ring[finished++ % bench->in_flight]);
    } while (finished < submitted || clock_ns() < end_ns);
    free(ring);
    return finished * bench->request.count;
}

struct reading {
    double seconds, cpu_seconds, faults;
};

static struct reading take_reading(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (struct reading){(double)clock_ns() / 1e9, (double)clock() / CLOCKS_PER_SEC,
                            (double)usage.ru_minflt};
}

static void measure_throughput(struct bench *bench, json_t *figures) {
    stream(bench, bench->length_ns / 4);
    struct reading before = take_reading();
    double samples = (double)stream(bench, bench->length_ns);
    struct reading after = take_reading();
    json_object_update_new(
        figures, json_pack("{sfsfsf}", "images_per_s", samples / (after.seconds - before.seconds),
                           "client_us_per_image", (after.cpu_seconds - before.cpu_seconds) * 1e6 / samples,
                           "client_faults_per_image", (after.faults - before.faults) / samples));
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure_round_trip(struct bench bench, json_t *figures) {
    struct scene *scene = scene_paint(0, TRIP_SIDE, TRIP_SIDE);
    struct augd_sample sample = scene_sample(scene, false);
    bench.samples = &sample;
    bench.distinct = bench.request.count = 1;
    bench.next = 0;
    for (int i = 0; i < WARM_TRIPS; i++)
        finish(submit(&bench));
    double *trips = checked(calloc(MOST_TRIPS, sizeof *trips));
    size_t count = 0;
    for (int64_t now = clock_ns(), end_ns = now + bench.length_ns / 2;
         !count || (now < end_ns && count < MOST_TRIPS);) {
        int64_t start = now;
        finish(submit(&bench));
        now = clock_ns();
        trips[count++] = (double)(now - start) / 1e3;
    }
    qsort(trips, count, sizeof *trips, ascending);
    json_object_update_new(figures, json_pack("{sfsf}", "round_trip_median_us", trips[count / 2],
                                              "round_trip_p99_us", trips[count * 99 / 100]));
    free(trips);
    free(scene);
}

// Each built-in sample gets pixels of its own, as in a real batch, which does not fit in a core's cache.
static uint8_t *spread_scene(struct bench *bench, const struct augd_sample *scene, bool prefilled) {
    struct augd_error error;
    size_t size = tensor_bytes(&scene->image.tensor), total = size * bench->distinct;
    uint8_t *pixels = prefilled ? augd_alloc(bench->client, total, &error) : checked(malloc(total));
    if (!pixels)
        die(EXIT_FAILURE, "%s", error.message);
    for (size_t i = 0; i < bench->distinct; i++) {
        bench->samples[i] = *scene;
        bench->samples[i].image.tensor.data = memcpy(pixels + i * size, scene->image.tensor.data, size);
    }
    return pixels;
}

static void print_figures(const json_t *figures) {
    printf("Throughput  %.0f images/s, in batches of %.0f with %.0f in flight\n",
           number_at(figures, "images_per_s"), number_at(figures, "batch"), number_at(figures, "in_flight"));
    printf("Client      %.2f us of CPU and %.2f page faults an image\n",
           number_at(figures, "client_us_per_image"), number_at(figures, "client_faults_per_image"));
    printf("Round trip  %.0f us for one %dx%d image (median; 99%% within %.0f us)\n",
           number_at(figures, "round_trip_median_us"), TRIP_SIDE, TRIP_SIDE,
           number_at(figures, "round_trip_p99_us"));
}

int command_bench(const struct options *options) {
    struct sources sources = sources_find(options, 1, false);
    struct bench bench = {.client = cli_connect(options), .request = options->request};
    char *recipe = recipe_load(options, bench.client, "basic");
    size_t batch = options->batch ? (size_t)options->batch : DEFAULT_BATCH;
    bench.request.recipe = recipe;
    bench.request.count = batch;
    bench.in_flight = options->in_flight ? (size_t)options->in_flight : DEFAULT_IN_FLIGHT;
    bench.length_ns = (int64_t)((options->seconds > 0 ? options->seconds : DEFAULT_SECONDS) * 1e9);
    bench.distinct = options->operand_count ? sources.count : batch;
    bench.samples = checked(calloc(bench.distinct + batch, sizeof *bench.samples));
    uint8_t *pixels =
        options->operand_count ? NULL : spread_scene(&bench, &sources.items[0].sample, options->prefilled);
    for (size_t i = 0; i < bench.distinct + batch; i++)
        bench.samples[i] =
            pixels ? bench.samples[i % bench.distinct] : sources.items[i % bench.distinct].sample;

    json_t *figures =
        checked(json_pack("{sIsI}", "batch", (json_int_t)batch, "in_flight", (json_int_t)bench.in_flight));
    measure_round_trip(bench, figures);
    measure_throughput(&bench, figures);
    if (options->json) {
        json_dumpf(figures, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
        putchar('\n');
    } else {
        print_figures(figures);
    }

    json_decref(figures);
    if (!options->prefilled)
        free(pixels);
    free(bench.samples);
    free(recipe);
    sources_free(&sources);
    return EXIT_SUCCESS;
}
