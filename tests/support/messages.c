#include "tests/support/messages.h"

#include <stdlib.h>
#include <string.h>

#include "proto/tensor.h"

static uint8_t pixels[1536] = {1, 2, 3, 4, 5, 6, 7, 8, 9, [1535] = 99};
static uint8_t region[EXAMPLE_REGION_BYTES];
static const float BOXES[] = {0, 0, 1, 1, 0.5F, 0.25F, 2, 3}, KEYPOINTS[] = {1, 2, 1, 3, 4, 0};

struct call example_call(void) {
    static const uint64_t SEEDS[EXAMPLE_SAMPLES] = {0, 1ULL << 40, UINT64_MAX};
    static struct augd_sample samples[EXAMPLE_SAMPLES];
    samples[0] = (struct augd_sample){.image.tensor = tensor_packed(pixels, AUGD_UINT8, 2, 4, 3, AUGD_HWC),
                                      .name = "first",
                                      .mask_kind = AUGD_SEMANTIC_MASK,
                                      .mask.tensor = tensor_packed(pixels + 4, AUGD_INT32, 2, 4, 1, AUGD_CHW),
                                      .boxes = BOXES,
                                      .box_count = 2,
                                      .keypoints = KEYPOINTS,
                                      .keypoint_sets = 1,
                                      .keypoints_per_set = 2,
                                      .has_region = true,
                                      .region = {1, 2, 3, 4}};
    samples[1] = (struct augd_sample){.image = {.encoded = region + 64, .encoded_size = 100},
                                      .drawn = "[]",
                                      .mask_kind = AUGD_INSTANCE_MASKS,
                                      .mask.tensor = tensor_packed(pixels, AUGD_UINT8, 2, 4, 0, AUGD_CHW),
                                      .boxes = BOXES};
    samples[2] =
        (struct augd_sample){.image.tensor = tensor_packed(pixels, AUGD_FLOAT32, 8, 16, 3, AUGD_CHW)};
    return (struct call){CALL_AUGMENT, 1,
                         .request.asked = {.samples = samples,
                                           .count = EXAMPLE_SAMPLES,
                                           .recipe = "basic",
                                           .seeds = SEEDS,
                                           .type = AUGD_BFLOAT16,
                                           .layout = AUGD_HWC,
                                           .decode = AUGD_DECODE_RGBA,
                                           .exif = AUGD_EXIF_IGNORE,
                                           .frames = 3,
                                           .deadline_ms = 500,
                                           .has_mask_fill = true,
                                           .mask_fill = -100,
                                           .record = true,
                                           .matrices = true}};
}

static void *locate(void *context, uint32_t id, uint64_t offset, uint64_t size) {
    (void)context;
    return id == EXAMPLE_REGION && offset <= sizeof region && size <= sizeof region - offset ? region + offset
                                                                                             : NULL;
}

static uint32_t find(void *context, const void *data, size_t size, uint64_t *offset) {
    *offset = (uintptr_t)data - (uintptr_t)region;
    return locate(context, EXAMPLE_REGION, *offset, size) ? EXAMPLE_REGION : 0;
}

struct region_map example_regions(void) {
    return (struct region_map){locate, find, NULL};
}

struct reply example_results(void) {
    static const int32_t KEPT[] = {1, 0}, FROM[] = {0, 2}, PARTNERS[] = {2};
    static const double MATRIX[9] = {1, 0, 5, 0, 1, 6, 0, 0, 1}, LAMBDA = 0.25, ANGLES[] = {-30},
                        LETTERBOX[] = {2, 3, 4};
    static struct augd_output views[2];
    static struct augd_outcome outcomes[EXAMPLE_SAMPLES];
    views[0] = (struct augd_output){.image = tensor_packed(pixels, AUGD_UINT8, 2, 1, 3, AUGD_CHW),
                                    .mask_kind = AUGD_INSTANCE_MASKS,
                                    .mask = tensor_packed(pixels + 18, AUGD_UINT8, 2, 1, 2, AUGD_CHW),
                                    .boxes = BOXES,
                                    .box_count = 2,
                                    .keypoints = KEYPOINTS,
                                    .keypoint_sets = 2,
                                    .keypoints_per_set = 1,
                                    .kept = KEPT,
                                    .kept_from = FROM,
                                    .kept_count = 2,
                                    .matrix = MATRIX,
                                    .partners = PARTNERS,
                                    .partner_count = 1,
                                    .lambda = &LAMBDA,
                                    .angles = ANGLES,
                                    .angle_count = 1,
                                    .letterbox = LETTERBOX};
    views[1] = (struct augd_output){.image = tensor_packed(pixels + 12, AUGD_UINT8, 2, 1, 3, AUGD_CHW)};
    outcomes[0] = (struct augd_outcome){.index = 0, .drawn = "[]", .views = &views[0], .view_count = 1};
    outcomes[1] = (struct augd_outcome){
        .index = 1, .status = AUGD_BAD_SAMPLE, .cause = "caf\xc3\xa9 \xe9\xed\xa0\x80 \xe2\x82"};
    outcomes[2] = (struct augd_outcome){.index = 2, .views = &views[1], .view_count = 1};
    return (struct reply){REPLY_RESULTS, 1,
                          .results = {outcomes, EXAMPLE_SAMPLES, {pixels, 22, 0}, true, NULL}};
}

struct frames frames_of(struct packer *packer) {
    struct frames frames = {malloc(packer_total(packer)), 0};
    if (!frames.bytes || packer->failure)
        abort();
    for (size_t i = 0; i < packer_pieces(packer); i++) {
        struct iovec piece = packer_piece(packer, i);
        memcpy(frames.bytes + frames.size, piece.iov_base, piece.iov_len);
        frames.size += piece.iov_len;
    }
    packer_free(packer);
    return frames;
}

void frames_edit(struct frames frames, const uint8_t *edits, size_t size) {
    for (size_t i = 0; i + 3 <= size; i += 3)
        frames.bytes[(size_t)(edits[i] << 8 | edits[i + 1]) % frames.size] = edits[i + 2];
}
