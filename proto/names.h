// The names that enumerations have on the wire and on the command line.
#pragma once

#include <stddef.h>

struct names {
    const char *const *text; // indexed by value
    int count;
};
#define NAMES(array)                                                                                         \
    { array, (int)(sizeof(array) / sizeof *(array)) }

extern const struct names TYPE_NAMES, LAYOUT_NAMES, DECODE_NAMES, EXIF_NAMES, STATUS_NAMES;

// The value with this name, or -1.
int names_find(const struct names *names, const char *text, size_t size);
// All of them with commas between, for a message.
void names_list(const struct names *names, char *text, size_t size);
