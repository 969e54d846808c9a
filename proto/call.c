#include "proto/call.h"

#include "proto/bounds.h"
#include "proto/error.h"
#include "proto/pack.h"
#include "proto/tensor.h"
#include "proto/unpack.h"

static const char *const KINDS[] = {
    [CALL_HELLO] = "hello",     [CALL_AUGMENT] = "augment",
    [CALL_EXPLAIN] = "explain", [CALL_PEAK_ANGLES] = "peak_angles",
    [CALL_STATS] = "stats",     [CALL_OPS] = "ops",
    [CALL_PRESETS] = "presets", [CALL_REGION] = "region",
    [CALL_RELEASE] = "release", [CALL_CANCEL] = "cancel",
};

static void pack_image(struct packer *packer, const struct augd_image *image,
                       const struct region_map *regions) {
    struct map map = pack_map(packer);
    const void *data = image->encoded ? image->encoded : image->tensor.data;
    size_t size = image->encoded ? image->encoded_size : tensor_bytes(&image->tensor);
    if (!image->encoded)
        pack_tensor_form(map, &image->tensor);
    uint64_t offset;
    uint32_t region = regions && size ? regions->find(regions->context, data, size, &offset) : 0;
    if (region) {
        pack_array(pack_key(map, "shared"), 3);
        pack_uint(packer, region);
        pack_uint(packer, offset);
        pack_uint(packer, size);
    } else {
        pack_pixels(pack_key(map, "data"), data, size);
    }
}

static void pack_sample(struct packer *packer, const struct augd_sample *sample,
                        const struct region_map *regions) {
    struct map map = pack_map(packer);
    pack_image(pack_key(map, "image"), &sample->image, regions);
    if (sample->name)
        pack_text(pack_key(map, "name"), sample->name);
    if (sample->drawn)
        pack_text(pack_key(map, "drawn"), sample->drawn);
    if (sample->mask_kind)
        pack_image(pack_key(map, sample->mask_kind == AUGD_SEMANTIC_MASK ? "mask" : "instances"),
                   &sample->mask, regions);
    pack_targets(map, sample->boxes, sample->box_count, sample->keypoints, sample->keypoint_sets,
                 sample->keypoints_per_set);
    if (sample->has_region)
        pack_bytes(pack_key(map, "region"), sample->region, sizeof sample->region);
}

static void pack_request(struct map map, const struct augd_request *request,
                         const struct region_map *regions) {
    if (request->recipe)
        pack_text(pack_key(map, "recipe"), request->recipe);
    if (request->type)
        pack_text(pack_key(map, "dtype"), TYPE_NAMES.text[request->type]);
    if (request->layout)
        pack_text(pack_key(map, "layout"), LAYOUT_NAMES.text[request->layout]);
    if (request->decode)
        pack_text(pack_key(map, "decode"), DECODE_NAMES.text[request->decode]);
    if (request->exif)
        pack_text(pack_key(map, "exif"), EXIF_NAMES.text[request->exif]);
    if (request->frames)
        pack_int(pack_key(map, "frames"), request->frames);
    if (request->deadline_ms)
        pack_int(pack_key(map, "deadline_ms"), request->deadline_ms);
    if (request->has_mask_fill)
        pack_int(pack_key(map, "mask_fill"), request->mask_fill);
    if (request->record)
        pack_true(pack_key(map, "record"));
    if (request->matrices)
        pack_true(pack_key(map, "matrices"));
    pack_array(pack_key(map, "seeds"), request->count);
    for (size_t i = 0; i < request->count; i++)
        pack_uint(map.packer, request->seeds[i]);
    pack_array(pack_key(map, "samples"), request->count);
    for (size_t i = 0; i < request->count; i++)
        pack_sample(map.packer, &request->samples[i], regions);
}

static void pack_region_list(struct map map, const char *name, struct region_list list) {
    if (list.count)
        pack_array(pack_key(map, name), list.count);
    for (size_t i = 0; i < list.count; i++)
        pack_uint(map.packer, list.ids[i]);
}

void call_pack(struct packer *packer, const struct call *call, const struct region_map *regions) {
    struct map map = pack_frame(packer, KINDS[call->kind], call->id);
    switch (call->kind) {
    case CALL_HELLO:
        pack_uint(pack_key(map, "version"), call->hello.version);
        if (call->hello.shared)
            pack_true(pack_key(map, "shared"));
        break;
    case CALL_AUGMENT:
    case CALL_EXPLAIN: pack_request(map, &call->request.asked, regions); break;
    case CALL_PEAK_ANGLES:
        pack_uint(pack_key(map, "bins"), call->histograms.bins);
        pack_bytes(pack_key(map, "histograms"), call->histograms.values,
                   call->histograms.rows * call->histograms.bins * sizeof(float));
        break;
    case CALL_REGION: pack_uint(pack_key(map, "size"), call->region_size); break;
    case CALL_RELEASE:
        pack_region_list(map, "reuse", call->release.reuse);
        pack_region_list(map, "drop", call->release.drop);
        break;
    default: break;
    }
    pack_frame_end(packer);
}

// Each list of keys is followed by their positions in it.
static const char *const IMAGE_KEYS[] = {"dtype", "layout", "shape", "shared", "data"};
enum { IMAGE_DTYPE, IMAGE_LAYOUT, IMAGE_SHAPE, IMAGE_SHARED, IMAGE_DATA, IMAGE_FIELDS };

static const char *const SAMPLE_KEYS[] = {"image", "name",      "drawn",           "mask",  "instances",
                                          "boxes", "keypoints", "keypoints_shape", "region"};
enum { IMAGE, NAME, DRAWN, MASK, INSTANCES, BOXES, KEYPOINTS, KEYPOINTS_SHAPE, SUBJECT, SAMPLE_FIELDS };

static const char *const CALL_KEYS[] = {"type",   "id",       "samples", "seeds",  "recipe",      "dtype",
                                        "layout", "decode",   "exif",    "frames", "deadline_ms", "mask_fill",
                                        "record", "matrices", "version", "shared", "histograms",  "bins",
                                        "size",   "reuse",    "drop"};
enum {
    TYPE,
    ID,
    SAMPLES,
    SEEDS,
    RECIPE,
    DTYPE,
    LAYOUT,
    DECODE,
    EXIF,
    FRAMES,
    DEADLINE,
    MASK_FILL,
    RECORD,
    MATRICES,
    VERSION,
    SHARED,
    HISTOGRAMS,
    BINS,
    SIZE,
    REUSE,
    DROP,
    CALL_FIELDS
};

struct request_reader {
    struct reader *reader;
    const struct region_map *regions;
    bool shared_inputs;
};

static const void *read_shared(struct request_reader *state, struct field place, size_t *size) {
    struct reader *reader = state->reader;
    if (read_count(reader, place, SIZE_MAX) != 3) {
        reader_fail(reader, AUGD_BAD_REQUEST, "'shared' must be [region, offset, size]");
        return NULL;
    }
    uint32_t region = (uint32_t)read_uint(reader, item(place, 0), UINT32_MAX);
    uint64_t offset = read_uint(reader, item(place, 1), UINT64_MAX);
    *size = read_uint(reader, item(place, 2), SIZE_MAX);
    const struct region_map *regions = state->regions;
    const void *data =
        regions && !reader->failed ? regions->locate(regions->context, region, offset, *size) : NULL;
    if (!data)
        reader_fail(reader, AUGD_BAD_REQUEST, "'shared' is not inside one of this connection's regions");
    state->shared_inputs = true;
    return data;
}

static void read_image(struct request_reader *state, struct field field, struct augd_image *image) {
    struct reader *reader = state->reader;
    struct field fields[IMAGE_FIELDS];
    read_map(reader, field, &(struct names)NAMES(IMAGE_KEYS), fields);
    if (!fields[IMAGE_SHARED].value == !fields[IMAGE_DATA].value)
        reader_fail(reader, AUGD_BAD_REQUEST, "'%s' needs either 'data' or 'shared'", field.name);
    size_t size = 0;
    const void *data = fields[IMAGE_SHARED].value ? read_shared(state, fields[IMAGE_SHARED], &size)
                                                  : read_bytes(reader, fields[IMAGE_DATA], &size);
    if (!fields[IMAGE_SHAPE].value && !fields[IMAGE_DTYPE].value && !fields[IMAGE_LAYOUT].value) {
        image->encoded = data;
        image->encoded_size = size;
        return;
    }
    image->tensor = read_tensor_form(reader, fields[IMAGE_DTYPE], fields[IMAGE_LAYOUT], fields[IMAGE_SHAPE]);
    image->tensor.data = (void *)data;
    if (tensor_bytes(&image->tensor) != size)
        reader_fail(reader, AUGD_BAD_REQUEST, "'%s' has %zu bytes, but its shape and dtype need %zu",
                    field.name, size, tensor_bytes(&image->tensor));
}

static struct recipe_source read_recipe(struct reader *reader, struct field field) {
    if (!field.value || field.value->type == MSGPACK_OBJECT_STR)
        return (struct recipe_source){read_text(reader, field), field.value ? field.value->via.str.size : 0,
                                      false};
    if (field.value->type != MSGPACK_OBJECT_ARRAY)
        reader_fail(reader, AUGD_BAD_RECIPE, "'%s' must be an array of steps, JSON text or a preset's name",
                    field.name);
    if (reader->failed)
        return (struct recipe_source){0};
    struct packer packer = {0};
    pack_object(&packer, field.value);
    if (packer.failure)
        reader_fail(reader, packer.failure, "out of memory for a recipe");
    char *bytes = reader_alloc(reader, packer.size, 1);
    struct recipe_source source = {bytes ? memcpy(bytes, packer.bytes, packer.size) : NULL, packer.size,
                                   true};
    packer_free(&packer);
    return source;
}

static void read_sample(struct request_reader *state, struct field field, struct augd_sample *sample,
                        struct recipe_source *recipe) {
    struct reader *reader = state->reader;
    struct field fields[SAMPLE_FIELDS];
    read_map(reader, field, &(struct names)NAMES(SAMPLE_KEYS), fields);
    read_image(state, read_required(reader, fields[IMAGE]), &sample->image);
    sample->name = read_text(reader, fields[NAME]);
    if (fields[DRAWN].value)
        *recipe = read_recipe(reader, fields[DRAWN]);
    if (!recipe->bytes)
        reader_fail(reader, AUGD_BAD_REQUEST, "there is neither a 'recipe' nor a 'drawn'");

    if (fields[MASK].value && fields[INSTANCES].value)
        reader_fail(reader, AUGD_BAD_REQUEST, "give 'mask' or 'instances', not both");
    if (fields[MASK].value || fields[INSTANCES].value) {
        sample->mask_kind = fields[MASK].value ? AUGD_SEMANTIC_MASK : AUGD_INSTANCE_MASKS;
        read_image(state, fields[fields[MASK].value ? MASK : INSTANCES], &sample->mask);
    }
    sample->boxes = read_rows(reader, fields[BOXES], 4 * sizeof(float), &sample->box_count);
    sample->keypoints = read_keypoints(reader, fields[KEYPOINTS], fields[KEYPOINTS_SHAPE],
                                       &sample->keypoint_sets, &sample->keypoints_per_set);
    const float *subject = read_rows(reader, fields[SUBJECT], sizeof sample->region, NULL);
    sample->has_region = subject != NULL;
    if (subject)
        memcpy(sample->region, subject, sizeof sample->region);
}

static struct augd_request read_options(struct reader *reader, const struct field *fields) {
    struct augd_request asked = {0};
    asked.count = read_count(reader, read_required(reader, fields[SAMPLES]), LIMIT_SAMPLES);
    asked.type = read_name(reader, fields[DTYPE], &TYPE_NAMES, AUGD_FLOAT32);
    asked.layout = read_name(reader, fields[LAYOUT], &LAYOUT_NAMES, AUGD_CHW);
    asked.decode = read_name(reader, fields[DECODE], &DECODE_NAMES, AUGD_DECODE_RGB);
    asked.exif = read_name(reader, fields[EXIF], &EXIF_NAMES, AUGD_EXIF_AUTO);
    asked.frames = fields[FRAMES].value ? (int32_t)read_uint(reader, fields[FRAMES], INT32_MAX) : 1;
    asked.deadline_ms = (int32_t)read_uint(reader, fields[DEADLINE], INT32_MAX);
    asked.has_mask_fill = fields[MASK_FILL].value != NULL;
    asked.mask_fill = read_int32(reader, fields[MASK_FILL]);
    asked.record = read_bool(reader, fields[RECORD]);
    asked.matrices = read_bool(reader, fields[MATRICES]);
    if (asked.type > AUGD_UINT8)
        reader_fail(reader, AUGD_BAD_REQUEST, "outputs cannot be %s: use uint8, float16, bfloat16 or float32",
                    TYPE_NAMES.text[asked.type]);
    if (!asked.frames || asked.count % (size_t)asked.frames)
        reader_fail(reader, AUGD_BAD_REQUEST, "%zu samples are not whole clips of %d frames", asked.count,
                    asked.frames);
    if (read_count(reader, read_required(reader, fields[SEEDS]), LIMIT_SAMPLES) != asked.count)
        reader_fail(reader, AUGD_BAD_REQUEST, "'seeds' must have one integer for each of the %zu samples",
                    asked.count);
    return asked;
}

static struct request read_request(struct reader *reader, const struct field *fields,
                                   const struct region_map *regions) {
    struct augd_request asked = read_options(reader, fields);
    struct recipe_source common = read_recipe(reader, fields[RECIPE]);
    struct augd_sample *samples = reader_alloc(reader, asked.count, sizeof *samples);
    struct recipe_source *recipes = reader_alloc(reader, asked.count, sizeof *recipes);
    uint64_t *seeds = reader_alloc(reader, asked.count, sizeof *seeds);
    struct request_reader state = {reader, regions, false};
    for (size_t i = 0; i < asked.count && !reader->failed; i++) {
        seeds[i] = read_uint(reader, item(fields[SEEDS], i), UINT64_MAX);
        recipes[i] = common;
        read_sample(&state, item(fields[SAMPLES], i), &samples[i], &recipes[i]);
        if (reader->failed) {
            struct augd_error cause = *reader->error;
            fail(reader->error, cause.status, "sample %zu: %s", i, cause.message);
        }
    }
    asked.samples = samples;
    asked.seeds = seeds;
    return (struct request){asked, recipes, state.shared_inputs, common};
}

static struct histograms read_histograms(struct reader *reader, const struct field *fields) {
    size_t bins = read_uint(reader, read_required(reader, fields[BINS]), INT32_MAX);
    if (!bins) {
        reader_fail(reader, AUGD_BAD_REQUEST, "a histogram needs at least one bin");
        return (struct histograms){0};
    }
    int32_t rows = 0;
    const float *values =
        read_rows(reader, read_required(reader, fields[HISTOGRAMS]), bins * sizeof(float), &rows);
    return (struct histograms){values, (size_t)rows, bins};
}

static struct region_list read_region_list(struct reader *reader, struct field field) {
    size_t count = read_count(reader, field, LIMIT_SAMPLES);
    uint32_t *ids = reader_alloc(reader, count, sizeof *ids);
    for (size_t i = 0; ids && i < count; i++)
        ids[i] = (uint32_t)read_uint(reader, item(field, i), UINT32_MAX);
    return (struct region_list){ids, count};
}

static void read_call(struct reader *reader, const struct field *fields, const struct region_map *regions,
                      struct call *call) {
    call->kind =
        read_name(reader, read_required(reader, fields[TYPE]), &(struct names)NAMES(KINDS), CALL_STATS);
    if (!call->id && call->kind != CALL_HELLO && call->kind != CALL_RELEASE)
        reader_fail(reader, AUGD_BAD_REQUEST, "'id' must be an integer of 1 or more");
    switch (call->kind) {
    case CALL_HELLO:
        call->hello.version = (uint32_t)read_uint(reader, read_required(reader, fields[VERSION]), UINT32_MAX);
        call->hello.shared = read_bool(reader, fields[SHARED]);
        break;
    case CALL_AUGMENT:
    case CALL_EXPLAIN: call->request = read_request(reader, fields, regions); break;
    case CALL_PEAK_ANGLES: call->histograms = read_histograms(reader, fields); break;
    case CALL_REGION:
        call->region_size = read_uint(reader, read_required(reader, fields[SIZE]), PTRDIFF_MAX);
        break;
    case CALL_RELEASE:
        call->release.reuse = read_region_list(reader, fields[REUSE]);
        call->release.drop = read_region_list(reader, fields[DROP]);
        break;
    default: break;
    }
}

bool call_unpack(struct call *call, const uint8_t *body, size_t size, const struct region_map *regions,
                 struct augd_error *error) {
    struct reader reader = {.error = error, .strict = true};
    msgpack_object root;
    struct field fields[CALL_FIELDS];
    read_map(&reader, read_frame(&reader, body, size, &root), &(struct names)NAMES(CALL_KEYS), fields);
    // Taken even from a faulty frame, so that the error can be addressed.
    const msgpack_object *id = fields[ID].value;
    *call = (struct call){.id = id && id->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? id->via.u64 : 0,
                          .zone = reader.zone};
    read_call(&reader, fields, regions, call);
    call->bytes = reader.bytes;
    if (reader.failed)
        call_free(call);
    return !reader.failed;
}

void call_free(struct call *call) {
    msgpack_zone_free(call->zone);
    call->zone = NULL;
}
