#include "proto/reply.h"

#include "proto/bounds.h"
#include "proto/error.h"
#include "proto/pack.h"
#include "proto/tensor.h"
#include "proto/unpack.h"

static const char *const KINDS[] = {
    [REPLY_HELLO] = "hello",   [REPLY_ERROR] = "error", [REPLY_RESULTS] = "results",
    [REPLY_ANGLES] = "angles", [REPLY_JSON] = "json",   [REPLY_REGION] = "region",
    [REPLY_RETIRE] = "retire",
};

static void pack_tensor(struct packer *packer, const struct augd_tensor *tensor,
                        const struct output_memory *memory) {
    struct map map = pack_map(packer);
    size_t size = tensor_bytes(tensor);
    pack_tensor_form(map, tensor);
    pack_uint(pack_key(map, "offset"), size ? (uint64_t)((uint8_t *)tensor->data - memory->base) : 0);
    if (!memory->region)
        pack_pixels(pack_key(map, "data"), tensor->data, size);
}

static void pack_rows(struct map map, const char *name, const void *rows, int32_t count, size_t row_bytes) {
    if (rows)
        pack_bytes(pack_key(map, name), rows, (size_t)count * row_bytes);
}

static void pack_output(struct packer *packer, const struct augd_output *output,
                        const struct output_memory *memory) {
    struct map map = pack_map(packer);
    pack_tensor(pack_key(map, "image"), &output->image, memory);
    if (output->mask_kind)
        pack_tensor(pack_key(map, output->mask_kind == AUGD_SEMANTIC_MASK ? "mask" : "instances"),
                    &output->mask, memory);
    pack_targets(map, output->boxes, output->box_count, output->keypoints, output->keypoint_sets,
                 output->keypoints_per_set);
    pack_rows(map, "kept", output->kept, output->kept_count, sizeof(int32_t));
    pack_rows(map, "kept_from", output->kept_from, output->kept_count, sizeof(int32_t));
    pack_rows(map, "matrix", output->matrix, 9, sizeof(double));
    pack_rows(map, "partners", output->partners, output->partner_count, sizeof(int32_t));
    pack_rows(map, "lambda", output->lambda, 1, sizeof(double));
    pack_rows(map, "angles", output->angles, output->angle_count, sizeof(double));
    pack_rows(map, "letterbox", output->letterbox, 3, sizeof(double));
}

static void pack_failure(struct map map, enum augd_status status, const char *message) {
    pack_text(pack_key(map, "status"), STATUS_NAMES.text[status]);
    pack_valid_text(pack_key(map, "message"), message);
}

static void pack_outcome(struct packer *packer, const struct augd_outcome *outcome,
                         const struct output_memory *memory) {
    struct map map = pack_map(packer);
    pack_uint(pack_key(map, "index"), (uint64_t)outcome->index);
    if (outcome->status) {
        pack_failure(map, outcome->status, outcome->cause);
        if (outcome->for_partner)
            pack_true(pack_key(map, "for_partner"));
        return;
    }
    if (outcome->drawn)
        pack_valid_text(pack_key(map, "drawn"), outcome->drawn);
    pack_array(pack_key(map, "views"), (size_t)outcome->view_count);
    for (int32_t view = 0; view < outcome->view_count; view++)
        pack_output(packer, &outcome->views[view], memory);
}

static void pack_results(struct map map, const struct results *results) {
    if (results->done)
        pack_true(pack_key(map, "done"));
    if (results->memory.region)
        pack_uint(pack_key(map, "region"), results->memory.region);
    pack_uint(pack_key(map, "size"), results->memory.size);
    pack_array(pack_key(map, "samples"), results->count);
    for (size_t i = 0; i < results->count; i++)
        pack_outcome(map.packer, &results->outcomes[i], &results->memory);
}

void reply_pack(struct packer *packer, const struct reply *reply) {
    struct map map = pack_frame(packer, KINDS[reply->kind], reply->id);
    switch (reply->kind) {
    case REPLY_HELLO:
        pack_uint(pack_key(map, "version"), reply->hello.version);
        pack_uint(pack_key(map, "regions"), reply->hello.regions);
        pack_uint(pack_key(map, "region_bytes"), reply->hello.region_bytes);
        pack_uint(pack_key(map, "frame_bytes"),
                  reply->hello.frame_bytes ? reply->hello.frame_bytes : LIMIT_FRAME_BYTES);
        break;
    case REPLY_ERROR: pack_failure(map, reply->error.status, reply->error.message); break;
    case REPLY_RESULTS: pack_results(map, &reply->results); break;
    case REPLY_ANGLES:
        pack_bytes(pack_key(map, "angles"), reply->angles.values, reply->angles.count * sizeof(float));
        break;
    case REPLY_JSON: pack_valid_text(pack_key(map, "json"), reply->json); break;
    case REPLY_REGION:
        pack_uint(pack_key(map, "region"), reply->region.id);
        pack_uint(pack_key(map, "size"), reply->region.size);
        break;
    case REPLY_RETIRE: pack_uint(pack_key(map, "region"), reply->region.id); break;
    }
    pack_frame_end(packer);
}

// Each list of keys is followed by their positions in it.
static const char *const TENSOR_KEYS[] = {"dtype", "layout", "shape", "offset", "data"};
enum { DTYPE, LAYOUT, SHAPE, OFFSET, DATA, TENSOR_FIELDS };

static const char *const OUTPUT_KEYS[] = {"image",           "mask",   "instances", "boxes",  "keypoints",
                                          "keypoints_shape", "kept",   "kept_from", "matrix", "partners",
                                          "lambda",          "angles", "letterbox"};
enum {
    IMAGE,
    MASK,
    INSTANCES,
    BOXES,
    KEYPOINTS,
    KEYPOINTS_SHAPE,
    KEPT,
    KEPT_FROM,
    MATRIX,
    PARTNERS,
    LAMBDA,
    OUTPUT_ANGLES,
    LETTERBOX,
    OUTPUT_FIELDS
};

static const char *const OUTCOME_KEYS[] = {"index", "views", "drawn", "status", "message", "for_partner"};
enum { INDEX, VIEWS, DRAWN, OUTCOME_STATUS, OUTCOME_MESSAGE, FOR_PARTNER, OUTCOME_FIELDS };

static const char *const REPLY_KEYS[] = {"type",         "id",          "done",    "region",  "size",
                                         "samples",      "status",      "message", "version", "regions",
                                         "region_bytes", "frame_bytes", "angles",  "json"};
enum {
    TYPE,
    ID,
    DONE,
    REGION,
    SIZE,
    SAMPLES,
    STATUS,
    MESSAGE,
    VERSION,
    REGIONS,
    REGION_BYTES,
    FRAME_BYTES,
    ANGLES,
    JSON,
    REPLY_FIELDS
};

static void read_tensor(struct reader *reader, struct field field, const struct output_memory *memory,
                        struct augd_tensor *tensor, struct tensor_place *place) {
    struct field fields[TENSOR_FIELDS];
    read_map(reader, field, &(struct names)NAMES(TENSOR_KEYS), fields);
    *tensor = read_tensor_form(reader, fields[DTYPE], fields[LAYOUT], fields[SHAPE]);
    place->offset = read_uint(reader, read_required(reader, fields[OFFSET]), memory->size);
    size_t size = tensor_bytes(tensor), sent = size;
    if (!memory->region)
        place->pixels = read_bytes(reader, read_required(reader, fields[DATA]), &sent);
    if (size != sent || size > memory->size - place->offset)
        reader_fail(reader, AUGD_BAD_REQUEST, "'%s' does not fit its data or the output memory", field.name);
}

static void read_output(struct reader *reader, struct field field, const struct output_memory *memory,
                        struct augd_output *output, struct output_place *place) {
    struct field fields[OUTPUT_FIELDS];
    read_map(reader, field, &(struct names)NAMES(OUTPUT_KEYS), fields);
    read_tensor(reader, read_required(reader, fields[IMAGE]), memory, &output->image, &place->image);
    if (field.value->via.map.size == 1)
        return;
    if (fields[MASK].value || fields[INSTANCES].value) {
        output->mask_kind = fields[MASK].value ? AUGD_SEMANTIC_MASK : AUGD_INSTANCE_MASKS;
        read_tensor(reader, fields[fields[MASK].value ? MASK : INSTANCES], memory, &output->mask,
                    &place->mask);
    }
    output->boxes = read_rows(reader, fields[BOXES], 4 * sizeof(float), &output->box_count);
    output->keypoints = read_keypoints(reader, fields[KEYPOINTS], fields[KEYPOINTS_SHAPE],
                                       &output->keypoint_sets, &output->keypoints_per_set);
    output->kept = read_rows(reader, fields[KEPT], sizeof(int32_t), &output->kept_count);
    output->kept_from =
        read_rows(reader, fields[KEPT_FROM], (size_t)output->kept_count * sizeof(int32_t), NULL);
    output->matrix = read_rows(reader, fields[MATRIX], 9 * sizeof(double), NULL);
    output->partners = read_rows(reader, fields[PARTNERS], sizeof(int32_t), &output->partner_count);
    output->lambda = read_rows(reader, fields[LAMBDA], sizeof(double), NULL);
    output->angles = read_rows(reader, fields[OUTPUT_ANGLES], sizeof(double), &output->angle_count);
    output->letterbox = read_rows(reader, fields[LETTERBOX], 3 * sizeof(double), NULL);
}

static const char *read_failure(struct reader *reader, struct field name, struct field message,
                                enum augd_status *status) {
    const char *text = read_text(reader, read_required(reader, name));
    int found = text ? names_find(&STATUS_NAMES, text, strlen(text)) : -1;
    // A later server may know more ways to fail.
    *status = found > AUGD_OK ? (enum augd_status)found : AUGD_BAD_REQUEST;
    return read_text(reader, read_required(reader, message));
}

static void read_outcome(struct reader *reader, struct field field, const struct output_memory *memory,
                         struct augd_outcome *outcome, struct output_place **places) {
    struct field fields[OUTCOME_FIELDS];
    read_map(reader, field, &(struct names)NAMES(OUTCOME_KEYS), fields);
    outcome->index = (int32_t)read_uint(reader, read_required(reader, fields[INDEX]), LIMIT_SAMPLES - 1);
    if (fields[OUTCOME_STATUS].value) {
        outcome->cause =
            read_failure(reader, fields[OUTCOME_STATUS], fields[OUTCOME_MESSAGE], &outcome->status);
        outcome->for_partner = read_bool(reader, fields[FOR_PARTNER]);
        return;
    }
    outcome->drawn = read_text(reader, fields[DRAWN]);
    size_t count = read_count(reader, read_required(reader, fields[VIEWS]), LIMIT_SAMPLES);
    struct augd_output *views = reader_alloc(reader, count, sizeof *views);
    *places = reader_alloc(reader, count, sizeof **places);
    for (size_t view = 0; view < count && !reader->failed; view++)
        read_output(reader, item(fields[VIEWS], view), memory, &views[view], &(*places)[view]);
    outcome->views = views;
    outcome->view_count = (int32_t)count;
}

static struct results read_results(struct reader *reader, const struct field *fields) {
    struct results results = {.done = read_bool(reader, fields[DONE])};
    results.memory.region = (uint32_t)read_uint(reader, fields[REGION], UINT32_MAX);
    results.memory.size = read_uint(reader, fields[SIZE], PTRDIFF_MAX);
    results.count = read_count(reader, fields[SAMPLES], LIMIT_SAMPLES);
    struct augd_outcome *outcomes = reader_alloc(reader, results.count, sizeof *outcomes);
    results.places = reader_alloc(reader, results.count, sizeof *results.places);
    for (size_t i = 0; i < results.count && !reader->failed; i++)
        read_outcome(reader, item(fields[SAMPLES], i), &results.memory, &outcomes[i], &results.places[i]);
    results.outcomes = outcomes;
    return results;
}

static void read_reply(struct reader *reader, const struct field *fields, struct reply *reply) {
    switch (reply->kind) {
    case REPLY_HELLO:
        reply->hello.version =
            (uint32_t)read_uint(reader, read_required(reader, fields[VERSION]), UINT32_MAX);
        reply->hello.regions = (uint32_t)read_uint(reader, fields[REGIONS], UINT32_MAX);
        reply->hello.region_bytes = read_uint(reader, fields[REGION_BYTES], UINT64_MAX);
        reply->hello.frame_bytes = read_uint(reader, read_required(reader, fields[FRAME_BYTES]), UINT32_MAX);
        break;
    case REPLY_ERROR: {
        enum augd_status status;
        const char *message = read_failure(reader, fields[STATUS], fields[MESSAGE], &status);
        fail(&reply->error, status, "%s", message ? message : "");
        break;
    }
    case REPLY_RESULTS: reply->results = read_results(reader, fields); break;
    case REPLY_ANGLES: {
        int32_t count = 0;
        reply->angles.values =
            read_rows(reader, read_required(reader, fields[ANGLES]), sizeof(float), &count);
        reply->angles.count = (size_t)count;
        break;
    }
    case REPLY_JSON: reply->json = read_text(reader, read_required(reader, fields[JSON])); break;
    case REPLY_REGION:
    case REPLY_RETIRE:
        reply->region.id = (uint32_t)read_uint(reader, read_required(reader, fields[REGION]), UINT32_MAX);
        reply->region.size = read_uint(reader, fields[SIZE], PTRDIFF_MAX);
        break;
    }
}

bool reply_unpack(struct reply *reply, const uint8_t *body, size_t size, struct augd_error *error) {
    struct reader reader = {.error = error};
    msgpack_object root;
    struct field fields[REPLY_FIELDS];
    read_map(&reader, read_frame(&reader, body, size, &root), &(struct names)NAMES(REPLY_KEYS), fields);
    *reply = (struct reply){.zone = reader.zone};
    reply->kind =
        read_name(&reader, read_required(&reader, fields[TYPE]), &(struct names)NAMES(KINDS), REPLY_ERROR);
    reply->id = read_uint(&reader, fields[ID], UINT64_MAX);
    read_reply(&reader, fields, reply);
    if (reader.failed)
        reply_free(reply);
    return !reader.failed;
}

void reply_free(struct reply *reply) {
    msgpack_zone_free(reply->zone);
    reply->zone = NULL;
}
