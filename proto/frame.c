#include "proto/frame.h"

#include "proto/bounds.h"
#include "proto/error.h"

static uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

bool frame_size(const uint8_t header[FRAME_HEADER_BYTES], size_t *size, struct augd_error *error) {
    *size = big_endian(header, FRAME_HEADER_BYTES);
    if (*size > LIMIT_FRAME_BYTES)
        return fail(error, AUGD_OVER_LIMIT, "a frame of %zu bytes is over the frame size limit of %d", *size,
                    LIMIT_FRAME_BYTES);
    return true;
}

// What follows a msgpack tag: `length_bytes` that give a number, then that many bytes or (times
// `children`) values, and `fixed` bytes.
struct form {
    uint8_t length_bytes, children, fixed;
    bool valid;
};

// From tag 0xc0 on. The gaps are the unused tag and the extension types.
static const struct form FORMS[32] = {
    [0x00] = {0, 0, 0, true}, [0x02] = {0, 0, 0, true}, [0x03] = {0, 0, 0, true}, // nil, false, true
    [0x04] = {1, 0, 0, true}, [0x05] = {2, 0, 0, true}, [0x06] = {4, 0, 0, true}, // bin
    [0x0a] = {0, 0, 4, true}, [0x0b] = {0, 0, 8, true},                           // float
    [0x0c] = {0, 0, 1, true}, [0x0d] = {0, 0, 2, true},                           // unsigned
    [0x0e] = {0, 0, 4, true}, [0x0f] = {0, 0, 8, true},                           //
    [0x10] = {0, 0, 1, true}, [0x11] = {0, 0, 2, true},                           // signed
    [0x12] = {0, 0, 4, true}, [0x13] = {0, 0, 8, true},                           //
    [0x19] = {1, 0, 0, true}, [0x1a] = {2, 0, 0, true}, [0x1b] = {4, 0, 0, true}, // str
    [0x1c] = {2, 1, 0, true}, [0x1d] = {4, 1, 0, true},                           // array
    [0x1e] = {2, 2, 0, true}, [0x1f] = {4, 2, 0, true},                           // map
};

// Steps over one value's own bytes, and counts the values directly inside it.
static bool skip_value(const uint8_t **at, const uint8_t *end, uint64_t *children) {
    if (*at == end)
        return false;
    uint8_t tag = *(*at)++;
    uint64_t bytes = 0;
    *children = 0;
    if (tag >= 0x80 && tag < 0xa0) {
        *children = (tag & 15U) * (tag < 0x90 ? 2 : 1);
    } else if (tag >= 0xa0 && tag < 0xc0) {
        bytes = tag & 31U;
    } else if (tag >= 0xc0 && tag < 0xe0) {
        struct form form = FORMS[tag - 0xc0];
        if (!form.valid || form.length_bytes > end - *at)
            return false;
        uint64_t length = big_endian(*at, form.length_bytes);
        *children = length * form.children;
        bytes = form.length_bytes + form.fixed + (form.children ? 0 : length);
    }
    if (bytes > (uint64_t)(end - *at))
        return false;
    *at += bytes;
    return true;
}

bool frame_has_more_values(const uint8_t *body, size_t size, size_t most) {
    const uint8_t *at = body;
    uint64_t total = 1, children;
    for (uint64_t seen = 0; size > most && seen < total && skip_value(&at, body + size, &children); seen++)
        if ((total += children) > most)
            return true;
    return false;
}

bool frame_scan(const uint8_t *body, size_t size, size_t *values, struct augd_error *error) {
    const uint8_t *at = body, *end = body + size;
    uint64_t left[LIMIT_FRAME_DEPTH] = {1}, total = 1;
    for (int depth = 0; depth >= 0;) {
        uint64_t children;
        if (!skip_value(&at, end, &children))
            return fail(error, AUGD_BAD_REQUEST, "the frame is not msgpack, or is cut short, at byte %td",
                        at - body);
        left[depth]--;
        total += children;
        if (total > LIMIT_FRAME_VALUES)
            return fail(error, AUGD_OVER_LIMIT, "the frame is over the limit of %d values",
                        LIMIT_FRAME_VALUES);
        if (children && ++depth == LIMIT_FRAME_DEPTH)
            return fail(error, AUGD_OVER_LIMIT, "the frame is over the nesting limit of %d",
                        LIMIT_FRAME_DEPTH);
        if (children)
            left[depth] = children;
        while (depth >= 0 && !left[depth])
            depth--;
    }
    if (at != end)
        return fail(error, AUGD_BAD_REQUEST, "the frame has %td bytes after its value", end - at);
    *values = total;
    return true;
}
