// A contact sheet: a grid of pictures, with their masks, boxes and keypoints drawn on them.
#pragma once

#include "client/augd.h"

enum { SHEET_CELL = 224, SHEET_GREY = 32 };

// RGB uint8 HWC. Free its data.
struct augd_tensor sheet_create(int32_t rows, int32_t columns);
// Scales a picture_of() to fit the cell.
void sheet_draw(const struct augd_tensor *sheet, int32_t row, int32_t column,
                const struct augd_tensor *picture, const struct augd_output *targets);
