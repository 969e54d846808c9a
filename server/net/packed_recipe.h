// Recipes that arrive as msgpack become the same trees as those that arrive as JSON text.
#pragma once

#include <jansson.h>

#include "proto/augd_types.h"

// `bytes` is one value from a frame that has passed frame_scan(). A new reference, or NULL.
json_t *packed_recipe_to_json(const char *bytes, size_t size, struct augd_error *error);
