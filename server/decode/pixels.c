#include "server/decode/pixels.h"

// Square tiles keep a turned image's columns in the level 1 cache.
enum { TILE = 64 };

// An orientation is read by reversing stored columns or rows, then swapping the axes.
struct turn {
    bool reverse_x, reverse_y, swap;
};

static const struct turn turns[] = {
    [1] = {false, false, false}, [2] = {true, false, false}, [3] = {true, true, false},
    [4] = {false, true, false},  [5] = {false, false, true}, [6] = {false, true, true},
    [7] = {true, true, true},    [8] = {true, false, true},
};

struct rect stored_window(struct rect window, int32_t orientation, int32_t width, int32_t height) {
    struct turn turn = turns[orientation];
    if (turn.swap)
        window = (struct rect){window.y, window.x, window.height, window.width};
    if (turn.reverse_x)
        window.x = width - window.x - window.width;
    if (turn.reverse_y)
        window.y = height - window.y - window.height;
    return window;
}

struct augd_tensor upright_view(struct augd_tensor stored, int32_t orientation) {
    struct turn turn = turns[orientation];
    struct augd_tensor view = stored;
    ptrdiff_t across = turn.reverse_x ? -stored.pixel_stride : stored.pixel_stride;
    ptrdiff_t down = turn.reverse_y ? -stored.row_stride : stored.row_stride;
    view.data =
        tensor_at(&stored, turn.reverse_x ? stored.width - 1 : 0, turn.reverse_y ? stored.height - 1 : 0, 0);
    view.width = turn.swap ? stored.height : stored.width;
    view.height = turn.swap ? stored.width : stored.height;
    view.pixel_stride = turn.swap ? down : across;
    view.row_stride = turn.swap ? across : down;
    return view;
}

static inline uint32_t load(const uint8_t *pixel, int channel, bool wide) {
    return wide ? ((const uint16_t *)pixel)[channel] : pixel[channel];
}

static inline void store(uint8_t *pixel, int channel, bool wide, uint32_t value) {
    if (wide)
        ((uint16_t *)pixel)[channel] = (uint16_t)value;
    else
        pixel[channel] = (uint8_t)value;
}

// Inlined so that constant arguments give a loop without branches.
static inline __attribute__((always_inline)) void
convert_run(const uint8_t *from, ptrdiff_t step, uint8_t *to, int32_t count, int in, int out, bool wide) {
    for (; count > 0; count--, from += step, to += out << wide) {
        uint32_t red = load(from, 0, wide), green = in < 3 ? red : load(from, 1, wide);
        uint32_t blue = in < 3 ? red : load(from, 2, wide);
        if (out % 2 == 0)
            store(to, out - 1, wide, in % 2 == 0 ? load(from, in - 1, wide) : UINT16_MAX);
        if (out < 3) {
            store(to, 0, wide, (red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16); // ITU-R 601 luma
        } else {
            store(to, 0, wide, red);
            store(to, 1, wide, green);
            store(to, 2, wide, blue);
        }
    }
}

static void convert_tile(const struct augd_tensor *from, const struct augd_tensor *to) {
    int in = from->channels, out = to->channels;
    bool wide = from->type == AUGD_UINT16;
    for (int32_t y = 0; y < to->height; y++) {
        const uint8_t *source = tensor_at(from, 0, y, 0);
        uint8_t *target = tensor_at(to, 0, y, 0);
        if (!wide && in >= 3 && out == 3)
            convert_run(source, from->pixel_stride, target, to->width, 3, 3, false);
        else if (!wide && in >= 3 && out == 1)
            convert_run(source, from->pixel_stride, target, to->width, 3, 1, false);
        else
            convert_run(source, from->pixel_stride, target, to->width, in, out, wide);
    }
}

void convert_pixels(const struct augd_tensor *from, const struct augd_tensor *to) {
    for (int32_t y = 0; y < to->height; y += TILE)
        for (int32_t x = 0; x < to->width; x += TILE) {
            struct rect tile = {x, y, to->width - x < TILE ? to->width - x : TILE,
                                to->height - y < TILE ? to->height - y : TILE};
            struct augd_tensor source = tensor_window(from, tile), target = tensor_window(to, tile);
            convert_tile(&source, &target);
        }
}

void cmyk_to_rgba(const struct augd_tensor *image) {
    uint8_t *pixel = image->data;
    for (const uint8_t *end = pixel + tensor_bytes(image); pixel < end; pixel += 4) {
        for (int c = 0; c < 3; c++)
            pixel[c] = (uint8_t)((pixel[c] * pixel[3] + 127) / 255);
        pixel[3] = UINT8_MAX;
    }
}

bool is_grey(const struct augd_tensor *image) {
    bool wide = image->type == AUGD_UINT16;
    for (int32_t y = 0; y < image->height && image->channels >= 3; y++)
        for (int32_t x = 0; x < image->width; x++) {
            const uint8_t *pixel = tensor_at(image, x, y, 0);
            if (load(pixel, 0, wide) != load(pixel, 1, wide) || load(pixel, 0, wide) != load(pixel, 2, wide))
                return false;
        }
    return true;
}
