// Pieces of JSON that more than one reply holds.
#pragma once

#include <jansson.h>

#include "server/vulkan/vulkan.h"

// New references, or NULL without memory.
json_t *report_counts(const struct vulkan_counts *counts);
// Text from users or drivers, which need not be UTF-8.
json_t *report_text(const char *text);
