// augctl run. A few threads each take the next batch, wait for it and write it: encoding is most of the work.
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/picture.h"
#include "client/cli/recipe.h"
#include "client/cli/saving.h"
#include "proto/clock.h"

enum { DEFAULT_BATCH = 32, MOST_THREADS = 8, BAR_CELLS = 30, REDRAW_NS = 100000000 };

struct run {
    const struct options *options;
    augd_client *client;
    struct augd_request request;
    struct sources sources;
    struct saver saver;
    char **stems;                // each source's output path, up to its suffixes
    size_t copies, batch, total; // draw i is copy i / sources.count of source i % sources.count
    atomic_size_t next;

    pthread_mutex_t lock;
    char **causes; // why each source was skipped, or NULL
    size_t done, written;
    int64_t started_ns, drawn_ns;
};

struct naming {
    const struct source *source;
    size_t length; // of the part of its name that the output keeps
};

static int by_kept_name(const void *first, const void *second) {
    const struct naming *a = first, *b = second;
    int order = memcmp(a->source->name, b->source->name, a->length < b->length ? a->length : b->length);
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

// Outputs drop the input's extension, except where that would make two alike: a.jpg and a.png keep theirs.
static char **choose_stems(const struct sources *sources, const char *folder) {
    size_t count = sources->count;
    struct naming *namings = checked(calloc(count, sizeof *namings));
    for (size_t i = 0; i < count; i++) {
        const char *name = sources->items[i].name, *file = basename(name), *dot = strrchr(file, '.');
        namings[i] =
            (struct naming){&sources->items[i], dot && dot != file ? (size_t)(dot - name) : strlen(name)};
    }
    for (bool clashed = true; clashed;) {
        clashed = false;
        qsort(namings, count, sizeof *namings, by_kept_name);
        for (size_t first = 0, end; first < count; first = end) {
            for (end = first + 1; end < count && by_kept_name(&namings[first], &namings[end]) == 0; end++)
                if (strcmp(namings[end - 1].source->name, namings[end].source->name) == 0)
                    die(EXIT_FAILURE, "%s and %s would have the same output: run them into separate folders",
                        namings[end - 1].source->path, namings[end].source->path);
            for (size_t i = first; end - first > 1 && i < end; i++)
                namings[i].length = strlen(namings[i].source->name);
            clashed |= end - first > 1;
        }
    }
    char **stems = checked(calloc(count, sizeof *stems));
    for (const struct naming *naming = namings; naming < namings + count; naming++)
        stems[naming->source - sources->items] =
            text_of("%s/%.*s", folder, (int)naming->length, naming->source->name);
    free(namings);
    return stems;
}

static void save_view(const struct run *run, const char *stem, const struct augd_outcome *outcome,
                      int32_t view) {
    const char *ending = run->options->npy ? "npy" : "png";
    char *path =
        outcome->view_count > 1 ? text_of("%s-v%d.%s", stem, view, ending) : text_of("%s.%s", stem, ending);
    struct augd_tensor picture = {0};
    if (!run->options->npy)
        picture = picture_of(outcome, view);
    struct bytes file = picture.data ? encode_png(&picture, false)
                                     : encode_npy(&outcome->views[view].image, run->request.layout);
    saver_write(&run->saver, path, file);
    free(file.data);
    free(picture.data);
    free(path);
}

static void save_draw(const struct run *run, size_t draw, const struct augd_outcome *outcome) {
    const char *base = run->stems[draw % run->sources.count];
    char *stem = run->copies > 1 ? text_of("%s-%zu", base, draw / run->sources.count) : checked(strdup(base));
    for (int32_t view = 0; view < outcome->view_count; view++)
        save_view(run, stem, outcome, view);
    if (run->options->request.record) {
        char *path = text_of("%s.json", stem), *text = text_of("%s\n", outcome->drawn);
        saver_write(&run->saver, path, (struct bytes){text, strlen(text)});
        free(text);
        free(path);
    }
    free(stem);
}

static void show_progress(struct run *run) {
    int64_t now = clock_ns();
    if (now - run->drawn_ns < REDRAW_NS || !isatty(STDERR_FILENO))
        return;
    run->drawn_ns = now;
    char bar[BAR_CELLS + 1] = {0};
    memset(bar, '#', run->done * BAR_CELLS / run->total);
    double rate = (double)run->done * 1e9 / (double)(now - run->started_ns);
    fprintf(stderr, "[%-*s] %zu/%zu  %.0f/s  %.0f s left\033[K\r", BAR_CELLS, bar, run->done, run->total,
            rate, (double)(run->total - run->done) / rate);
}

static void count_draw(struct run *run, size_t draw, const char *cause, int32_t files) {
    char **first_cause = &run->causes[draw % run->sources.count];
    pthread_mutex_lock(&run->lock);
    if (cause && !*first_cause)
        *first_cause = checked(strdup(cause));
    run->done++;
    run->written += (size_t)files;
    show_progress(run);
    pthread_mutex_unlock(&run->lock);
}

static augd_result *augment(const struct run *run, const size_t *draws, size_t count,
                            struct augd_error *error) {
    struct augd_sample *samples = checked(calloc(count, sizeof *samples));
    uint64_t *seeds = checked(calloc(count, sizeof *seeds));
    for (size_t i = 0; i < count; i++) {
        const struct source *source = &run->sources.items[draws[i] % run->sources.count];
        samples[i] = source->sample;
        seeds[i] = source_seed(source, run->options->seed, draws[i] / run->sources.count);
    }
    struct augd_request request = run->request;
    request.samples = samples;
    request.seeds = seeds;
    request.count = count;
    augd_result *result = augd_augment(run->client, &request, error);
    free(samples);
    free(seeds);
    return result;
}

// Saves or counts each draw, except good ones that mixed with a bad one. Those move to the front of `draws`.
static size_t take_result(struct run *run, const augd_result *result, size_t *draws, size_t count) {
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        const struct augd_outcome *outcome = augd_outcome(result, i);
        if (outcome->for_partner && left + 1 < count) {
            draws[left++] = draws[i];
            continue;
        }
        if (!outcome->status)
            save_draw(run, draws[i], outcome);
        count_draw(run, draws[i], outcome->cause, outcome->view_count);
    }
    return left;
}

// A batch of large images that the server has no room for goes in halves.
static void run_batch(struct run *run, size_t *draws, size_t count) {
    struct augd_error error;
    augd_result *result = augment(run, draws, count, &error);
    if (!result && error.status != AUGD_OVER_LIMIT)
        die(EXIT_FAILURE, "%s", error.message);
    if (!result && count > 1) {
        run_batch(run, draws, count / 2);
        run_batch(run, draws + count / 2, count - count / 2);
    } else if (!result) {
        char *cause = text_of("%s: %s", run->sources.items[*draws % run->sources.count].path, error.message);
        count_draw(run, *draws, cause, 0);
        free(cause);
    }
    size_t left = result ? take_result(run, result, draws, count) : 0;
    augd_free(result);
    if (left)
        run_batch(run, draws, left);
}

static void *run_batches(void *context) {
    struct run *run = context;
    for (size_t first; (first = atomic_fetch_add(&run->next, run->batch)) < run->total;) {
        size_t count = run->total - first < run->batch ? run->total - first : run->batch;
        size_t *draws = checked(calloc(count, sizeof *draws));
        for (size_t i = 0; i < count; i++)
            draws[i] = first + i;
        run_batch(run, draws, count);
        free(draws);
    }
    return NULL;
}

static void run_threads(struct run *run) {
    pthread_t threads[MOST_THREADS];
    long cores = sysconf(_SC_NPROCESSORS_ONLN), count = 0;
    run->started_ns = run->drawn_ns = clock_ns();
    while (count < cores && count < MOST_THREADS - 1 &&
           pthread_create(&threads[count], NULL, run_batches, run) == 0)
        count++;
    run_batches(run);
    while (count)
        pthread_join(threads[--count], NULL);
}

static size_t summarise(const struct run *run) {
    size_t skipped = 0;
    if (run->drawn_ns != run->started_ns)
        fputs("\033[K", stderr);
    for (size_t i = 0; i < run->sources.count; i++) {
        if (run->causes[i]) {
            print(stderr, "skipped %s\n", run->causes[i]);
            skipped++;
        }
    }
    print(stdout, "Wrote %zu image%s to %s in %.1f s, with --seed %" PRIu64 ".\n", run->written,
          run->written == 1 ? "" : "s", run->options->output, (double)(clock_ns() - run->started_ns) / 1e9,
          run->options->seed);
    if (skipped)
        printf("Skipped %zu of %zu files.\n", skipped, run->sources.count);
    if (run->sources.ignored)
        printf("Passed over %zu not named as JPEG, PNG or WebP.\n", run->sources.ignored);
    return skipped;
}

int command_run(const struct options *options) {
    if (!options->output || !*options->output)
        die(EXIT_USAGE, "run needs --output: the folder to write to");
    if (options->has_tensor_form && !options->npy)
        die(EXIT_USAGE, "--dtype and --layout need --format npy");
    struct run run = {.options = options, .request = options->request, .lock = PTHREAD_MUTEX_INITIALIZER};
    run.sources = sources_find(options, 0, false);
    run.stems = choose_stems(&run.sources, options->output);
    run.saver = saver_create(&run.sources, options->overwrite);
    run.causes = checked(calloc(run.sources.count, sizeof *run.causes));
    run.copies = options->copies ? (size_t)options->copies : 1;
    run.batch = options->batch ? (size_t)options->batch : DEFAULT_BATCH;
    run.total = run.copies * run.sources.count;
    run.client = cli_connect(options);
    char *recipe = recipe_load(options, run.client, NULL);
    run.request.recipe = recipe;
    if (!options->npy)
        picture_prepare(&run.request, run.client);

    run_threads(&run);
    size_t skipped = summarise(&run);

    for (size_t i = 0; i < run.sources.count; i++) {
        free(run.stems[i]);
        free(run.causes[i]);
    }
    free(run.stems);
    free(run.causes);
    free(recipe);
    saver_free(&run.saver);
    sources_free(&run.sources);
    return !run.written ? EXIT_FAILURE : skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
}
