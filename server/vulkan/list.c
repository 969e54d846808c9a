// Finding and choosing devices.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/error.h"
#include "server/vulkan/device.h"

struct listing {
    struct vulkan_identity devices[VULKAN_MAX_DEVICES];
    int count;
};

static void enumerate(struct listing *listing) {
    VkInstance instance;
    VkPhysicalDevice handles[VULKAN_MAX_DEVICES];
    uint32_t count = VULKAN_MAX_DEVICES;
    if (create_instance(&instance) != VK_SUCCESS || vkEnumeratePhysicalDevices(instance, &count, handles) < 0)
        return;
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(handles[i], &properties);
        struct vulkan_identity *device = &listing->devices[i];
        snprintf(device->name, sizeof device->name, "%s", properties.deviceName);
        device->index = (int32_t)i;
        device->software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
        device->discrete = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    }
    listing->count = (int)count;
}

// A child does the asking: Mesa's drivers leave 50 MB resident even after their instance is destroyed.
int vulkan_list(struct vulkan_identity devices[VULKAN_MAX_DEVICES]) {
    struct listing *listing =
        mmap(NULL, sizeof *listing, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (listing == MAP_FAILED)
        return 0;
    pid_t child = fork();
    if (child == 0) {
        enumerate(listing);
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    int count = listing->count;
    memcpy(devices, listing->devices, sizeof listing->devices);
    munmap(listing, sizeof *listing);
    return count;
}

static int merit(const struct vulkan_identity *device) {
    return device->discrete + !device->software;
}

static bool matches(const struct vulkan_identity *device, const char *wanted) {
    char *end;
    long index = strtol(wanted, &end, 10);
    // A larger number is part of a name, as in "4090".
    if (end != wanted && !*end && index < VULKAN_MAX_DEVICES)
        return index == device->index;
    return strcasestr(device->name, wanted) != NULL;
}

const struct vulkan_identity *vulkan_choose(const struct vulkan_identity *devices, int count,
                                            const char *wanted, struct augd_error *error) {
    const struct vulkan_identity *best = NULL;
    char names[sizeof error->message] = "";
    for (int i = 0; i < count; i++) {
        if ((!wanted || matches(&devices[i], wanted)) && (!best || merit(&devices[i]) > merit(best)))
            best = &devices[i];
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%d (%.100s)", i ? ", " : "", devices[i].index,
                 devices[i].name);
    }
    if (count == 0)
        fail(error, AUGD_UNAVAILABLE, "there is no Vulkan device");
    else if (!best)
        fail(error, AUGD_UNAVAILABLE, "no Vulkan device matches \"%s\"; the devices are %s", wanted, names);
    return best;
}
