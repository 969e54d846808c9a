// Checks Vulkan calls, and fails one on request so that tests can lose a device that never fails.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <vulkan/vulkan.h>

#include "proto/augd_types.h"

enum fault_kind { FAULT_NONE, FAULT_OPEN, FAULT_LOSE, FAULT_HANG, FAULT_SILENT };

struct fault {
    enum fault_kind kind;
    atomic_long countdown;
    bool opened; // set before the engine's threads start
};

// `text` is vulkan_options.fault.
bool fault_parse(struct fault *fault, const char *text, struct augd_error *error);
// Counts one occasion for this kind of fault; true on the one that is to fail.
bool fault_due(struct fault *fault, enum fault_kind kind);
bool call_succeeded(VkResult result, const char *call, struct augd_error *error);

// Returns false from a function that has `device` and `error`. device_destroy() is the only clean-up.
#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        bool injected = fault_due(device->fault, FAULT_OPEN) || fault_due(device->fault, FAULT_LOSE);        \
        if (!call_succeeded(injected ? VK_ERROR_DEVICE_LOST : (call), #call, error))                         \
            return false;                                                                                    \
    } while (0)
