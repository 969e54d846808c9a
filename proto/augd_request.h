// What a client asks for and what it gets back, as plain data. Installed beside <augd.h>.
// Zero is the default of every field; `reserved` fields must stay zero.
#pragma once

#include <stdbool.h>

#include "augd_types.h"

// One of three: a file that the client reads, the bytes of a JPEG, PNG or WebP file, or else pixels.
struct augd_image {
    const char *path;
    const void *encoded;
    size_t encoded_size;
    struct augd_tensor tensor;
};

enum augd_mask_kind {
    AUGD_NO_MASK,
    AUGD_SEMANTIC_MASK,  // one channel of labels
    AUGD_INSTANCE_MASKS, // a tensor with a channel for each of zero or more instances
};

struct augd_sample {
    struct augd_image image;
    const char *name;  // starts this sample's error message; the default is image.path
    const char *drawn; // JSON text of a drawn recipe, used instead of the request's recipe

    enum augd_mask_kind mask_kind;
    struct augd_image mask;
    const float *boxes;     // box_count x 4, pixel xyxy; not NULL for an empty set
    const float *keypoints; // keypoint_sets x keypoints_per_set x (x, y, visibility); likewise
    int32_t box_count, keypoint_sets, keypoints_per_set;
    bool has_region;
    float
        region[4]; // pixel xyxy: the recipe's region_crop uses it, or else the sample is first cropped to it
    uint64_t reserved[2];
};

// The channels that an encoded image decodes to.
enum augd_decode { AUGD_DECODE_RGB, AUGD_DECODE_GREY, AUGD_DECODE_RGBA, AUGD_DECODE_UNCHANGED };

// AUTO applies the orientation, but fails a turned file that comes with masks, boxes or keypoints.
enum augd_exif { AUGD_EXIF_AUTO, AUGD_EXIF_APPLY, AUGD_EXIF_IGNORE };

struct augd_request {
    const struct augd_sample *samples;
    size_t count;
    const char *recipe;    // JSON text or a preset's name; NULL when every sample has `drawn`
    const uint64_t *seeds; // one a sample; NULL draws fresh ones
    enum augd_type type;
    enum augd_layout layout;
    enum augd_decode decode;
    enum augd_exif exif;
    int32_t frames;      // above 1, each run of this many samples is a clip, drawn from its first seed
    int32_t deadline_ms; // the request fails with AUGD_TIMED_OUT unless it is done by then
    bool has_mask_fill;  // without it, the recipe decides
    int32_t mask_fill;
    bool record;   // return each sample's drawn recipe
    bool matrices; // return each output's matrix
    uint64_t reserved[4];
};

// One view of one sample. Tensors are packed. A pointer is NULL where its target or step does not apply,
// and not NULL for a set that ended up empty.
struct augd_output {
    struct augd_tensor image;
    enum augd_mask_kind mask_kind;
    struct augd_tensor mask; // always CHW

    const float *boxes;
    const float *keypoints;
    const int32_t *kept;      // for each instance that is left, its index in its sample
    const int32_t *kept_from; // and that sample's index in the request, when mixing joined several
    int32_t box_count, keypoint_sets, keypoints_per_set, kept_count;

    const double *matrix;    // 3 x 3, from output pixel to source pixel
    const int32_t *partners; // the other samples mixed in
    const double *lambda;    // this sample's share of the mix
    const double *angles;    // degrees, one for each orientation step
    const double *letterbox; // ratio, left padding, top padding
    int32_t partner_count, angle_count;
    uint64_t reserved[2];
};

struct augd_outcome {
    enum augd_status status;
    int32_t index;     // of the sample in its request
    const char *cause; // of a failure, starting with the sample's name if it has one
    const char *drawn; // JSON text, with `record`
    const struct augd_output *views;
    int32_t view_count; // 0 for a failure
    bool for_partner;   // it failed only because a sample that it mixes with did
};
