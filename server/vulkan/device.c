// The instance, the device and its queues.
#include "server/vulkan/device.h"

#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "shaders/batch.h"

enum {
    WORKGROUP_BYTES = 24 << 10, // the separable filters' need
    SLOT_GRANULE = 64 << 10,    // no driver rounds a multiple of this up, so the budget holds
    MIN_SLOT_BYTES = 1 << 20,   // holds the self-test
    MAX_SLOT_BYTES = 1 << 30,   // shaders address bytes with an int
};

// Present only under LeakSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);
// NOLINTEND(bugprone-reserved-identifier)

VkResult create_instance(VkInstance *instance) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pApplicationName = "augd",
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    return vkCreateInstance(&info, NULL, instance);
}

static bool find_physical(struct device *device, const struct vulkan_identity *identity,
                          struct augd_error *error) {
    VkPhysicalDevice handles[VULKAN_MAX_DEVICES];
    uint32_t count = VULKAN_MAX_DEVICES;
    CHECK(create_instance(&device->instance));
    CHECK(vkEnumeratePhysicalDevices(device->instance, &count, handles));
    if ((uint32_t)identity->index < count) {
        device->physical = handles[identity->index];
        vkGetPhysicalDeviceProperties(device->physical, &device->properties);
    }
    return strcmp(device->properties.deviceName, identity->name) == 0 ||
           fail(error, AUGD_UNAVAILABLE, "the driver no longer lists the device");
}

// Mesa leaks its table of processors when it is unloaded, and by then no suppression can name it.
static bool load_driver(struct device *device, const struct vulkan_identity *identity,
                        struct augd_error *error) {
    if (__lsan_disable)
        __lsan_disable();
    bool found = find_physical(device, identity, error);
    if (__lsan_enable)
        __lsan_enable();
    return found;
}

static bool check_abilities(const struct device *device, struct augd_error *error) {
    const VkPhysicalDeviceLimits *limits = &device->properties.limits;
    if (device->properties.apiVersion < VK_API_VERSION_1_2)
        return fail(error, AUGD_UNAVAILABLE, "the driver is older than Vulkan 1.2");
    if (limits->maxComputeWorkGroupInvocations < GROUP_SIZE ||
        limits->maxComputeSharedMemorySize < WORKGROUP_BYTES)
        return fail(error, AUGD_UNAVAILABLE, "the device's workgroups are too small");
    VkPhysicalDeviceFloatControlsProperties controls = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                              .pNext = &controls};
    vkGetPhysicalDeviceProperties2(device->physical, &properties);
    return (controls.shaderRoundingModeRTEFloat32 && controls.shaderSignedZeroInfNanPreserveFloat32) ||
           fail(error, AUGD_UNAVAILABLE,
                "the device cannot promise IEEE rounding, so its bytes could differ");
}

static bool size_slots(struct device *device, size_t memory, struct augd_error *error) {
    size_t bytes = memory / BATCHES;
    size_t binding = device->properties.limits.maxStorageBufferRange;
    bytes = bytes < binding ? bytes : binding;
    bytes = bytes < MAX_SLOT_BYTES ? bytes : MAX_SLOT_BYTES;
    device->slot_bytes = bytes / SLOT_GRANULE * SLOT_GRANULE;
    return bytes >= MIN_SLOT_BYTES || fail(error, AUGD_BAD_REQUEST, "--gpu-memory must be at least %d MiB",
                                           BATCHES * MIN_SLOT_BYTES >> 20);
}

static int find_family(const VkQueueFamilyProperties *families, uint32_t count, VkQueueFlags with,
                       VkQueueFlags without) {
    for (uint32_t i = 0; i < count; i++)
        if ((families[i].queueFlags & (with | without)) == with && families[i].timestampValidBits > 0)
            return (int)i;
    return -1;
}

// Uploads and readbacks never share a transfer queue: a readback that waits for its compute would hold up
// the next batch's upload.
bool assign_queues(const VkQueueFamilyProperties *families, uint32_t count, struct queue queues[PHASES]) {
    int compute = find_family(families, count, VK_QUEUE_COMPUTE_BIT, 0);
    int transfer =
        find_family(families, count, VK_QUEUE_TRANSFER_BIT, VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT);
    if (compute < 0)
        return false;

    uint32_t taken[MAX_FAMILIES] = {0};
    static const enum phase by_need[PHASES] = {PHASE_COMPUTE, PHASE_UPLOAD, PHASE_READBACK};
    for (int i = 0; i < PHASES; i++) {
        bool copies = by_need[i] != PHASE_COMPUTE && transfer >= 0;
        int family = copies && taken[transfer] < families[transfer].queueCount ? transfer : compute;
        queues[by_need[i]] =
            (struct queue){.family = (uint32_t)family,
                           .index = taken[family] < families[family].queueCount ? taken[family]++ : 0,
                           .timestamp_mask = UINT64_MAX >> (64 - families[family].timestampValidBits)};
    }
    return true;
}

static bool choose_queues(struct device *device, struct augd_error *error) {
    VkQueueFamilyProperties families[MAX_FAMILIES];
    uint32_t count = MAX_FAMILIES;
    vkGetPhysicalDeviceQueueFamilyProperties(device->physical, &count, families);
    return assign_queues(families, count, device->queues) ||
           fail(error, AUGD_UNAVAILABLE, "the device has no compute queue with a clock");
}

static uint32_t request_queues(const struct device *device, VkDeviceQueueCreateInfo requests[PHASES]) {
    static const float priorities[PHASES] = {0.5f, 0.5f, 0.5f};
    uint32_t count = 0;
    for (const struct queue *queue = device->queues; queue < device->queues + PHASES; queue++) {
        uint32_t i = 0;
        while (i < count && requests[i].queueFamilyIndex != queue->family)
            i++;
        if (i == count)
            requests[count++] = (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                                          .queueFamilyIndex = queue->family,
                                                          .pQueuePriorities = priorities};
        if (requests[i].queueCount <= queue->index)
            requests[i].queueCount = queue->index + 1;
    }
    return count;
}

static bool has_extension(VkPhysicalDevice physical, const char *name) {
    uint32_t count = 0;
    vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    bool found = false;
    if (extensions && vkEnumerateDeviceExtensionProperties(physical, NULL, &count, extensions) >= 0)
        for (uint32_t i = 0; i < count; i++)
            found |= strcmp(extensions[i].extensionName, name) == 0;
    free(extensions);
    return found;
}

static bool create_handle(struct device *device, struct augd_error *error) {
    const char *host_import = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME; // only device_describe() uses it
    device->imports_host_memory = has_extension(device->physical, host_import);
    VkDeviceQueueCreateInfo requests[PHASES];
    uint32_t request_count = request_queues(device, requests);
    VkPhysicalDeviceVulkan12Features features = {.sType =
                                                     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                 .timelineSemaphore = VK_TRUE,
                                                 .hostQueryReset = VK_TRUE};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &features,
                               .queueCreateInfoCount = request_count,
                               .pQueueCreateInfos = requests,
                               .enabledExtensionCount = device->imports_host_memory,
                               .ppEnabledExtensionNames = &host_import,
                               .pEnabledFeatures =
                                   &(VkPhysicalDeviceFeatures){.robustBufferAccess = VK_TRUE}};
    CHECK(vkCreateDevice(device->physical, &info, NULL, &device->handle));
    return true;
}

static bool create_queues(struct device *device, struct augd_error *error) {
    VkSemaphoreTypeCreateInfo timeline = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &timeline};
    for (struct queue *queue = device->queues; queue < device->queues + PHASES; queue++) {
        VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                        .queueFamilyIndex = queue->family};
        vkGetDeviceQueue(device->handle, queue->family, queue->index, &queue->handle);
        CHECK(vkCreateCommandPool(device->handle, &pool, NULL, &queue->pool));
        CHECK(vkCreateSemaphore(device->handle, &semaphore, NULL, &queue->finished));
    }
    return true;
}

bool device_create(struct device *device, const struct vulkan_identity *identity, size_t memory,
                   struct fault *fault, struct augd_error *error) {
    *device = (struct device){.fault = fault};
    return load_driver(device, identity, error) && check_abilities(device, error) &&
           size_slots(device, memory, error) && choose_queues(device, error) &&
           create_handle(device, error) && create_queues(device, error) && slots_create(device, error) &&
           pipelines_create(device, error);
}

void device_destroy(struct device *device) {
    if (device->handle) {
        vkDeviceWaitIdle(device->handle);
        pipelines_destroy(device);
        slots_destroy(device);
        for (struct queue *queue = device->queues; queue < device->queues + PHASES; queue++) {
            vkDestroySemaphore(device->handle, queue->finished, NULL);
            vkDestroyCommandPool(device->handle, queue->pool, NULL);
        }
        vkDestroyDevice(device->handle, NULL);
    }
    vkDestroyInstance(device->instance, NULL);
    *device = (struct device){0};
}
