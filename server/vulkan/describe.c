// What a device offers, as text for the stats and the GPU report.
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/vulkan/device.h"

enum { PROBE_BYTES = 2 << 20 };

// `names` are those of the lowest four bits.
static void print_flags(FILE *out, uint32_t flags, const char *const names[4]) {
    for (int bit = 0; bit < 4; bit++)
        if (flags >> bit & 1)
            fprintf(out, ", %s", names[bit]);
}

static void print_queues(FILE *out, const struct device *device) {
    static const char *const abilities[] = {"graphics", "compute", "transfer", "sparse"};
    static const char *const phases[PHASES] = {"upload", "compute", "readback"};
    VkQueueFamilyProperties families[MAX_FAMILIES];
    uint32_t count = MAX_FAMILIES;
    vkGetPhysicalDeviceQueueFamilyProperties(device->physical, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        fprintf(out, "queue family %u: %u queue%s", i, families[i].queueCount,
                families[i].queueCount == 1 ? "" : "s");
        print_flags(out, families[i].queueFlags, abilities);
        fputc('\n', out);
    }
    for (int phase = 0; phase < PHASES; phase++)
        fprintf(out, "%s: family %u, queue %u\n", phases[phase], device->queues[phase].family,
                device->queues[phase].index);
}

static void print_memory(FILE *out, const struct device *device) {
    static const char *const properties[] = {"device-local", "host-visible", "coherent", "cached"};
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(device->physical, &memory);
    for (uint32_t i = 0; i < memory.memoryTypeCount; i++) {
        uint32_t heap = memory.memoryTypes[i].heapIndex;
        fprintf(out, "memory type %u: heap %u of %zu MiB", i, heap,
                (size_t)memory.memoryHeaps[heap].size >> 20);
        print_flags(out, memory.memoryTypes[i].propertyFlags, properties);
        fputc('\n', out);
    }
    fprintf(out, "batches: %d of %zu MiB, working in type %u, staged in type %u\n", BATCHES,
            device->slot_bytes >> 20, device->slots[0].working.memory_type,
            device->slots[0].staging.memory_type);
}

static bool imports(const struct device *device, void *mapping) {
    PFN_vkGetMemoryHostPointerPropertiesEXT ask =
        (PFN_vkGetMemoryHostPointerPropertiesEXT)vkGetDeviceProcAddr(device->handle,
                                                                     "vkGetMemoryHostPointerPropertiesEXT");
    VkImportMemoryHostPointerInfoEXT import = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
                                               .handleType =
                                                   VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
                                               .pHostPointer = mapping};
    VkMemoryHostPointerPropertiesEXT answer = {.sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    if (ask(device->handle, import.handleType, mapping, &answer) != VK_SUCCESS || !answer.memoryTypeBits)
        return false;
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .pNext = &import,
                                 .allocationSize = PROBE_BYTES,
                                 .memoryTypeIndex = (uint32_t)__builtin_ctz(answer.memoryTypeBits)};
    VkDeviceMemory memory;
    if (vkAllocateMemory(device->handle, &info, NULL, &memory) != VK_SUCCESS)
        return false;
    vkFreeMemory(device->handle, memory, NULL);
    return true;
}

// Only trying tells: some drivers offer the extension and refuse any memory that a file backs.
static bool imports_memfd(const struct device *device) {
    int file = device->imports_host_memory ? memfd_create("augd-probe", MFD_CLOEXEC) : -1;
    if (file < 0)
        return false;
    void *mapping = ftruncate(file, PROBE_BYTES) == 0
                        ? mmap(NULL, PROBE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                        : MAP_FAILED;
    close(file);
    if (mapping == MAP_FAILED)
        return false;
    bool imported = imports(device, mapping);
    munmap(mapping, PROBE_BYTES);
    return imported;
}

static bool exports_memory(const struct device *device) {
    VkPhysicalDeviceExternalBufferInfo info = {.sType =
                                                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
                                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
                                               .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    VkExternalBufferProperties answer = {.sType = VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    vkGetPhysicalDeviceExternalBufferProperties(device->physical, &info, &answer);
    return answer.externalMemoryProperties.externalMemoryFeatures & VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT;
}

void device_describe(const struct device *device, char *text, size_t size) {
    FILE *out = fmemopen(text, size, "w");
    if (!out)
        return;
    VkPhysicalDeviceDriverProperties driver = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                              .pNext = &driver};
    vkGetPhysicalDeviceProperties2(device->physical, &properties);
    uint32_t version = device->properties.apiVersion;
    fprintf(out, "driver: %s %s, Vulkan %u.%u\n", driver.driverName, driver.driverInfo,
            VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
    fprintf(out, "imports a memfd: %s\n", imports_memfd(device) ? "yes" : "no");
    fprintf(out, "exports memory: %s\n", exports_memory(device) ? "yes" : "no");
    print_queues(out, device);
    print_memory(out, device);
    fclose(out);
}
