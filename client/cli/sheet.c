#include "client/cli/sheet.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/cli.h"
#include "proto/tensor.h"

enum { GAP = 6, PITCH = SHEET_CELL + GAP, LINE = 2, DOT = 3, IGNORED_LABEL = 255 };

static const uint8_t WHITE[3] = {255, 255, 255}, BLACK[3] = {0, 0, 0};
static const uint8_t PALETTE[][3] = {{0, 255, 120},  {255, 40, 200}, {0, 220, 255}, {255, 150, 0},
                                     {150, 90, 255}, {255, 60, 60},  {220, 255, 0}, {40, 110, 255}};

static const uint8_t *colour_of(uint32_t index) {
    return PALETTE[index % (sizeof PALETTE / sizeof *PALETTE)];
}

struct augd_tensor sheet_create(int32_t rows, int32_t columns) {
    struct augd_tensor sheet =
        tensor_packed(NULL, AUGD_UINT8, rows * PITCH + GAP, columns * PITCH + GAP, 3, AUGD_HWC);
    sheet.data = memset(checked(malloc(tensor_bytes(&sheet))), SHEET_GREY, tensor_bytes(&sheet));
    return sheet;
}

// The first source position that a position of the cell covers.
static int32_t source_of(int32_t position, int32_t cell_size, int32_t source_size) {
    return (int32_t)((int64_t)position * source_size / cell_size);
}

// Averages when shrinking, and repeats pixels when enlarging, so that they can be counted.
static void draw_picture(const struct augd_tensor *cell, const struct augd_tensor *picture) {
    for (int32_t y = 0; y < cell->height; y++) {
        int32_t top = source_of(y, cell->height, picture->height),
                bottom = source_of(y + 1, cell->height, picture->height);
        for (int32_t x = 0; x < cell->width; x++) {
            int32_t left = source_of(x, cell->width, picture->width),
                    right = source_of(x + 1, cell->width, picture->width);
            int32_t rows = bottom > top ? bottom - top : 1, columns = right > left ? right - left : 1;
            for (int32_t c = 0; c < 3; c++) {
                int32_t sum = 0;
                for (int32_t i = 0; i < rows * columns; i++)
                    sum += *tensor_at(picture, left + i % columns, top + i / columns,
                                      picture->channels < 3 ? 0 : c);
                *tensor_at(cell, x, y, c) = (uint8_t)((sum + rows * columns / 2) / (rows * columns));
            }
        }
    }
}

static int32_t label_at(const struct augd_tensor *cell, const struct augd_tensor *mask, int32_t x,
                        int32_t y) {
    int32_t label = 0; // little-endian, so that narrower types fill its low bytes
    if (x >= 0 && x < cell->width && y >= 0 && y < cell->height)
        memcpy(&label,
               tensor_at(mask, source_of(x, cell->width, mask->width),
                         source_of(y, cell->height, mask->height), 0),
               type_size(mask->type) < sizeof label ? type_size(mask->type) : sizeof label);
    return label;
}

// A light tint with a solid outline, which leaves the recipe's colours to be judged.
static void draw_mask(const struct augd_tensor *cell, const struct augd_tensor *mask,
                      const uint8_t *one_colour) {
    for (int32_t y = 0; y < cell->height; y++) {
        for (int32_t x = 0; x < cell->width; x++) {
            int32_t label = label_at(cell, mask, x, y);
            if (!label)
                continue;
            const uint8_t *colour = one_colour               ? one_colour
                                    : label == IGNORED_LABEL ? WHITE
                                                             : colour_of((uint32_t)label - 1);
            bool edge = label != label_at(cell, mask, x - 1, y) || label != label_at(cell, mask, x + 1, y) ||
                        label != label_at(cell, mask, x, y - 1) || label != label_at(cell, mask, x, y + 1);
            uint8_t *pixel = tensor_at(cell, x, y, 0);
            for (int c = 0; c < 3; c++)
                pixel[c] = edge ? colour[c] : (uint8_t)((9 * pixel[c] + colour[c]) / 10);
        }
    }
}

static void fill(const struct augd_tensor *cell, struct rect area, const uint8_t *colour) {
    for (int32_t y = area.y; y < area.y + area.height; y++)
        for (int32_t x = area.x; x < area.x + area.width; x++)
            if (x >= 0 && x < cell->width && y >= 0 && y < cell->height)
                memcpy(tensor_at(cell, x, y, 0), colour, 3);
}

static int32_t in_cell(float position, float scale) {
    return (int32_t)lroundf(fminf(fmaxf(position * scale, -SHEET_CELL), 2 * SHEET_CELL));
}

static void draw_box(const struct augd_tensor *cell, const float *box, float scale, const uint8_t *colour) {
    int32_t left = in_cell(box[0], scale), top = in_cell(box[1], scale);
    int32_t width = in_cell(box[2], scale) - left, height = in_cell(box[3], scale) - top;
    fill(cell, (struct rect){left, top, width, LINE}, colour);
    fill(cell, (struct rect){left, top + height - LINE, width, LINE}, colour);
    fill(cell, (struct rect){left, top, LINE, height}, colour);
    fill(cell, (struct rect){left + width - LINE, top, LINE, height}, colour);
}

static void draw_keypoint(const struct augd_tensor *cell, const float *point, float scale,
                          const uint8_t *colour) {
    int32_t x = in_cell(point[0] + 0.5F, scale) - DOT, y = in_cell(point[1] + 0.5F, scale) - DOT;
    fill(cell, (struct rect){x - 1, y - 1, 2 * DOT + 2, 2 * DOT + 2}, BLACK);
    fill(cell, (struct rect){x, y, 2 * DOT, 2 * DOT}, colour);
}

static const uint8_t *instance_colour(const struct augd_output *targets, int32_t instance) {
    return colour_of((uint32_t)(instance < targets->kept_count ? targets->kept[instance] : instance));
}

void sheet_draw(const struct augd_tensor *sheet, int32_t row, int32_t column,
                const struct augd_tensor *picture, const struct augd_output *targets) {
    float scale = SHEET_CELL / fmaxf((float)picture->width, (float)picture->height);
    int32_t width = in_cell(fmaxf((float)picture->width, 1 / scale), scale);
    int32_t height = in_cell(fmaxf((float)picture->height, 1 / scale), scale);
    struct augd_tensor cell =
        tensor_window(sheet, (struct rect){GAP + column * PITCH + (SHEET_CELL - width) / 2,
                                           GAP + row * PITCH + (SHEET_CELL - height) / 2, width, height});
    draw_picture(&cell, picture);
    if (targets->mask_kind == AUGD_SEMANTIC_MASK)
        draw_mask(&cell, &targets->mask, NULL);
    for (int32_t i = 0; targets->mask_kind == AUGD_INSTANCE_MASKS && i < targets->mask.channels; i++) {
        struct augd_tensor instance = targets->mask;
        instance.data = tensor_at(&instance, 0, 0, i);
        draw_mask(&cell, &instance, instance_colour(targets, i));
    }
    for (int32_t i = 0; i < targets->box_count; i++)
        draw_box(&cell, targets->boxes + 4 * i, scale, instance_colour(targets, i));
    for (int32_t i = 0; i < targets->keypoint_sets * targets->keypoints_per_set; i++)
        if (targets->keypoints[3 * i + 2] > 0)
            draw_keypoint(&cell, targets->keypoints + 3 * i, scale,
                          colour_of((uint32_t)(i % targets->keypoints_per_set) + 2));
}
