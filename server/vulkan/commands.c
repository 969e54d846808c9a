// A batch's three submissions: upload, compute and readback, each waiting on the one before.
#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "server/vulkan/batch.h"

enum {
    MAX_GROUPS_AN_AXIS = 65535,
    HANG_SECONDS = 10,
    SOFTWARE_HANG_SECONDS = 600, // it shares busy cores, and compiles each shader at first use
    INJECTED_HANG_NS = 200000000,
};

// With no command buffer it only counts, so `augctl explain` and the stats cannot disagree.
struct recorder {
    const struct device *device;
    VkCommandBuffer commands;
    struct batch *batch;
};

// Makes what the stage `after` wrote, a transfer or a shader, visible to this later access.
static void barrier(const struct recorder *recorder, VkPipelineStageFlags after, VkPipelineStageFlags before,
                    VkAccessFlags access) {
    recorder->batch->counts.barriers++;
    VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                              .srcAccessMask = after == VK_PIPELINE_STAGE_TRANSFER_BIT
                                                   ? VK_ACCESS_TRANSFER_WRITE_BIT
                                                   : VK_ACCESS_SHADER_WRITE_BIT,
                              .dstAccessMask = access};
    if (recorder->commands)
        vkCmdPipelineBarrier(recorder->commands, after, before, 0, 1, &memory, 0, NULL, 0, NULL);
}

static void copy(const struct recorder *recorder, enum phase phase, size_t at, size_t bytes) {
    struct vulkan_counts *counts = &recorder->batch->counts;
    *(phase == PHASE_UPLOAD ? &counts->bytes_uploaded : &counts->bytes_read_back) += bytes;
    if (!recorder->commands || bytes == 0)
        return;
    VkBuffer staging = recorder->batch->slot->staging.handle, working = recorder->batch->slot->working.handle;
    vkCmdCopyBuffer(recorder->commands, phase == PHASE_UPLOAD ? staging : working,
                    phase == PHASE_UPLOAD ? working : staging, 1, &(VkBufferCopy){at, at, bytes});
}

static void clear(const struct recorder *recorder, size_t at, size_t bytes) {
    if (recorder->commands && bytes > 0)
        vkCmdFillBuffer(recorder->commands, recorder->batch->slot->working.handle, at, bytes, 0);
}

// Runs the entries from `first` that share its stage and pipeline, and returns where they end.
static size_t dispatch(const struct recorder *recorder, size_t first) {
    struct batch *batch = recorder->batch;
    const struct entry *entries = batch->entries;
    size_t end = first;
    while (end < batch->used.entries && entries[end].order == entries[first].order)
        end++;
    batch->counts.dispatches++;
    if (!recorder->commands)
        return end;

    size_t list_at = (HEADER_BYTES + batch->used.upload) / sizeof(uint32_t) + first * ENTRY_WORDS;
    uint32_t *list = (uint32_t *)batch->slot->mapped + list_at;
    uint32_t groups = 0;
    for (size_t i = first; i < end; i++) {
        *list++ = entries[i].index;
        *list++ = groups;
        groups += entries[i].groups;
    }
    struct dispatch_constants constants = {(int)list_at, (int)(end - first), (int)groups,
                                           (int)upload_end(&batch->used)};
    const struct device *device = recorder->device;
    vkCmdBindPipeline(recorder->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                      device->pipelines[entries[first].order % PIPELINES]);
    vkCmdPushConstants(recorder->commands, device->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants,
                       &constants);
    uint32_t rows = groups / MAX_GROUPS_AN_AXIS + 1;
    vkCmdDispatch(recorder->commands, (groups + rows - 1) / rows, rows, 1);
    return end;
}

static void record_upload(const struct recorder *recorder) {
    copy(recorder, PHASE_UPLOAD, HEADER_BYTES, upload_end(&recorder->batch->used) - HEADER_BYTES);
}

static void record_compute(const struct recorder *recorder) {
    const struct batch *batch = recorder->batch;
    // Plans read only what they wrote, but not even a faulty one may show an earlier client's pixels.
    clear(recorder, upload_end(&batch->used), batch->used.scratch);
    clear(recorder, batch->capacity - batch->used.readback, batch->used.readback);
    if (recorder->commands)
        vkCmdBindDescriptorSets(recorder->commands, VK_PIPELINE_BIND_POINT_COMPUTE, recorder->device->layout,
                                0, 1, &batch->slot->descriptors, 0, NULL);

    // Dispatches of one stage touch different bytes, but of one binding, so validation cannot tell. A
    // barrier between them costs microseconds a batch and keeps every real hazard visible.
    for (size_t i = 0; i < batch->used.entries && batch->entries[i].order != ANGLE_ORDER;) {
        barrier(recorder, i == 0 ? VK_PIPELINE_STAGE_TRANSFER_BIT : VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
        i = dispatch(recorder, i);
    }
}

static void record_readback(const struct recorder *recorder) {
    const struct batch *batch = recorder->batch;
    copy(recorder, PHASE_READBACK, batch->capacity - batch->used.readback, batch->used.readback);
    for (size_t i = batch->used.entries; i > 0 && batch->entries[i - 1].order == ANGLE_ORDER; i--)
        copy(recorder, PHASE_READBACK, batch->entries[i - 1].index * sizeof(float), sizeof(float));

    // After a loss a wait may still succeed, so the serial follows the results as proof of them.
    barrier(recorder, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_ACCESS_TRANSFER_WRITE_BIT);
    if (recorder->commands && !fault_due(recorder->device->fault, FAULT_SILENT))
        vkCmdFillBuffer(recorder->commands, batch->slot->staging.handle, 0, sizeof(uint32_t),
                        (uint32_t)batch->serial);
    // The slot's next upload may read these bytes. Its wait goes through the host, where validation loses it.
    barrier(recorder, VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT | VK_ACCESS_TRANSFER_READ_BIT);
}

static void (*const record_phase[PHASES])(const struct recorder *) = {record_upload, record_compute,
                                                                      record_readback};

// By index within a dispatch, so that workgroups move through memory in order.
static int compare_entries(const void *first, const void *second) {
    const struct entry *a = first, *b = second;
    uint64_t left = (uint64_t)a->order << 32 | a->index, right = (uint64_t)b->order << 32 | b->index;
    return (left > right) - (left < right);
}

static void close_batch(struct batch *batch) {
    qsort(batch->entries, batch->used.entries, sizeof *batch->entries, compare_entries);
    batch->counts.batches = 1;
    batch->counts.submissions = PHASES;
}

static bool record(struct device *device, struct batch *batch, enum phase phase, struct augd_error *error) {
    VkCommandBuffer commands = batch->slot->commands[phase];
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    CHECK(vkBeginCommandBuffer(commands, &begin));
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, batch->slot->timestamps, 2 * phase);
    record_phase[phase](&(struct recorder){device, commands, batch});
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, batch->slot->timestamps,
                        2 * phase + 1);
    CHECK(vkEndCommandBuffer(commands));
    return true;
}

static bool submit(struct device *device, const struct batch *batch, enum phase phase,
                   struct augd_error *error) {
    uint32_t waits = phase != PHASE_UPLOAD;
    VkTimelineSemaphoreSubmitInfo values = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .waitSemaphoreValueCount = waits,
                                            .pWaitSemaphoreValues = &batch->serial,
                                            .signalSemaphoreValueCount = 1,
                                            .pSignalSemaphoreValues = &batch->serial};
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext = &values,
                         .waitSemaphoreCount = waits,
                         .pWaitSemaphores = &device->queues[phase - waits].finished,
                         .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
                         .commandBufferCount = 1,
                         .pCommandBuffers = &batch->slot->commands[phase],
                         .signalSemaphoreCount = 1,
                         .pSignalSemaphores = &device->queues[phase].finished};
    CHECK(vkQueueSubmit(device->queues[phase].handle, 1, &info, VK_NULL_HANDLE));
    return true;
}

bool batch_submit(struct device *device, struct batch *batch, struct augd_error *error) {
    close_batch(batch);
    batch->serial = ++device->last_serial;
    *(uint32_t *)batch->slot->mapped = ~(uint32_t)batch->serial;
    vkResetQueryPool(device->handle, batch->slot->timestamps, 0, 2 * PHASES);
    // Recording the dispatches writes their entries, so it comes before the upload starts.
    for (enum phase phase = 0; phase < PHASES; phase++)
        if (!record(device, batch, phase, error))
            return false;
    for (enum phase phase = 0; phase < PHASES; phase++)
        if (!submit(device, batch, phase, error))
            return false;
    return true;
}

static bool read_times(struct device *device, struct batch *batch, struct augd_error *error) {
    uint64_t ticks[PHASES][2] = {{0}};
    CHECK(vkGetQueryPoolResults(device->handle, batch->slot->timestamps, 0, 2 * PHASES, sizeof ticks, ticks,
                                sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    uint64_t *const times[PHASES] = {&batch->counts.upload_ns, &batch->counts.compute_ns,
                                     &batch->counts.readback_ns};
    for (enum phase phase = 0; phase < PHASES; phase++) {
        uint64_t elapsed = (ticks[phase][1] - ticks[phase][0]) & device->queues[phase].timestamp_mask;
        *times[phase] = (uint64_t)((double)elapsed * device->properties.limits.timestampPeriod);
    }
    return true;
}

bool batch_wait(struct device *device, struct batch *batch, struct augd_error *error) {
    bool software = device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    uint64_t patience = (software ? SOFTWARE_HANG_SECONDS : HANG_SECONDS) * UINT64_C(1000000000);
    uint64_t serial = batch->serial;
    if (fault_due(device->fault, FAULT_HANG)) {
        serial += BATCHES; // no later batch gets this far before this one ends
        patience = INJECTED_HANG_NS;
    }
    VkSemaphoreWaitInfo wait = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &device->queues[PHASE_READBACK].finished,
                                .pValues = &serial};
    CHECK(vkWaitSemaphores(device->handle, &wait, patience));
    if (*(const uint32_t *)batch->slot->mapped != (uint32_t)batch->serial)
        return fail(error, AUGD_UNAVAILABLE, "the device is lost (a batch ended without its results)");
    return read_times(device, batch, error);
}

bool vulkan_count_plans(const struct plan *const *plans, size_t count, struct vulkan_counts *counts) {
    struct batch batch = {.capacity = SIZE_MAX, .counts.jobs = count};
    size_t entries = 1;
    for (size_t i = 0; i < count; i++)
        entries += 2 * (size_t)plans[i]->pass_count + (size_t)plans[i]->angle_count;
    batch.entries = calloc(entries, sizeof *batch.entries);
    if (!batch.entries)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct vulkan_size size;
        measure_plan(plans[i], &size);
        list_entries(plans[i], HEADER_BYTES, batch.entries + batch.used.entries);
        batch.used = size_sum(&batch.used, &size);
    }
    close_batch(&batch);
    for (enum phase phase = 0; phase < PHASES; phase++)
        record_phase[phase](&(struct recorder){.batch = &batch});
    free(batch.entries);
    *counts = batch.counts;
    return true;
}
