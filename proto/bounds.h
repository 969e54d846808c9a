// Every stated limit. Each is set above real use; docs/limits.md gives them to users.
#pragma once

enum {
    LIMIT_SIDE = 32768,
    LIMIT_PIXELS = 1 << 28,
    LIMIT_CHANNELS = 16,
};
