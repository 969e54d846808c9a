// A plan: passes over surfaces, as plain data. This and shaders/records.h are all that engines know.
#pragma once

#include "proto/tensor.h"
#include "shaders/records.h"

_Static_assert(TYPE_F32 == AUGD_FLOAT32 && TYPE_F16 == AUGD_FLOAT16 && TYPE_BF16 == AUGD_BFLOAT16 &&
                   TYPE_U8 == AUGD_UINT8 && TYPE_U16 == AUGD_UINT16 && TYPE_I32 == AUGD_INT32 &&
                   TYPE_F64 == AUGD_FLOAT64,
               "shaders and the host number types alike");

enum surface_role {
    SURFACE_INPUT,   // only read; it is the window that the plan needs, not the whole image
    SURFACE_SCRATCH, // the engine picks its memory and layout; only what a pass wrote is read
    SURFACE_OUTPUT,  // only written, and every element is; a later stage may write over an earlier one
};

struct surface {
    enum surface_role role;
    int32_t index; // among the job's inputs or outputs
    enum augd_type type;
    int32_t width, height, channels;
};

struct plan {
    struct surface *surfaces;
    struct pass *passes; // in rising stage
    union word *words;
    int32_t *angles_at; // words that the host wants back after the run
    int32_t surface_count, pass_count, word_count, angle_count;
};

// One plan bound to memory. Running it may overwrite the plan's totals and results, so it runs to the end
// once.
struct job {
    struct plan *plan;
    const struct augd_tensor *inputs;  // any strides
    const struct augd_tensor *outputs; // packed, CHW or HWC
    float *angles;                     // receives plan->angle_count values
};
