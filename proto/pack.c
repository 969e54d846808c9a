#include "proto/pack.h"

#include <arpa/inet.h>
#include <openssl/asn1.h>

#include "proto/bounds.h"
#include "proto/names.h"
#include "proto/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays travel as little-endian bytes");

// Below this, a copy costs less than two more pieces in a write.
enum { BORROW_BYTES = 1024 };

struct borrowed {
    size_t at; // where it belongs among the packer's own bytes
    const void *data;
    size_t size;
};

static __attribute__((noinline)) void *grow(struct packer *packer, void *items, size_t *capacity,
                                            size_t needed, size_t item_size) {
    size_t larger = needed + needed / 2 + 256;
    void *moved = packer->failure ? NULL : realloc(items, larger * item_size);
    if (!moved) {
        packer->failure = packer->failure ? packer->failure : AUGD_NO_MEMORY;
        return items;
    }
    *capacity = larger;
    return moved;
}

static inline int append(void *context, const char *data, size_t size) {
    struct packer *packer = context;
    if (size > packer->capacity - packer->size) {
        packer->bytes = grow(packer, packer->bytes, &packer->capacity, packer->size + size, 1);
        if (packer->failure)
            return -1;
    }
    if (size)
        memcpy(packer->bytes + packer->size, data, size);
    packer->size += size;
    return 0;
}

#define MSGPACK(packer) (&(msgpack_packer){packer, append})
// Inlining msgpack-c's calls to append() makes packing three times as fast.
#define FLAT __attribute__((flatten))

size_t packer_pieces(const struct packer *packer) {
    return packer->size ? 2 * packer->borrowed_count + 1 : 0;
}

struct iovec packer_piece(const struct packer *packer, size_t index) {
    size_t next = index / 2;
    if (index % 2)
        return (struct iovec){(void *)packer->borrowed[next].data, packer->borrowed[next].size};
    size_t start = next ? packer->borrowed[next - 1].at : 0;
    size_t end = next < packer->borrowed_count ? packer->borrowed[next].at : packer->size;
    return (struct iovec){packer->bytes + start, end - start};
}

void packer_undo(struct packer *packer) {
    packer->size = packer->frame_start;
    packer->borrowed_count = packer->frame_borrowed_count;
    packer->borrowed_bytes = packer->frame_borrowed_bytes;
    packer->failure = AUGD_OK;
}

void packer_reset(struct packer *packer) {
    packer->size = packer->borrowed_count = packer->borrowed_bytes = 0;
    packer->failure = AUGD_OK;
}

void packer_free(struct packer *packer) {
    free(packer->bytes);
    free(packer->borrowed);
    *packer = (struct packer){0};
}

struct map pack_frame(struct packer *packer, const char *type, uint64_t id) {
    packer->frame_start = packer->size;
    packer->frame_borrowed_count = packer->borrowed_count;
    packer->frame_borrowed_bytes = packer->borrowed_bytes;
    append(packer, (char[FRAME_HEADER_BYTES]){0}, FRAME_HEADER_BYTES);
    struct map map = pack_map(packer);
    pack_text(pack_key(map, "type"), type);
    if (id)
        pack_uint(pack_key(map, "id"), id);
    return map;
}

void pack_frame_end(struct packer *packer) {
    if (packer->failure)
        return;
    size_t size =
        packer_total(packer) - packer->frame_start - packer->frame_borrowed_bytes - FRAME_HEADER_BYTES;
    if (size > LIMIT_FRAME_BYTES)
        packer->failure = AUGD_OVER_LIMIT;
    uint32_t header = htonl((uint32_t)size);
    memcpy(packer->bytes + packer->frame_start, &header, sizeof header);
}

FLAT struct map pack_map(struct packer *packer) {
    struct map map = {packer, packer->size};
    msgpack_pack_map(MSGPACK(packer), 0);
    return map;
}

struct packer *pack_key(struct map map, const char *name) {
    pack_text(map.packer, name);
    if (!map.packer->failure)
        map.packer->bytes[map.at]++;
    return map.packer;
}

FLAT void pack_array(struct packer *packer, size_t count) {
    msgpack_pack_array(MSGPACK(packer), count);
}

FLAT void pack_uint(struct packer *packer, uint64_t value) {
    msgpack_pack_uint64(MSGPACK(packer), value);
}

void pack_int(struct packer *packer, int64_t value) {
    msgpack_pack_int64(MSGPACK(packer), value);
}

void pack_true(struct packer *packer) {
    msgpack_pack_true(MSGPACK(packer));
}

FLAT void pack_text(struct packer *packer, const char *text) {
    msgpack_pack_str_with_body(MSGPACK(packer), text, strlen(text));
}

void pack_valid_text(struct packer *packer, const char *text) {
    pack_text(packer, text);
    if (packer->failure)
        return;
    uint8_t *end = packer->bytes + packer->size;
    for (uint8_t *at = end - strlen(text); at < end;) {
        unsigned long character;
        int size = *at < 0x80 ? 1 : UTF8_getc(at, end - at < 4 ? (int)(end - at) : 4, &character);
        if (size > 0)
            at += size;
        else
            *at++ = '?';
    }
}

void pack_bytes(struct packer *packer, const void *data, size_t size) {
    msgpack_pack_bin_with_body(MSGPACK(packer), data, size);
}

void pack_pixels(struct packer *packer, const void *data, size_t size) {
    if (size < BORROW_BYTES) {
        pack_bytes(packer, data, size);
        return;
    }
    msgpack_pack_bin(MSGPACK(packer), size);
    if (packer->borrowed_count == packer->borrowed_capacity)
        packer->borrowed = grow(packer, packer->borrowed, &packer->borrowed_capacity,
                                packer->borrowed_count + 1, sizeof *packer->borrowed);
    if (packer->failure)
        return;
    packer->borrowed[packer->borrowed_count++] = (struct borrowed){packer->size, data, size};
    packer->borrowed_bytes += size;
}

void pack_object(struct packer *packer, const msgpack_object *object) {
    msgpack_pack_object(MSGPACK(packer), *object);
}

void pack_tensor_form(struct map map, const struct augd_tensor *tensor) {
    ptrdiff_t size = (ptrdiff_t)type_size(tensor->type);
    bool hwc = tensor->channel_stride == size && tensor->pixel_stride == size * tensor->channels;
    pack_text(pack_key(map, "dtype"), TYPE_NAMES.text[tensor->type]);
    pack_text(pack_key(map, "layout"), LAYOUT_NAMES.text[hwc ? AUGD_HWC : AUGD_CHW]);
    pack_array(pack_key(map, "shape"), 3);
    pack_uint(map.packer, (uint64_t)(hwc ? tensor->height : tensor->channels));
    pack_uint(map.packer, (uint64_t)(hwc ? tensor->width : tensor->height));
    pack_uint(map.packer, (uint64_t)(hwc ? tensor->channels : tensor->width));
}

void pack_targets(struct map map, const float *boxes, int32_t box_count, const float *keypoints, int32_t sets,
                  int32_t per_set) {
    if (boxes)
        pack_bytes(pack_key(map, "boxes"), boxes, (size_t)box_count * 4 * sizeof(float));
    if (keypoints) {
        pack_bytes(pack_key(map, "keypoints"), keypoints, (size_t)sets * (size_t)per_set * 3 * sizeof(float));
        pack_array(pack_key(map, "keypoints_shape"), 2);
        pack_uint(map.packer, (uint64_t)sets);
        pack_uint(map.packer, (uint64_t)per_set);
    }
}
