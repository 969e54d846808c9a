// One sample's inputs: their checks, their pixels, and its failure.
#include "proto/error.h"
#include "server/sched/work.h"

// Above this a float image cannot be meant as 0..1, even with noise or ringing in it.
static const float LARGEST_UNIT_VALUE = 2;

enum { MEASURED_BYTES_PER_NS = 10 };

static const char *const PART_NAMES[PART_COUNT] = {"image", "mask"};

bool sample_fail(struct work_sample *sample, const struct augd_error *error, struct arena *arena) {
    if (sample->error)
        return false;
    const struct augd_error *kept = arena_copy(arena, error, sizeof *error);
    sample->error = kept ? kept : &OUT_OF_MEMORY;
    return false;
}

bool sample_fail_with_partner(struct work_sample *sample, int32_t partner, const struct augd_error *error,
                              struct arena *arena) {
    struct augd_error own;
    sample->for_partner |= !sample->error;
    fail(&own, error->status, "it mixes with sample %d, which failed: %s", partner, error->message);
    return sample_fail(sample, &own, arena);
}

static bool is_measured(enum augd_type type) {
    return type != AUGD_UINT8 && type != AUGD_UINT16;
}

static const struct augd_image *image_of(const struct augd_sample *sample, enum part part) {
    return part == PART_MASK ? &sample->mask : &sample->image;
}

static struct encoded file_of(const struct augd_request *request, int32_t index, enum part part) {
    static const enum decode_mode MODES[] = {[AUGD_DECODE_RGB] = DECODE_RGB,
                                             [AUGD_DECODE_GREY] = DECODE_GREY,
                                             [AUGD_DECODE_RGBA] = DECODE_RGBA,
                                             [AUGD_DECODE_UNCHANGED] = DECODE_UNCHANGED};
    const struct augd_image *image = image_of(&request->samples[index], part);
    return (struct encoded){.bytes = image->encoded,
                            .size = image->encoded_size,
                            .mode = part == PART_MASK ? DECODE_MASK : MODES[request->decode],
                            .ignore_exif = request->exif == AUGD_EXIF_IGNORE};
}

// The decoder does not know which of a sample's files it was given.
static bool blame(enum part part, struct augd_error *error) {
    struct augd_error cause = *error;
    return part == PART_MASK && fail(error, cause.status, "its mask: %s", cause.message);
}

static bool probe_part(const struct augd_request *request, int32_t index, enum part part,
                       struct image_info *info, struct augd_error *error) {
    const struct augd_image *image = image_of(&request->samples[index], part);
    if (image->encoded) {
        struct encoded file = file_of(request, index, part);
        return decode_probe(&file, info, error) || blame(part, error);
    }
    const struct augd_tensor *tensor = &image->tensor;
    *info = (struct image_info){
        .width = tensor->width,
        .height = tensor->height,
        .channels = tensor->channels,
        .type = tensor->type,
        .orientation = 1,
        .cost_ns = is_measured(tensor->type) ? (int64_t)(tensor_bytes(tensor) / MEASURED_BYTES_PER_NS) : 0};
    return true;
}

bool sample_probe(const struct augd_request *request, int32_t index, struct work_sample *sample,
                  struct augd_error *error) {
    const struct augd_sample *asked = &request->samples[index];
    bool masked = asked->mask_kind != AUGD_NO_MASK;
    bool has_targets = masked || asked->boxes || asked->keypoints || asked->has_region;
    for (int part = 0; part < (masked ? PART_COUNT : 1); part++) {
        struct image_info *info = &sample->info[part];
        if (!probe_part(request, index, part, info, error))
            return false;
        if (has_targets && info->orientation != 1 && request->exif == AUGD_EXIF_AUTO)
            return fail(
                error, AUGD_BAD_SAMPLE,
                "the %s has EXIF orientation %d, so its targets are ambiguous: set exif to \"apply\" if "
                "they were made on the upright picture, or to \"ignore\" if on the stored pixels",
                PART_NAMES[part], info->orientation);
    }
    if (sample->info[PART_IMAGE].type == AUGD_INT32)
        return fail(error, AUGD_BAD_SAMPLE, "an image cannot be int32: send uint8, uint16 or floats");
    return true;
}

bool sample_measure(const struct work *work, int32_t index, struct tools *tools,
                    struct value_range *const ranges[PART_COUNT], struct augd_error *error) {
    const struct work_sample *sample = &work->samples[index];
    const struct augd_sample *asked = &work->asked.request->asked.samples[index];
    const struct image_info *mask = &sample->info[PART_MASK];
    if (mask->channels && mask->type == AUGD_INT32) {
        struct value_range *labels = &ranges[PART_MASK][index];
        cpu_value_range(tools->cpu, &asked->mask.tensor, &labels->low, &labels->high);
    }
    if (!is_measured(sample->info[PART_IMAGE].type))
        return true;
    struct value_range *range = &ranges[PART_IMAGE][index];
    if (!cpu_value_range(tools->cpu, &asked->image.tensor, &range->low, &range->high))
        return fail(error, AUGD_BAD_SAMPLE, "the image holds NaN or infinity");
    if (sample->clamps && range->high > LARGEST_UNIT_VALUE)
        return fail(error, AUGD_BAD_SAMPLE,
                    "the float image reaches %g, but the recipe or uint8 output clamps to 0..1: divide it by "
                    "255, or send uint8",
                    range->high);
    return true;
}

bool sample_read(const struct work *work, const struct plan_input *input, struct tools *tools,
                 struct decoded *pixels, struct augd_error *error) {
    const struct augd_request *request = &work->asked.request->asked;
    enum part part = input->mask ? PART_MASK : PART_IMAGE;
    const struct augd_image *image = image_of(&request->samples[input->sample], part);
    if (!image->encoded) {
        *pixels = (struct decoded){.view = tensor_window(&image->tensor, input->window)};
        return true;
    }
    struct encoded file = file_of(request, input->sample, part);
    const struct image_info *info = &work->samples[input->sample].info[part];
    return decode_window(tools->decoder, &file, info, input->window, pixels, error) || blame(part, error);
}
