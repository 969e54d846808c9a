// One worker's parsed recipes, found by their bytes: a training job sends the same one with every batch.
#pragma once

#include "server/recipe/recipe.h"
#include "server/sched/sched.h"

enum { KEPT_RECIPES = 16 };

struct recipes {
    json_t *(*unpack)(const char *bytes, size_t size, struct augd_error *error);
    struct kept_recipe {
        char *bytes;
        size_t size;
        bool packed;
        struct recipe *recipe;
    } kept[KEPT_RECIPES]; // the last used first
};

// The caller frees it, or hands it to recipes_keep().
struct recipe *recipes_parse(const struct recipes *recipes, const struct recipe_source *source,
                             struct augd_error *error);
// The recipe stays the cache's. NULL if it has none with these bytes.
const struct recipe *recipes_find(struct recipes *recipes, const struct recipe_source *source);
// Takes a recipe over, and may free it at once.
void recipes_keep(struct recipes *recipes, const struct recipe_source *source, struct recipe *recipe);
void recipes_free(struct recipes *recipes);
