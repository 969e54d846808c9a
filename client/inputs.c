#include "client/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/gather.h"
#include "proto/error.h"
#include "proto/names.h"
#include "proto/tensor.h"

enum {
    CACHE_LINE = 64,
    CACHED_BYTES =
        16 << 20, // larger requests, a few in flight, leave a last-level cache before they are read
};

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static bool is_named(int value, const struct names *names) {
    return value >= 0 && value < names->count;
}

static bool is_tensor(const struct augd_image *image) {
    return !image->path && !image->encoded;
}

static bool is_sound(const struct augd_image *image) {
    const struct augd_tensor *tensor = &image->tensor;
    return !is_tensor(image) || (is_named((int)tensor->type, &TYPE_NAMES) && tensor->height >= 0 &&
                                 tensor->width >= 0 && tensor->channels >= 0 &&
                                 (tensor->data || !tensor->height || !tensor->width || !tensor->channels));
}

// Only what would make the copy unsafe: the server checks the rest.
static bool check_request(const struct augd_request *request, struct augd_error *error) {
    if (!is_named((int)request->type, &TYPE_NAMES) || !is_named((int)request->layout, &LAYOUT_NAMES) ||
        !is_named((int)request->decode, &DECODE_NAMES) || !is_named((int)request->exif, &EXIF_NAMES))
        return fail(error, AUGD_BAD_REQUEST,
                    "the request's type, layout, decode or exif is not one of its values");
    if (request->count && !request->samples)
        return fail(error, AUGD_BAD_REQUEST, "the request has a count but no samples");
    for (size_t i = 0; i < request->count; i++) {
        const struct augd_sample *sample = &request->samples[i];
        if (!is_sound(&sample->image) || (sample->mask_kind && !is_sound(&sample->mask)))
            return fail(error, AUGD_BAD_REQUEST,
                        "sample %zu: a tensor has no data, a negative side or no type", i);
        if (sample->box_count < 0 || sample->keypoint_sets < 0 || sample->keypoints_per_set < 0 ||
            (sample->box_count && !sample->boxes) || (sample->keypoint_sets && !sample->keypoints))
            return fail(error, AUGD_BAD_REQUEST,
                        "sample %zu: boxes or keypoints have no data or a negative count", i);
        if ((int64_t)sample->keypoint_sets * sample->keypoints_per_set > LIMIT_FRAME_BYTES)
            return fail(error, AUGD_OVER_LIMIT, "sample %zu: its keypoints are over the frame size limit", i);
    }
    return true;
}

// Lays copies end to end. With no `bytes` it only measures.
struct cursor {
    char *bytes;
    size_t used;
};

static const void *keep(struct cursor *cursor, const void *data, size_t size) {
    if (!data)
        return NULL;
    size_t at = cursor->used;
    cursor->used += round_up(size, sizeof(float));
    return cursor->bytes ? memcpy(cursor->bytes + at, data, size) : data;
}

static const char *keep_text(struct cursor *cursor, const char *text) {
    return text ? keep(cursor, text, strlen(text) + 1) : NULL;
}

static void keep_request(struct cursor *cursor, const struct augd_request *request, struct inputs *inputs) {
    inputs->request.recipe = keep_text(cursor, request->recipe);
    for (size_t i = 0; i < request->count; i++) {
        const struct augd_sample *from = &request->samples[i];
        struct augd_sample measured, *to = cursor->bytes ? &inputs->samples[i] : &measured;
        *to = *from;
        to->name = keep_text(cursor, from->name ? from->name : from->image.path);
        to->drawn = keep_text(cursor, from->drawn);
        to->boxes = keep(cursor, from->boxes, (size_t)from->box_count * 4 * sizeof(float));
        to->keypoints =
            keep(cursor, from->keypoints,
                 (size_t)from->keypoint_sets * (size_t)from->keypoints_per_set * 3 * sizeof(float));
    }
}

static bool measure_image(struct augd_image *image, struct augd_error *cause) {
    const struct augd_tensor *tensor = &image->tensor;
    if (is_tensor(image)) {
        // A broadcast view can be of any size, and must not be copied only to be refused.
        double pixels = (double)tensor->height * tensor->width;
        if (pixels > LIMIT_PIXELS || pixels * tensor->channels > (double)LIMIT_PIXELS * LIMIT_CHANNELS)
            return fail(cause, AUGD_OVER_LIMIT, "%d x %d x %d is over the limit of %d pixels and %d channels",
                        tensor->height, tensor->width, tensor->channels, LIMIT_PIXELS, LIMIT_CHANNELS);
        return true;
    }
    struct stat status;
    if (image->path && stat(image->path, &status) != 0)
        return fail(cause, AUGD_BAD_SAMPLE, "cannot read the file: %s", strerror(errno));
    if (image->path && !S_ISREG(status.st_mode))
        return fail(cause, AUGD_BAD_SAMPLE, "not a regular file");
    if (image->path)
        image->encoded_size = (size_t)status.st_size;
    if (image->encoded_size > LIMIT_FILE_BYTES)
        return fail(cause, AUGD_OVER_LIMIT, "a file of %zu bytes is over the limit of %d",
                    image->encoded_size, LIMIT_FILE_BYTES);
    return true;
}

// Reads no more than was measured: a file that has changed since is for the decoder to judge.
static bool read_file(struct augd_image *image, uint8_t *to, struct augd_error *cause) {
    int file = open(image->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t size = 0;
    ssize_t got = file < 0 ? -1 : 1;
    while (got > 0 && size < image->encoded_size) {
        got = TEMP_FAILURE_RETRY(read(file, to + size, image->encoded_size - size));
        size += got > 0 ? (size_t)got : 0;
    }
    if (got < 0)
        fail(cause, AUGD_BAD_SAMPLE, "cannot read the file: %s", strerror(errno));
    else
        *image = (struct augd_image){.encoded = to, .encoded_size = size};
    if (file >= 0)
        close(file);
    return got >= 0;
}

static int image_count(const struct augd_sample *sample) {
    return sample->mask_kind ? 2 : 1;
}

static struct augd_image *image_of(struct augd_sample *sample, int which) {
    return which ? &sample->mask : &sample->image;
}

static bool refuse(struct inputs *inputs, size_t index, int which, const struct augd_error *cause,
                   struct augd_error *error) {
    if (!inputs->refusals && !(inputs->refusals = calloc(inputs->request.count, sizeof *inputs->refusals)))
        return fail(error, AUGD_NO_MEMORY, "out of memory for a request");
    struct augd_sample *sample = &inputs->samples[index];
    const char *mask = which ? sample->mask.path : NULL;
    fail(&inputs->refusals[index], cause->status, "%s%s%s%s%s%s", sample->name ? sample->name : "",
         sample->name ? ": " : "", which ? "mask: " : "", mask ? mask : "", mask ? ": " : "", cause->message);
    sample->image = (struct augd_image){.encoded = ""};
    sample->mask_kind = AUGD_NO_MASK;
    return true;
}

bool inputs_describe(struct inputs *inputs, const struct augd_request *request, const uint64_t *seeds,
                     struct augd_error *error) {
    if (!check_request(request, error))
        return false;
    inputs->request = *request;
    inputs->request.seeds = seeds;
    struct cursor cursor = {0};
    keep_request(&cursor, request, inputs);
    size_t samples_bytes = request->count * sizeof *inputs->samples;
    size_t pinned_bytes = 2 * request->count * sizeof *inputs->pinned;
    char *bytes = malloc(samples_bytes + pinned_bytes + cursor.used + 1);
    if (!bytes)
        return fail(error, AUGD_NO_MEMORY, "out of memory for a request");
    inputs->request.samples = inputs->samples = (struct augd_sample *)bytes;
    inputs->pinned = (struct block **)(bytes + samples_bytes);
    keep_request(&(struct cursor){bytes, samples_bytes + pinned_bytes}, request, inputs);

    for (size_t i = 0; i < request->count; i++) {
        for (int which = 0; which < image_count(&inputs->samples[i]); which++) {
            struct augd_error cause;
            if (!measure_image(image_of(&inputs->samples[i], which), &cause) &&
                !refuse(inputs, i, which, &cause, error))
                return false;
        }
    }
    return true;
}

static size_t image_bytes(const struct augd_image *image) {
    return is_tensor(image) ? tensor_bytes(&image->tensor) : image->encoded_size;
}

static struct block *allocation_of(const struct augd_image *image, const struct blocks *blocks) {
    const void *data = image->encoded ? image->encoded : image->tensor.data;
    struct block *block = image->path ? NULL : blocks_find_allocation(blocks, data, image_bytes(image));
    // A region of an earlier connection would go through the socket, which is slower than a copy.
    if (!block || (block->shared && !block->region))
        return NULL;
    return image->encoded || gather_is_packed(&image->tensor) ? block : NULL;
}

bool inputs_reserve(struct inputs *inputs, struct blocks *blocks, struct augd_error *error) {
    for (size_t i = 0; i < inputs->request.count; i++) {
        inputs->pinned[inputs->pinned_count++] = NULL;
        inputs->pinned[inputs->pinned_count++] = NULL;
        for (int which = 0; which < image_count(&inputs->samples[i]); which++) {
            const struct augd_image *image = image_of(&inputs->samples[i], which);
            struct block *allocation = inputs->pinned[2 * i + (size_t)which] = allocation_of(image, blocks);
            if (allocation)
                allocation->users++;
            else
                inputs->used += round_up(image_bytes(image), CACHE_LINE);
        }
    }
    if (inputs->used && !(inputs->block = blocks_obtain(blocks, BLOCK_INPUT, inputs->used)))
        return fail(error, AUGD_NO_MEMORY, "out of memory for %zu bytes of input", inputs->used);
    return true;
}

static bool copy_image(struct augd_image *image, uint8_t *to, bool past_cache, struct augd_error *cause) {
    if (image->path)
        return read_file(image, to, cause);
    if (image->encoded)
        image->encoded = memcpy(to, image->encoded, image->encoded_size);
    else
        image->tensor = gather(&image->tensor, to, past_cache);
    return true;
}

bool inputs_fill(struct inputs *inputs, struct augd_error *error) {
    static uint8_t nothing;
    uint8_t *to = inputs->block ? inputs->block->bytes : &nothing;
    for (size_t i = 0; i < inputs->request.count; i++) {
        for (int which = 0; which < image_count(&inputs->samples[i]); which++) {
            struct augd_image *image = image_of(&inputs->samples[i], which);
            if (inputs->pinned[2 * i + (size_t)which]) {
                if (is_tensor(image))
                    image->tensor = gather_form(&image->tensor, image->tensor.data);
                continue;
            }
            size_t size = round_up(image_bytes(image), CACHE_LINE);
            struct augd_error cause;
            if (!copy_image(image, to, inputs->used > CACHED_BYTES, &cause) &&
                !refuse(inputs, i, which, &cause, error))
                return false;
            to += size;
        }
    }
    return true;
}

void inputs_release(struct inputs *inputs, struct blocks *blocks) {
    blocks_release(blocks, inputs->block);
    for (size_t i = 0; i < inputs->pinned_count; i++)
        if (inputs->pinned[i])
            blocks_release(blocks, inputs->pinned[i]);
    free(inputs->samples);
    *inputs = (struct inputs){.refusals = inputs->refusals};
}
