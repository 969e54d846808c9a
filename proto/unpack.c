#include "proto/unpack.h"

#include <inttypes.h>
#include <stdarg.h>

#include "proto/error.h"
#include "proto/tensor.h"

// Far more than any memory, and far enough below 2^63 that sums of sizes cannot overflow.
#define MOST_TENSOR_BYTES 0x1p48
// Enough of an unknown word to recognise it in a message.
enum { QUOTED_BYTES = 40 };

void reader_fail(struct reader *reader, enum augd_status status, const char *format, ...) {
    if (reader->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    reader->failed = true;
    reader->error->status = status;
    vsnprintf(reader->error->message, sizeof reader->error->message, format, arguments);
    va_end(arguments);
}

struct field read_frame(struct reader *reader, const uint8_t *body, size_t size, msgpack_object *root) {
    struct field field = {NULL, "frame"};
    size_t values, offset = 0;
    reader->failed = !frame_scan(body, size, &values, reader->error);
    if (reader->failed)
        return field;
    // With as much again for the structs made from the values, most frames take one allocation.
    reader->bytes = values * sizeof *root;
    reader->zone = msgpack_zone_new(2 * values * sizeof *root + 256);
    if (!reader->zone ||
        msgpack_unpack((const char *)body, size, &offset, reader->zone, root) != MSGPACK_UNPACK_SUCCESS)
        reader_fail(reader, AUGD_NO_MEMORY, "out of memory for a frame of %zu values", values);
    else
        field.value = root;
    return field;
}

static void *allocate(struct reader *reader, size_t size) {
    reader->bytes += size;
    // msgpack-c aligns to four bytes only.
    uint8_t *memory = reader->failed ? NULL : msgpack_zone_malloc_no_align(reader->zone, size + 8);
    if (!memory) {
        reader_fail(reader, AUGD_NO_MEMORY, "out of memory for a frame");
        return NULL;
    }
    return memory + (-(uintptr_t)memory & 7);
}

void *reader_alloc(struct reader *reader, size_t count, size_t size) {
    void *memory = allocate(reader, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

static bool holds(struct reader *reader, struct field field, msgpack_object_type type, const char *expected) {
    if (!field.value || reader->failed)
        return false;
    if (field.value->type != type)
        reader_fail(reader, AUGD_BAD_REQUEST, "'%s' must be %s", field.name, expected);
    return !reader->failed;
}

static void fail_unknown(struct reader *reader, const char *what, struct field field, msgpack_object_str word,
                         const struct names *names) {
    char known[256];
    names_list(names, known, sizeof known);
    reader_fail(reader, AUGD_BAD_REQUEST, "'%s' has the unknown %s '%.*s': use %s", field.name, what,
                (int)(word.size < QUOTED_BYTES ? word.size : QUOTED_BYTES), word.ptr, known);
}

void read_map(struct reader *reader, struct field map, const struct names *keys, struct field *fields) {
    for (int i = 0; i < keys->count; i++)
        fields[i] = (struct field){NULL, keys->text[i]};
    if (!holds(reader, map, MSGPACK_OBJECT_MAP, "a map"))
        return;
    for (uint32_t i = 0; i < map.value->via.map.size; i++) {
        const msgpack_object_kv *pair = &map.value->via.map.ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_STR) {
            reader_fail(reader, AUGD_BAD_REQUEST, "the keys of '%s' must be strings", map.name);
            continue;
        }
        int found = names_find(keys, pair->key.via.str.ptr, pair->key.via.str.size);
        if (found < 0 && reader->strict && !reader->failed)
            fail_unknown(reader, "key", map, pair->key.via.str, keys);
        else if (found >= 0 && fields[found].value)
            reader_fail(reader, AUGD_BAD_REQUEST, "'%s' is given twice", fields[found].name);
        else if (found >= 0 && pair->val.type != MSGPACK_OBJECT_NIL)
            fields[found].value = &pair->val;
    }
}

struct field read_required(struct reader *reader, struct field field) {
    if (!field.value)
        reader_fail(reader, AUGD_BAD_REQUEST, "'%s' is missing", field.name);
    return field;
}

size_t read_count(struct reader *reader, struct field field, size_t most) {
    if (!holds(reader, field, MSGPACK_OBJECT_ARRAY, "an array"))
        return 0;
    if (field.value->via.array.size <= most)
        return field.value->via.array.size;
    reader_fail(reader, AUGD_OVER_LIMIT, "'%s' has %" PRIu32 " items, over the limit of %zu", field.name,
                field.value->via.array.size, most);
    return 0;
}

bool read_bool(struct reader *reader, struct field field) {
    return holds(reader, field, MSGPACK_OBJECT_BOOLEAN, "true or false") && field.value->via.boolean;
}

uint64_t read_uint(struct reader *reader, struct field field, uint64_t most) {
    if (!holds(reader, field, MSGPACK_OBJECT_POSITIVE_INTEGER, "an integer that is not negative"))
        return 0;
    if (field.value->via.u64 <= most)
        return field.value->via.u64;
    reader_fail(reader, AUGD_BAD_REQUEST, "'%s' must be at most %" PRIu64, field.name, most);
    return 0;
}

int32_t read_int32(struct reader *reader, struct field field) {
    if (field.value && field.value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER &&
        field.value->via.i64 >= INT32_MIN)
        return (int32_t)field.value->via.i64;
    return (int32_t)read_uint(reader, field, INT32_MAX);
}

int read_name(struct reader *reader, struct field field, const struct names *names, int absent) {
    if (!holds(reader, field, MSGPACK_OBJECT_STR, "a string"))
        return absent;
    int found = names_find(names, field.value->via.str.ptr, field.value->via.str.size);
    if (found < 0)
        fail_unknown(reader, "value", field, field.value->via.str, names);
    return found < 0 ? absent : found;
}

static void *copy(struct reader *reader, const void *data, size_t size) {
    char *memory = allocate(reader, size + 1);
    if (!memory)
        return NULL;
    memory[size] = '\0';
    return size ? memcpy(memory, data, size) : memory;
}

const char *read_text(struct reader *reader, struct field field) {
    if (!holds(reader, field, MSGPACK_OBJECT_STR, "a string"))
        return NULL;
    return copy(reader, field.value->via.str.ptr, field.value->via.str.size);
}

const void *read_bytes(struct reader *reader, struct field field, size_t *size) {
    *size = 0;
    if (!holds(reader, field, MSGPACK_OBJECT_BIN, "a bin"))
        return NULL;
    *size = field.value->via.bin.size;
    return *size ? field.value->via.bin.ptr : "";
}

const void *read_rows(struct reader *reader, struct field field, size_t row_bytes, int32_t *rows) {
    size_t size;
    const void *data = read_bytes(reader, field, &size);
    if (!data)
        return NULL;
    if (rows && size % row_bytes == 0)
        *rows = (int32_t)(size / row_bytes);
    else if (size != row_bytes)
        reader_fail(reader, AUGD_BAD_REQUEST, "'%s' has %zu bytes, but must have %s%zu", field.name, size,
                    rows ? "a multiple of " : "", row_bytes);
    return copy(reader, data, size);
}

// Reads two sides, or up to `most`, and returns how many.
static size_t read_shape(struct reader *reader, struct field shape, size_t most, size_t item_bytes,
                         int32_t *sides) {
    size_t count = read_count(reader, read_required(reader, shape), SIZE_MAX);
    if (count < 2 || count > most) {
        reader_fail(reader, AUGD_BAD_REQUEST, "'%s' cannot have %zu sides", shape.name, count);
        return 0;
    }
    double bytes = (double)item_bytes;
    for (size_t i = 0; i < count; i++) {
        sides[i] = (int32_t)read_uint(reader, item(shape, i), INT32_MAX);
        bytes *= sides[i] ? sides[i] : 1;
    }
    if (bytes > MOST_TENSOR_BYTES)
        reader_fail(reader, AUGD_OVER_LIMIT, "'%s' is larger than any memory", shape.name);
    return count;
}

struct augd_tensor read_tensor_form(struct reader *reader, struct field dtype, struct field layout,
                                    struct field shape) {
    enum augd_type type = read_name(reader, dtype, &TYPE_NAMES, AUGD_UINT8);
    enum augd_layout order = read_name(reader, layout, &LAYOUT_NAMES, AUGD_HWC);
    int32_t sides[3] = {0, 0, 1};
    size_t count = read_shape(reader, shape, 3, type_size(type), sides);
    if (reader->failed)
        return (struct augd_tensor){0};
    if (count == 3 && order == AUGD_CHW)
        return tensor_packed(NULL, type, sides[1], sides[2], sides[0], order);
    return tensor_packed(NULL, type, sides[0], sides[1], sides[2], order);
}

const float *read_keypoints(struct reader *reader, struct field values, struct field shape, int32_t *sets,
                            int32_t *per_set) {
    if (!values.value)
        return NULL;
    int32_t sides[2] = {0};
    read_shape(reader, shape, 2, 3 * sizeof(float), sides);
    *sets = sides[0];
    *per_set = sides[1];
    return read_rows(reader, values, (size_t)sides[0] * (size_t)sides[1] * 3 * sizeof(float), NULL);
}
