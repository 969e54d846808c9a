#include "server/sched/recipes.h"

#include <stdlib.h>
#include <string.h>

// Kept recipes are not counted against --memory. Presets take a small part of this.
enum { LARGEST_KEPT = 256 << 10 };

struct recipe *recipes_parse(const struct recipes *recipes, const struct recipe_source *source,
                             struct augd_error *error) {
    if (!source->packed)
        return recipe_from_text(source->bytes, source->size, error);
    json_t *steps = recipes->unpack(source->bytes, source->size, error);
    struct recipe *recipe = steps ? recipe_from_json(steps, error) : NULL;
    json_decref(steps);
    return recipe;
}

// Overwrites the entry at `vacant`.
static void put_first(struct recipes *recipes, struct kept_recipe entry, size_t vacant) {
    memmove(recipes->kept + 1, recipes->kept, vacant * sizeof entry);
    recipes->kept[0] = entry;
}

const struct recipe *recipes_find(struct recipes *recipes, const struct recipe_source *source) {
    for (size_t i = 0; i < KEPT_RECIPES && recipes->kept[i].recipe; i++) {
        struct kept_recipe entry = recipes->kept[i];
        if (entry.size == source->size && entry.packed == source->packed &&
            memcmp(entry.bytes, source->bytes, entry.size) == 0) {
            put_first(recipes, entry, i);
            return entry.recipe;
        }
    }
    return NULL;
}

static void drop(struct kept_recipe *entry) {
    free(entry->bytes);
    if (entry->recipe)
        recipe_free(entry->recipe);
}

void recipes_keep(struct recipes *recipes, const struct recipe_source *source, struct recipe *recipe) {
    char *bytes = source->size + recipe_bytes(recipe) <= LARGEST_KEPT ? malloc(source->size) : NULL;
    if (!bytes) {
        recipe_free(recipe);
        return;
    }
    memcpy(bytes, source->bytes, source->size);
    drop(&recipes->kept[KEPT_RECIPES - 1]);
    put_first(recipes, (struct kept_recipe){bytes, source->size, source->packed, recipe}, KEPT_RECIPES - 1);
}

void recipes_free(struct recipes *recipes) {
    for (size_t i = 0; i < KEPT_RECIPES; i++)
        drop(&recipes->kept[i]);
}
