// Every Vulkan object that the engine has. All are made at once, and none for a request.
#pragma once

#include "server/vulkan/check.h"
#include "server/vulkan/vulkan.h"

// One batch for each phase, and one that workers fill or empty.
enum { BATCHES = 4 };
enum { MAX_FAMILIES = 16 };
enum phase { PHASE_UPLOAD, PHASE_COMPUTE, PHASE_READBACK, PHASES };
// There is a pipeline for each kind of read, and this one, which finishes reductions.
enum { PIPELINE_FINISH = READ_KINDS, PIPELINES };

struct buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    uint32_t memory_type;
};

// What one batch runs in. The two buffers have the same size and layout.
struct slot {
    struct buffer working, staging;
    uint8_t *mapped;
    VkDescriptorSet descriptors;
    VkCommandBuffer commands[PHASES];
    VkQueryPool timestamps; // the start and end of each phase
};

struct queue {
    uint32_t family, index;
    VkQueue handle;
    VkCommandPool pool;
    VkSemaphore finished; // a timeline: the serial of the last batch through this phase
    uint64_t timestamp_mask;
};

struct device {
    struct fault *fault;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkDevice handle;
    bool imports_host_memory;

    struct queue queues[PHASES];
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool descriptor_pool;
    VkPipelineLayout layout;
    VkShaderModule shaders[PIPELINES];
    VkPipeline pipelines[PIPELINES];

    struct slot slots[BATCHES];
    size_t slot_bytes;
    uint64_t last_serial;
};

VkResult create_instance(VkInstance *instance);
// Picks each phase's family and index. False if no family will do.
bool assign_queues(const VkQueueFamilyProperties *families, uint32_t count, struct queue queues[PHASES]);

// Call device_destroy() afterwards, even on failure.
bool device_create(struct device *device, const struct vulkan_identity *identity, size_t memory,
                   struct fault *fault, struct augd_error *error);
// Waits until the device is idle, which a hung one may never be.
void device_destroy(struct device *device);

bool pipelines_create(struct device *device, struct augd_error *error);
void pipelines_destroy(struct device *device);
bool slots_create(struct device *device, struct augd_error *error);
void slots_destroy(struct device *device);

void device_describe(const struct device *device, char *text, size_t size);
