// Each batch's memory, descriptors and command buffers.
#include "proto/error.h"
#include "server/vulkan/device.h"

static const VkMemoryPropertyFlags MAPPED =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// Drivers list plainer types first, so host memory comes before a window onto the card's own.
static bool find_memory_type(const struct device *device, uint32_t allowed, VkMemoryPropertyFlags flags,
                             uint32_t *type) {
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(device->physical, &memory);
    for (*type = 0; *type < memory.memoryTypeCount; ++*type)
        if (allowed >> *type & 1 && (memory.memoryTypes[*type].propertyFlags & flags) == flags)
            return true;
    return false;
}

static bool create_buffer(struct device *device, struct buffer *buffer, VkMemoryPropertyFlags needed,
                          VkMemoryPropertyFlags preferred, struct augd_error *error) {
    // The queues are of two families at most, and if so the upload's differs from the compute's.
    uint32_t families[] = {device->queues[PHASE_COMPUTE].family, device->queues[PHASE_UPLOAD].family};
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = device->slot_bytes,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
                               .sharingMode = families[0] == families[1] ? VK_SHARING_MODE_EXCLUSIVE
                                                                         : VK_SHARING_MODE_CONCURRENT,
                               .queueFamilyIndexCount = 2,
                               .pQueueFamilyIndices = families};
    CHECK(vkCreateBuffer(device->handle, &info, NULL, &buffer->handle));

    VkMemoryRequirements need;
    vkGetBufferMemoryRequirements(device->handle, buffer->handle, &need);
    if (!find_memory_type(device, need.memoryTypeBits, needed | preferred, &buffer->memory_type) &&
        !find_memory_type(device, need.memoryTypeBits, needed, &buffer->memory_type))
        return fail(error, AUGD_UNAVAILABLE, "the device has no suitable type of memory");
    VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .allocationSize = need.size,
                                       .memoryTypeIndex = buffer->memory_type};
    CHECK(vkAllocateMemory(device->handle, &allocation, NULL, &buffer->memory));
    CHECK(vkBindBufferMemory(device->handle, buffer->handle, buffer->memory, 0));
    return true;
}

static bool bind_working_buffer(struct device *device, struct slot *slot, struct augd_error *error) {
    VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = device->descriptor_pool,
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &device->set_layout};
    CHECK(vkAllocateDescriptorSets(device->handle, &info, &slot->descriptors));
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = slot->descriptors,
                                  .descriptorCount = 1,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo =
                                      &(VkDescriptorBufferInfo){slot->working.handle, 0, VK_WHOLE_SIZE}};
    vkUpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
    return true;
}

static bool create_slot(struct device *device, struct slot *slot, struct augd_error *error) {
    if (!create_buffer(device, &slot->working, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0, error) ||
        !create_buffer(device, &slot->staging, MAPPED, VK_MEMORY_PROPERTY_HOST_CACHED_BIT, error) ||
        !bind_working_buffer(device, slot, error))
        return false;
    CHECK(vkMapMemory(device->handle, slot->staging.memory, 0, VK_WHOLE_SIZE, 0, (void **)&slot->mapped));
    for (int phase = 0; phase < PHASES; phase++) {
        VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = device->queues[phase].pool,
                                            .commandBufferCount = 1};
        CHECK(vkAllocateCommandBuffers(device->handle, &info, &slot->commands[phase]));
    }
    VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = 2 * PHASES};
    CHECK(vkCreateQueryPool(device->handle, &queries, NULL, &slot->timestamps));
    return true;
}

bool slots_create(struct device *device, struct augd_error *error) {
    VkDescriptorSetLayoutBinding binding = {.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                            .descriptorCount = 1,
                                            .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = 1,
                                           .pBindings = &binding};
    CHECK(vkCreateDescriptorSetLayout(device->handle, &set, NULL, &device->set_layout));
    VkDescriptorPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = BATCHES,
        .poolSizeCount = 1,
        .pPoolSizes = &(VkDescriptorPoolSize){VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, BATCHES}};
    CHECK(vkCreateDescriptorPool(device->handle, &pool, NULL, &device->descriptor_pool));
    for (int i = 0; i < BATCHES; i++)
        if (!create_slot(device, &device->slots[i], error))
            return false;
    return true;
}

static void destroy_buffer(const struct device *device, const struct buffer *buffer) {
    vkDestroyBuffer(device->handle, buffer->handle, NULL);
    vkFreeMemory(device->handle, buffer->memory, NULL);
}

void slots_destroy(struct device *device) {
    for (const struct slot *slot = device->slots; slot < device->slots + BATCHES; slot++) {
        vkDestroyQueryPool(device->handle, slot->timestamps, NULL);
        destroy_buffer(device, &slot->staging);
        destroy_buffer(device, &slot->working);
    }
    vkDestroyDescriptorPool(device->handle, device->descriptor_pool, NULL);
    vkDestroyDescriptorSetLayout(device->handle, device->set_layout, NULL);
}
