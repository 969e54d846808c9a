// One batch: jobs laid out in a slot as shaders/batch.h says, and their way through the device.
#pragma once

#include "server/vulkan/device.h"
#include "shaders/batch.h"

enum {
    RECORD_BYTES = sizeof(struct record),
    // The first word of the staging buffer receives the batch's serial once all else has arrived.
    HEADER_BYTES = RECORD_BYTES,
    MAX_ENTRIES = 1 << 15,
};

// Something that a dispatch runs, or an angle to read back.
struct entry {
    uint32_t order;  // stage * PIPELINES + pipeline, or ANGLE_ORDER
    uint32_t index;  // of the record, or of the angle's word
    uint32_t groups; // workgroups
};
#define ANGLE_ORDER UINT32_MAX

struct batch {
    const struct slot *slot;
    size_t capacity;
    struct vulkan_size used;
    struct entry *entries; // MAX_ENTRIES
    uint64_t serial;
    struct vulkan_counts counts;

    // For engine.c, under its lock.
    bool taken, failed;
    size_t copying; // workers
    struct vulkan_task *first, *last;
    atomic_size_t uncollected;
};

// size.c
struct tiling {
    int32_t across, strips;
    uint32_t groups;
    uint64_t iterations; // of all loops in one invocation, at most
};
struct tiling tile_pass(const struct plan *plan, const struct pass *pass);
size_t surface_bytes(const struct surface *surface);
// Where a plan's views, words and inputs begin, in bytes from its first record.
size_t views_offset(const struct plan *plan);
size_t words_offset(const struct plan *plan);
size_t inputs_offset(const struct plan *plan);
// False if a pass would loop for too long.
bool measure_plan(const struct plan *plan, struct vulkan_size *size);
// The end of the uploaded part, where scratch begins.
size_t upload_end(const struct vulkan_size *used);
struct vulkan_size size_sum(const struct vulkan_size *a, const struct vulkan_size *b);
bool size_fits(const struct vulkan_size *size, size_t capacity);
// Sets task->place and task->batch if there is room.
bool batch_reserve(struct batch *batch, struct vulkan_task *task);

// pack.c. Threads may pack, or unpack, different tasks of a batch at once.
// Writes size.entries entries for a plan whose records begin at this byte.
void list_entries(const struct plan *plan, size_t at, struct entry *entries);
void pack_task(const struct vulkan_task *task);
void unpack_task(const struct vulkan_task *task);

// commands.c. One thread submits batches, and one waits for them in the same order.
bool batch_submit(struct device *device, struct batch *batch, struct augd_error *error);
bool batch_wait(struct device *device, struct batch *batch, struct augd_error *error);

// selftest.c. Runs every pipeline in this empty batch, which also warms it, and compares with the reference.
bool self_test(struct device *device, struct batch *batch, const struct vulkan_options *options,
               struct augd_error *error);
