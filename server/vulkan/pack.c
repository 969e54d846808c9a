// The one host copy each way: a job into its batch's staging buffer, and its results out.
#include <string.h>

#include "server/vulkan/batch.h"

void list_entries(const struct plan *plan, size_t at, struct entry *entries) {
    for (int32_t i = 0; i < plan->pass_count; i++) {
        const struct pass *pass = &plan->passes[i];
        uint32_t stage = (uint32_t)pass->stage * PIPELINES,
                 record = (uint32_t)(at / RECORD_BYTES) + (uint32_t)i;
        *entries++ = (struct entry){stage + (uint32_t)pass->read, record, tile_pass(plan, pass).groups};
        if (pass->reduce != REDUCE_NONE)
            *entries++ = (struct entry){stage + PIPELINE_FINISH, record, 1};
    }
    uint32_t words = (uint32_t)((at + words_offset(plan)) / sizeof(union word));
    for (int32_t i = 0; i < plan->angle_count; i++)
        *entries++ = (struct entry){ANGLE_ORDER, words + (uint32_t)plan->angles_at[i], 0};
}

// The packed layout in which the tensor's rows are, or are nearest to being, whole runs of bytes.
static enum augd_layout layout_of(const struct augd_tensor *tensor) {
    ptrdiff_t size = (ptrdiff_t)type_size(tensor->type);
    return tensor->channel_stride == size && tensor->pixel_stride != size ? AUGD_HWC : AUGD_CHW;
}

// Inlined for each size, so that an element is one move.
static inline void gather_elements(uint8_t *to, const uint8_t *from, int32_t count, ptrdiff_t stride,
                                   size_t size) {
    for (int32_t i = 0; i < count; i++)
        memcpy(to + (size_t)i * size, from + i * stride, size);
}

static void gather_row(uint8_t *to, const uint8_t *from, int32_t count, ptrdiff_t stride, size_t size) {
    if (stride == (ptrdiff_t)size)
        memcpy(to, from, (size_t)count * size);
    else if (size == 1)
        gather_elements(to, from, count, stride, 1);
    else if (size == 2)
        gather_elements(to, from, count, stride, 2);
    else if (size == 3)
        gather_elements(to, from, count, stride, 3);
    else if (size == 4)
        gather_elements(to, from, count, stride, 4);
    else
        gather_elements(to, from, count, stride, size);
}

static void copy_input(const struct augd_tensor *packed, const struct augd_tensor *input) {
    int32_t planes = layout_of(input) == AUGD_CHW ? input->channels : 1;
    // Rows without gaps between them are one long row.
    int32_t rows = input->row_stride == input->width * input->pixel_stride ? 1 : input->height;
    int32_t length = input->width * input->height / rows;
    for (int32_t plane = 0; plane < planes; plane++)
        for (int32_t y = 0; y < rows; y++)
            gather_row(tensor_at(packed, 0, y, plane), tensor_at(input, 0, y, plane), length,
                       input->pixel_stride, (size_t)packed->pixel_stride);
}

static void pack_surfaces(const struct vulkan_task *task, struct view *views) {
    const struct job *job = &task->job;
    uint8_t *mapped = task->batch->slot->mapped;
    size_t next[] = {[SURFACE_INPUT] = task->place.upload + inputs_offset(job->plan),
                     [SURFACE_SCRATCH] = task->place.scratch,
                     [SURFACE_OUTPUT] = task->place.readback};
    for (int32_t i = 0; i < job->plan->surface_count; i++) {
        const struct surface *surface = &job->plan->surfaces[i];
        const struct augd_tensor *bound = surface->role == SURFACE_INPUT ? job->inputs : job->outputs;
        enum augd_layout layout =
            surface->role == SURFACE_SCRATCH ? AUGD_CHW : layout_of(&bound[surface->index]);
        size_t at = next[surface->role];
        next[surface->role] += surface_bytes(surface);
        struct augd_tensor packed = tensor_packed(mapped + at, surface->type, surface->height, surface->width,
                                                  surface->channels, layout);
        if (surface->role == SURFACE_INPUT)
            copy_input(&packed, &bound[surface->index]);
        views[i] = (struct view){.at = (int)at,
                                 .is_scratch = surface->role == SURFACE_SCRATCH,
                                 .type = (int)surface->type,
                                 .row_stride = (int)packed.row_stride,
                                 .pixel_stride = (int)packed.pixel_stride,
                                 .channel_stride = (int)packed.channel_stride};
    }
}

void pack_task(const struct vulkan_task *task) {
    const struct plan *plan = task->job.plan;
    uint8_t *mapped = task->batch->slot->mapped;
    size_t at = task->place.upload, views = at + views_offset(plan), words = at + words_offset(plan);
    struct record *records = (struct record *)(mapped + at);
    for (int32_t i = 0; i < plan->pass_count; i++) {
        struct tiling tiling = tile_pass(plan, &plan->passes[i]);
        records[i] = (struct record){.planned = plan->passes[i],
                                     .words_at = (int)(words / sizeof(union word)),
                                     .views_at = (int)(views / sizeof(union word)),
                                     .tiles_across = tiling.across,
                                     .strips = tiling.strips};
    }
    if (plan->word_count > 0)
        memcpy(mapped + words, plan->words, (size_t)plan->word_count * sizeof(union word));
    pack_surfaces(task, (struct view *)(mapped + views));
    list_entries(plan, at, task->batch->entries + task->place.entries);
}

void unpack_task(const struct vulkan_task *task) {
    const struct job *job = &task->job;
    const uint8_t *mapped = task->batch->slot->mapped;
    const uint8_t *next = mapped + task->place.readback;
    for (int32_t i = 0; i < job->plan->surface_count; i++) {
        const struct surface *surface = &job->plan->surfaces[i];
        if (surface->role == SURFACE_OUTPUT) {
            memcpy(job->outputs[surface->index].data, next, tensor_bytes(&job->outputs[surface->index]));
            next += surface_bytes(surface);
        }
    }
    const union word *words = (const union word *)(mapped + task->place.upload + words_offset(job->plan));
    for (int32_t i = 0; i < job->plan->angle_count; i++)
        job->angles[i] = words[job->plan->angles_at[i]].f;
}
