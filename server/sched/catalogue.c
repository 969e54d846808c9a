// The op table and the presets, as clients get them.
#include "server/recipe/recipe.h"
#include "server/sched/sched.h"

json_t *sched_ops(void) {
    json_t *catalogue = recipe_catalogue();
    json_t *ops = json_incref(json_object_get(catalogue, "ops"));
    json_decref(catalogue);
    return ops;
}

json_t *sched_presets(void) {
    json_t *catalogue = recipe_catalogue();
    json_t *presets = catalogue ? json_object() : NULL;
    const json_t *listed = json_object_get(catalogue, "presets");
    for (size_t i = 0; presets && i < json_array_size(listed); i++) {
        const json_t *preset = json_array_get(listed, i);
        json_t *entry = json_pack("{sOsO}", "doc", json_object_get(preset, "doc"), "recipe",
                                  json_object_get(preset, "steps"));
        if (json_object_set_new(presets, json_string_value(json_object_get(preset, "name")), entry) != 0) {
            json_decref(presets);
            presets = NULL;
        }
    }
    json_decref(catalogue);
    return presets;
}
