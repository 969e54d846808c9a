#include "client/cli/scene.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/cli.h"
#include "proto/tensor.h"

enum { BACKGROUND, HOUSE, SUN, KEYPOINTS = 17 }; // as many keypoints as a COCO pose, so that its recipes run

struct scene {
    int32_t height, width;
    float boxes[2][4], keypoints[KEYPOINTS][3];
    uint8_t pixels[]; // then a mask for each box
};

struct paint {
    float red, green, blue;
};

// Positions are fractions of the picture's sides.
static const struct look {
    struct paint sky, horizon, land, wall, roof;
    float house, sun;
} LOOKS[] = {
    {{50, 120, 220}, {200, 228, 250}, {70, 150, 60}, {245, 235, 210}, {190, 55, 45}, 0.42F, 0.80F},
    {{70, 50, 130}, {255, 165, 95}, {165, 125, 60}, {95, 165, 205}, {60, 55, 75}, 0.60F, 0.20F},
    {{25, 150, 170}, {225, 245, 235}, {215, 222, 235}, {205, 95, 55}, {45, 100, 70}, 0.36F, 0.72F},
};
static const float HALF_HOUSE = 0.19F, RIDGE = 0.30F, EAVES = 0.52F, FLOOR = 0.82F, SUN_Y = 0.2F,
                   SUN_RADIUS = 0.1F;

static struct paint shade(struct paint paint, float gain) {
    return (struct paint){paint.red * gain, paint.green * gain, paint.blue * gain};
}

// `across` is measured from the middle of the house.
static struct paint house_paint(const struct look *look, float across, float y) {
    if (y < EAVES)
        return shade(look->roof, 0.8F + 0.2F * fmodf(y * 40, 1));
    if (across > -0.12F && across < -0.04F && y > 0.62F)
        return (struct paint){105, 65, 40};
    if (fabsf(across - 0.075F) < 0.05F && fabsf(y - 0.65F) < 0.06F)
        return fabsf(across - 0.075F) < 0.004F || fabsf(y - 0.65F) < 0.005F ? look->roof
                                                                            : (struct paint){255, 220, 110};
    return shade(look->wall, fmodf(y * 30, 1) < 0.12F ? 0.85F : 1);
}

static struct paint paint_at(const struct look *look, float x, float y, float aspect, uint8_t *label) {
    float across = x - look->house;
    float half_width = y < EAVES ? HALF_HOUSE * (y - RIDGE) / (EAVES - RIDGE) : HALF_HOUSE * 0.85F;
    *label = y < FLOOR && fabsf(across) < half_width                    ? HOUSE
             : hypotf((x - look->sun) * aspect, y - SUN_Y) < SUN_RADIUS ? SUN
                                                                        : BACKGROUND;
    if (*label == HOUSE)
        return house_paint(look, across, y);
    if (*label == SUN)
        return (struct paint){255, 225, 80};
    if (y > 0.72F + 0.04F * sinf(x * 5 + look->house * 9))
        return shade(look->land, 0.92F + 0.08F * sinf((x - 0.5F) / y * 60));
    if (y > 0.58F + 0.07F * sinf(x * 8 + look->sun * 7))
        return shade(look->land, 0.65F);
    float low = y / 0.65F, high = 1 - low;
    return (struct paint){look->sky.red * high + look->horizon.red * low,
                          look->sky.green * high + look->horizon.green * low,
                          look->sky.blue * high + look->horizon.blue * low};
}

static void place_targets(struct scene *scene, const struct look *look) {
    float width = (float)scene->width, height = (float)scene->height, radius = SUN_RADIUS * height;
    float left = (look->house - HALF_HOUSE) * width, right = (look->house + HALF_HOUSE) * width;
    float sun_x = look->sun * width, sun_y = SUN_Y * height;
    const float boxes[2][4] = {{left, RIDGE * height, right, FLOOR * height},
                               {sun_x - radius, sun_y - radius, sun_x + radius, sun_y + radius}};
    const float roof[3][3] = {
        {look->house * width, RIDGE * height, 1}, {left, EAVES * height, 1}, {right, EAVES * height, 1}};
    memcpy(scene->boxes, boxes, sizeof boxes);
    memcpy(scene->keypoints, roof, sizeof roof);
}

struct scene *scene_paint(size_t variant, int32_t height, int32_t width) {
    const struct look *look = &LOOKS[variant % (sizeof LOOKS / sizeof *LOOKS)];
    size_t pixels = (size_t)height * (size_t)width;
    struct scene *scene = checked(calloc(1, sizeof *scene + 5 * pixels));
    scene->height = height;
    scene->width = width;
    uint8_t *pixel = scene->pixels, *masks = pixel + 3 * pixels, label;
    for (int32_t y = 0; y < height; y++) {
        for (int32_t x = 0; x < width; x++) {
            struct paint paint =
                paint_at(look, ((float)x + 0.5F) / (float)width, ((float)y + 0.5F) / (float)height,
                         (float)width / (float)height, &label);
            masks[pixels] = label == SUN;
            *masks++ = label == HOUSE;
            *pixel++ = (uint8_t)paint.red;
            *pixel++ = (uint8_t)paint.green;
            *pixel++ = (uint8_t)paint.blue;
        }
    }
    place_targets(scene, look);
    return scene;
}

struct augd_sample scene_sample(struct scene *scene, bool targets) {
    struct augd_sample sample = {0};
    sample.image.tensor = tensor_packed(scene->pixels, AUGD_UINT8, scene->height, scene->width, 3, AUGD_HWC);

    if (!targets)
        return sample;
    sample.mask_kind = AUGD_INSTANCE_MASKS;
    sample.mask.tensor = tensor_packed(scene->pixels + tensor_bytes(&sample.image.tensor), AUGD_UINT8,
                                       scene->height, scene->width, 2, AUGD_CHW);
    sample.boxes = scene->boxes[0];
    sample.box_count = 2;
    sample.keypoints = scene->keypoints[0];
    sample.keypoint_sets = 1;
    sample.keypoints_per_set = KEYPOINTS;
    return sample;
}
