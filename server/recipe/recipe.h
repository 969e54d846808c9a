// Recipes: parsing, and drawing a request's samples into a graph. Nothing here blocks or keeps global
// state. A parsed recipe is immutable, so any number of threads may draw from it at once.
#pragma once

#include <jansson.h>

#include "server/plan/graph.h"

struct recipe;

// Both return NULL and fill `error` on failure, and keep nothing of their argument.
// `text` is JSON or a preset's name; it needs no terminator.
struct recipe *recipe_from_text(const char *text, size_t length, struct augd_error *error);
struct recipe *recipe_from_json(const json_t *steps, struct augd_error *error);
void recipe_free(struct recipe *recipe);
size_t recipe_bytes(const struct recipe *recipe); // of memory held

// How many views its `views` step makes; 0 without one (a sample then has one output).
int32_t recipe_views(const struct recipe *recipe);
// Whether any step may clamp to 0..1, so that a float image with a maximum above 2 must fail.
bool recipe_clamps(const struct recipe *recipe);
bool recipe_mixes(const struct recipe *recipe);
// Refuses uint8 output from a recipe that normalises.
bool recipe_check_output(const struct recipe *recipe, enum augd_type type, struct augd_error *error);

struct draw_input {
    const struct recipe *recipe; // the request's, or this sample's own for replay
    node_ref image;              // from graph_input(); NO_NODE for a sample that has already failed
    bool integer;                // whether its pixels are integers, and so lie in 0..1
    bool replay;                 // the recipe is a drawn one, which already holds the crop to any region
    uint64_t seed;
    const float *region; // x1, y1, x2, y2, or NULL
};

struct draw_request {
    const struct draw_input *inputs;
    int32_t count;
    int32_t frames; // consecutive samples that share the first one's draw; divides `count`; 0 means 1
    bool record;
};

// Everything here lives in the arena, except `drawn`.
struct drawn_sample {
    // Why drawing failed, or NULL. A sample that came without an image has neither this nor `roots`.
    const struct augd_error *error;
    bool for_partner;      // only because a sample that it mixes with failed
    const node_ref *roots; // one a view; NULL for a failed sample
    int32_t root_count;

    // Every other sample whose pixels this one reads, also through a partner. If one fails, so must this.
    const int32_t *sources;
    int32_t source_count;
    // The last mixup or cutmix: this sample's label weighs `lambda` and the partner's 1 - lambda.
    // Without one, the sample's own index and 1.
    int32_t partner;
    float lambda;

    // One a view: NULL, or the last letterbox's ratio and then its padding on the left and on top.
    const double **letterboxes;

    json_t *drawn; // with `record`, unless it failed; the caller releases it
};

// Fills samples[0 .. count). Failures, running out of memory included, are per sample. False, with nothing to
// release, only when the whole request is too much to draw. Recorded JSON counts towards the arena's limit.
bool recipe_draw(const struct draw_request *request, struct graph *graph, struct arena *arena,
                 struct drawn_sample *samples, struct augd_error *error);

// A new reference, or NULL without memory:
// {"ops": [{"name", "family", "doc", "p", "parameters": [{"name", "type", "doc", and where they apply
//   "required": true, "default", "minimum", "maximum", "choices"}]}],
//  "presets": [{"name", "doc", "steps"}]}
json_t *recipe_catalogue(void);
