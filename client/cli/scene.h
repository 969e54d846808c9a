// Built-in pictures: a house under a sky, with instance masks, boxes and keypoints to match.
#pragma once

#include "client/augd.h"

// One allocation, to be freed.
struct scene *scene_paint(size_t variant, int32_t height, int32_t width);

struct augd_sample scene_sample(struct scene *scene, bool targets);
