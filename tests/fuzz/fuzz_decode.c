// The header walks and the Huffman stage. A window must equal the whole image, or fail with it.
// The last bytes of an input, and so of the seeds in decode/, choose the window and the mode.
#include <stdlib.h>
#include <string.h>

#include "server/decode/decode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MOST_PIXELS = 1 << 16, SETTINGS = 8, SCAN_BYTES = 5000 };

static void check_file(const struct encoded *file, const uint8_t *settings) {
    struct image_info info;
    struct augd_error error;
    if (!decode_probe(file, &info, &error) || info.width * info.height > MOST_PIXELS)
        return;
    struct rect window = {.x = settings[0] % info.width, .y = settings[1] % info.height};
    window.width = 1 + settings[2] % (info.width - window.x);
    window.height = 1 + settings[3] % (info.height - window.y);
    struct decoder *decoder = decoder_create(NULL);
    struct decoded whole, part;
    bool done =
        decode_window(decoder, file, &info, (struct rect){0, 0, info.width, info.height}, &whole, &error);
    if (decode_window(decoder, file, &info, window, &part, &error) != done)
        abort();
    for (int32_t y = 0; done && y < window.height; y++)
        if (memcmp(tensor_at(&part.view, 0, y, 0), tensor_at(&whole.view, window.x, window.y + y, 0),
                   (size_t)(window.width * part.view.pixel_stride)) != 0)
            abort();
    decoded_release(decoder, &whole);
    decoded_release(decoder, &part);
    decoder_destroy(decoder);
}

// A valid JPEG file with the input among its headers and, repeated, as its scan. Random bytes never get that
// far.
static void check_as_scan(const uint8_t *data, size_t size, const uint8_t *settings) {
    uint8_t start[7 + 64] = {0xFF, 0xD8, 0xFF, 0xDB, 0, 67, 0};
    memset(start + 7, 1, 64);
    const uint8_t frame[] = {0xFF, 0xC0,        0, 17, 8,    0, 61, 0,    77, 3,
                             1,    settings[5], 0, 2,  0x11, 0, 3,  0x11, 0};
    const uint8_t restarts[] = {0xFF, 0xDD, 0, 4, 0, settings[6]};
    const uint8_t scan[] = {0xFF, 0xDA, 0, 12, 3, 1, 0, 2, 0x11, 3, 0x11, 0, 63, 0};
    size_t header_size = settings[7] % size, scan_size = size - header_size;
    uint8_t *bytes =
        malloc(sizeof start + sizeof frame + sizeof restarts + sizeof scan + size + SCAN_BYTES + 2);
    uint8_t *end = mempcpy(mempcpy(bytes, start, sizeof start), frame, sizeof frame);
    end = mempcpy(mempcpy(mempcpy(end, restarts, sizeof restarts), data, header_size), scan, sizeof scan);
    for (size_t written = 0; written < SCAN_BYTES; written += scan_size)
        end = mempcpy(end, data + header_size, scan_size);
    end = mempcpy(end, (uint8_t[]){0xFF, 0xD9}, 2);
    check_file(&(struct encoded){.bytes = bytes, .size = (size_t)(end - bytes)}, settings);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size <= SETTINGS)
        return 0;
    size -= SETTINGS;
    const uint8_t *settings = data + size;
    enum decode_mode mode = (enum decode_mode)(settings[4] % (DECODE_MASK + 1));
    check_file(&(struct encoded){.bytes = data, .size = size, .mode = mode}, settings);
    check_as_scan(data, size, settings);
    return 0;
}
