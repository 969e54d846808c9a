// Built-in pictures: a house under a sky, with a mask, boxes, keypoints and a region to match.
#pragma once

#include "client/augd.h"

// One allocation, to be freed.
struct scene *scene_paint(size_t variant, int32_t height, int32_t width);
// It always has its region, which some recipes need.
struct augd_sample scene_sample(struct scene *scene, bool targets);
