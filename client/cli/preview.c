// augctl preview and explain: a few draws of a few images, to look at or to read.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/picture.h"
#include "client/cli/recipe.h"
#include "client/cli/saving.h"
#include "client/cli/sheet.h"
#include "proto/bounds.h"

enum { SCENES = 3, MOST_ROWS = 16, DEFAULT_DRAWS = 7, MOST_DRAWS = 64 };

// Sample i is a draw of source i % count, so that a sample's neighbours in a mix are other images.
static struct augd_request draws_of(const struct options *options, const char *recipe,
                                    const struct source *const *sources, size_t count, size_t copies) {
    struct augd_request request = options->request;
    request.recipe = recipe;
    request.count = count * copies;
    struct augd_sample *samples = checked(calloc(request.count + 1, sizeof *samples));
    uint64_t *seeds = checked(calloc(request.count + 1, sizeof *seeds));
    for (size_t i = 0; i < request.count; i++) {
        samples[i] = sources[i % count]->sample;
        seeds[i] = source_seed(sources[i % count], options->seed, i / count);
    }
    request.samples = samples;
    request.seeds = seeds;
    return request;
}

static void free_draws(struct augd_request *request) {
    free((void *)request->samples);
    free((void *)request->seeds);
}

static augd_result *pictures_of(augd_client *client, struct augd_request request) {
    struct augd_error error;
    picture_prepare(&request, client);
    augd_result *result = augd_augment(client, &request, &error);
    if (!result)
        die(EXIT_FAILURE, "%s", error.message);
    free_draws(&request);
    return result;
}

struct rows {
    const struct source *sources[MOST_ROWS];
    augd_result *originals[MOST_ROWS];
    size_t count, tried;
};

// The first sources that can be decoded, each shrunk to a cell. A bad one would spoil those it is mixed with.
static struct rows choose_rows(const struct options *options, augd_client *client,
                               const struct sources *sources) {
    char *recipe = text_of("[{\"op\": \"letterbox\", \"size\": [%d, %d], \"fill\": %f}]", SHEET_CELL,
                           SHEET_CELL, SHEET_GREY / 255.0);
    struct rows rows = {0};
    for (; rows.tried < sources->count && rows.count < MOST_ROWS; rows.tried++) {
        const struct source *source = &sources->items[rows.tried];
        struct source whole = *source;
        whole.sample.has_region = false;
        augd_result *original =
            pictures_of(client, draws_of(options, recipe, &(const struct source *){&whole}, 1, 1));
        if (augd_outcome(original, 0)->status) {
            print(stderr, "skipped %s\n", augd_outcome(original, 0)->cause);
            augd_free(original);
        } else {
            rows.sources[rows.count] = source;
            rows.originals[rows.count++] = original;
        }
    }
    free(recipe);
    if (!rows.count)
        die(EXIT_FAILURE, "there is no image to show");
    return rows;
}

static void draw_cell(const struct augd_tensor *sheet, size_t row, int32_t column,
                      const struct augd_outcome *outcome, int32_t view) {
    struct augd_tensor picture = picture_of(outcome, view);
    sheet_draw(sheet, (int32_t)row, column, &picture, &outcome->views[view]);
    free(picture.data);
}

// Says what failed, once for each row, and returns how many views the rest have.
static int32_t report_draws(const augd_result *draws, size_t rows, bool *failed) {
    bool reported[MOST_ROWS] = {0};
    int32_t views = 0;
    for (size_t i = 0; i < augd_count(draws); i++) {
        const struct augd_outcome *outcome = augd_outcome(draws, i);
        views = outcome->status ? views : outcome->view_count;
        if (outcome->status && !reported[i % rows]) {
            print(stderr, "skipped %s\n", outcome->cause);
            *failed = reported[i % rows] = true;
        }
    }
    if (!views)
        die(EXIT_FAILURE, "every draw failed");
    return views;
}

static struct augd_tensor draw_sheet(const struct rows *rows, const augd_result *draws, int32_t copies,
                                     int32_t views) {
    struct augd_tensor sheet = sheet_create((int32_t)rows->count, 1 + copies * views);
    for (size_t row = 0; row < rows->count; row++) {
        draw_cell(&sheet, row, 0, augd_outcome(rows->originals[row], 0), 0);
        for (int32_t copy = 0; copy < copies; copy++) {
            const struct augd_outcome *outcome = augd_outcome(draws, (size_t)copy * rows->count + row);
            for (int32_t view = 0; view < outcome->view_count; view++)
                draw_cell(&sheet, row, 1 + copy * views + view, outcome, view);
        }
    }
    return sheet;
}

int command_preview(const struct options *options) {
    if (options->copies > MOST_DRAWS)
        die(EXIT_USAGE, "a sheet shows at most %d copies", MOST_DRAWS);
    struct sources sources = sources_find(options, SCENES, true);
    augd_client *client = cli_connect(options);
    char *recipe = recipe_load(options, client, NULL);
    struct rows rows = choose_rows(options, client, &sources);
    int32_t copies = options->copies ? options->copies : DEFAULT_DRAWS;
    augd_result *draws =
        pictures_of(client, draws_of(options, recipe, rows.sources, rows.count, (size_t)copies));
    bool failed = rows.count < rows.tried;
    int32_t views = report_draws(draws, rows.count, &failed);
    if (!options->copies)
        copies = (DEFAULT_DRAWS + views - 1) / views;

    struct augd_tensor sheet = draw_sheet(&rows, draws, copies, views);
    struct bytes png = encode_png(&sheet, true);
    // The default file is there to be written again and again.
    struct saver saver = saver_create(&sources, options->overwrite || !options->output);
    const char *path = options->output ? options->output : "preview.png";
    saver_write(&saver, path, png);
    print(stdout, "Wrote %s: %zu of %zu images, each beside its draws, with --seed %" PRIu64 ".\n", path,
          rows.count, sources.count, options->seed);

    saver_free(&saver);
    free(png.data);
    free(sheet.data);
    augd_free(draws);
    for (size_t row = 0; row < rows.count; row++)
        augd_free(rows.originals[row]);
    free(recipe);
    sources_free(&sources);
    return failed ? EXIT_SKIPPED : EXIT_SUCCESS;
}

static void print_explanation(json_t *explanation, const struct augd_request *request,
                              const struct sources *sources) {
    for (size_t i = 0; i < request->count; i++) {
        const json_t *sample = json_array_get(json_object_get(explanation, "samples"), i);
        if (json_object_get(sample, "error"))
            continue;
        print(stdout, "Sample %zu: %s, seed %" PRIu64 "\nDrawn recipe:\n", i,
              sources->items[i % sources->count].path, request->seeds[i]);
        print_steps(json_object_get(sample, "drawn"));
        print(stdout, "Plan:\n%s\n", string_at(sample, "plan"));
    }
    puts("As one batch on a GPU:");
    const char *name;
    json_t *count;
    json_object_foreach(json_object_get(explanation, "counts"), name, count) {
        print(stdout, "  %-16s %.0f\n", name, json_number_value(count));
    }
}

int command_explain(const struct options *options) {
    struct sources sources = sources_find(options, 1, false);
    size_t copies = options->copies ? (size_t)options->copies : 1, failed = 0;
    if (sources.count * copies > LIMIT_EXPLAINED)
        die(EXIT_USAGE, "%zu draws are over the limit of %d for explain", sources.count * copies,
            LIMIT_EXPLAINED);
    const struct source *each[LIMIT_EXPLAINED];
    for (size_t i = 0; i < sources.count; i++)
        each[i] = &sources.items[i];
    augd_client *client = cli_connect(options);
    char *recipe = recipe_load(options, client, NULL);
    struct augd_request request = draws_of(options, recipe, each, sources.count, copies);
    struct augd_error error;
    json_t *explanation = cli_json(augd_explain(client, &request, &error), &error);
    for (size_t i = 0; i < request.count; i++) {
        const char *cause = string_at(json_array_get(json_object_get(explanation, "samples"), i), "error");
        if (*cause)
            print(stderr, "skipped %s\n", cause);
        failed += *cause != '\0';
    }
    if (options->json) {
        print_json(explanation, JSON_INDENT(2));
        putchar('\n');
    } else if (failed < request.count) {
        print_explanation(explanation, &request, &sources);
    }
    json_decref(explanation);
    free_draws(&request);
    free(recipe);
    sources_free(&sources);
    return failed == request.count ? EXIT_FAILURE : failed ? EXIT_SKIPPED : EXIT_SUCCESS;
}
