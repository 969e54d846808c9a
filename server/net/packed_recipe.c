#include "server/net/packed_recipe.h"

#include <math.h>
#include <msgpack.h>
#include <string.h>

#include "proto/bounds.h"
#include "proto/error.h"

static json_t *refuse(struct augd_error *error, const char *what) {
    fail(error, AUGD_BAD_RECIPE, "a recipe cannot hold %s", what);
    return NULL;
}

static json_t *convert(const msgpack_object *value, struct augd_error *error);

static json_t *convert_text(const msgpack_object *value, struct augd_error *error) {
    const msgpack_object_str *text = &value->via.str;
    if (value->type != MSGPACK_OBJECT_STR)
        return refuse(error, "a key that is not a string");
    if (!text->size)
        return json_string("");
    json_t *string = memchr(text->ptr, 0, text->size) ? NULL : json_stringn(text->ptr, text->size);
    return string ? string : refuse(error, "a string with a zero byte or invalid UTF-8");
}

static json_t *convert_array(const msgpack_object_array *items, struct augd_error *error) {
    json_t *array = json_array();
    for (uint32_t i = 0; i < items->size; i++) {
        if (json_array_append_new(array, convert(&items->ptr[i], error)) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static bool add_member(json_t *object, const msgpack_object_kv *member, struct augd_error *error) {
    json_t *key = convert_text(&member->key, error);
    const char *name = json_string_value(key);
    bool added = false;
    if (name && json_object_get(object, name))
        fail(error, AUGD_BAD_RECIPE, "the recipe has a duplicate key \"%.64s\"", name);
    else if (name)
        added = json_object_set_new(object, name, convert(&member->val, error)) == 0;
    json_decref(key);
    return added;
}

static json_t *convert_map(const msgpack_object_map *members, struct augd_error *error) {
    json_t *object = json_object();
    for (uint32_t i = 0; i < members->size; i++) {
        if (!add_member(object, &members->ptr[i], error)) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static json_t *convert(const msgpack_object *value, struct augd_error *error) {
    switch (value->type) {
    case MSGPACK_OBJECT_NIL: return json_null();
    case MSGPACK_OBJECT_BOOLEAN: return json_boolean(value->via.boolean);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: return json_integer(value->via.i64);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return value->via.u64 <= INT64_MAX ? json_integer(value->via.i64)
                                           : refuse(error, "an integer of 2^63 or more");
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return isfinite(value->via.f64) ? json_real(value->via.f64) : refuse(error, "NaN or infinity");
    case MSGPACK_OBJECT_STR: return convert_text(value, error);
    case MSGPACK_OBJECT_ARRAY: return convert_array(&value->via.array, error);
    case MSGPACK_OBJECT_MAP: return convert_map(&value->via.map, error);
    default: return refuse(error, "binary or extension values");
    }
}

json_t *packed_recipe_to_json(const char *bytes, size_t size, struct augd_error *error) {
    if (size > LIMIT_RECIPE_BYTES) {
        fail(error, AUGD_OVER_LIMIT, "the recipe has %zu bytes; the limit is %d", size, LIMIT_RECIPE_BYTES);
        return NULL;
    }
    // What stands unless a more exact reason replaces it.
    fail(error, AUGD_NO_MEMORY, "the server has no memory for the recipe");
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    json_t *tree = NULL;
    if (msgpack_unpack_next(&unpacked, bytes, size, NULL) == MSGPACK_UNPACK_SUCCESS)
        tree = convert(&unpacked.data, error);
    msgpack_unpacked_destroy(&unpacked);
    return tree;
}
