#include "server/decode/exif.h"

#include <stdbool.h>
#include <string.h>

#include "server/decode/integers.h"

enum { TIFF_HEADER = 8, ENTRY_SIZE = 12, TAG_ORIENTATION = 0x112, FIELD_LONG = 4 };

static uint32_t field(const uint8_t *bytes, int count, bool big) {
    return big ? big_endian(bytes, count) : little_endian(bytes, count);
}

int32_t exif_orientation(const uint8_t *bytes, size_t size) {
    static const char prefix[] = "Exif\0";
    while (size >= sizeof prefix && memcmp(bytes, prefix, sizeof prefix) == 0) {
        bytes += sizeof prefix;
        size -= sizeof prefix;
    }
    if (size < TIFF_HEADER)
        return 1;
    bool big = memcmp(bytes, "MM", 2) == 0;
    if (!big && memcmp(bytes, "II", 2) != 0)
        return 1;
    size_t at = field(bytes + 4, 4, big);
    if (at > size - 2)
        return 1;
    uint32_t entries = field(bytes + at, 2, big);
    for (at += 2; entries > 0 && size - at >= ENTRY_SIZE; entries--, at += ENTRY_SIZE) {
        if (field(bytes + at, 2, big) != TAG_ORIENTATION)
            continue;
        uint32_t value = field(bytes + at + 8, field(bytes + at + 2, 2, big) == FIELD_LONG ? 4 : 2, big);
        return value >= 1 && value <= 8 ? (int32_t)value : 1;
    }
    return 1;
}
