// The names that enumerations have on the wire and on the command line.
#pragma once

struct names {
    const char *const *text; // indexed by value
    int count;
};

extern const struct names TYPE_NAMES, LAYOUT_NAMES, DECODE_NAMES, EXIF_NAMES, STATUS_NAMES;

// The value with this name, or -1.
int names_find(const struct names *names, const char *text, unsigned long size);
