#include "server/vulkan/check.h"

#include <stdlib.h>
#include <string.h>

#include "proto/error.h"

bool fault_parse(struct fault *fault, const char *text, struct augd_error *error) {
    static const char *const prefixes[] = {
        [FAULT_OPEN] = "open:", [FAULT_LOSE] = "lose:", [FAULT_HANG] = "hang:", [FAULT_SILENT] = "silent:"};
    if (!text || !*text)
        return true;
    for (enum fault_kind kind = FAULT_OPEN; kind <= FAULT_SILENT; kind++) {
        size_t length = strlen(prefixes[kind]);
        if (strncmp(text, prefixes[kind], length) == 0) {
            fault->kind = kind;
            fault->countdown = strtol(text + length, NULL, 10);
            return true;
        }
    }
    return fail(error, AUGD_BAD_REQUEST, "the fault \"%s\" is not open:N, lose:N, hang:N or silent:N", text);
}

bool fault_due(struct fault *fault, enum fault_kind kind) {
    return fault->kind == kind && fault->opened == (kind != FAULT_OPEN) &&
           atomic_fetch_sub(&fault->countdown, 1) == 1;
}

static const char *meaning(VkResult result) {
    switch (result) {
    case VK_TIMEOUT: return "the device hangs";
    case VK_ERROR_DEVICE_LOST: return "the device is lost";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory; --gpu-memory may be too high";
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "there is no usable driver";
    default: return "the driver reports an error";
    }
}

bool call_succeeded(VkResult result, const char *call, struct augd_error *error) {
    return result == VK_SUCCESS || result == VK_INCOMPLETE ||
           fail(error, AUGD_UNAVAILABLE, "%s (%.*s returned %d)", meaning(result), (int)strcspn(call, "("),
                call, result);
}
