#include "client/cli/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/recipe.h"
#include "proto/bounds.h"
#include "proto/tensor.h"

void picture_prepare(struct augd_request *request, augd_client *client) {
    bool bytes = recipe_gives_bytes(request->recipe, client);
    request->type = bytes ? AUGD_UINT8 : AUGD_FLOAT32;
    request->layout = AUGD_HWC;
    request->record |= !bytes;
}

// What is seen is value * gain + offset.
struct levels {
    double gain[LIMIT_CHANNELS], offset[LIMIT_CHANNELS];
};

// A parameter with one number for every channel, or one each.
static double for_channel(const json_t *step, const char *name, size_t channel, double otherwise) {
    const json_t *value = json_object_get(step, name);
    if (json_is_array(value))
        value = json_array_get(value, json_array_size(value) == 1 ? 0 : channel);
    return json_is_number(value) ? json_number_value(value) : otherwise;
}

static void undo_steps(const json_t *steps, int32_t view, struct levels *levels) {
    for (size_t i = 0; i < json_array_size(steps); i++)
        undo_steps(json_array_get(steps, i), view, levels);
    const char *op = string_at(steps, "op");
    if (strcmp(op, "views") == 0)
        undo_steps(json_array_get(json_object_get(steps, "steps"), (size_t)view), view, levels);
    for (size_t c = 0; c < LIMIT_CHANNELS; c++) {
        if (strcmp(op, "normalize") == 0) {
            levels->offset[c] += levels->gain[c] * for_channel(steps, "mean", c, 0);
            levels->gain[c] *= for_channel(steps, "std", c, 1);
        } else if (strcmp(op, "darknet_levels") == 0 && c < 3 && for_channel(steps, "scale", c, 1) == 2) {
            // Only the move to -1..1: the random shift in its offset is there to be seen.
            levels->gain[c] /= 2;
            levels->offset[c] += levels->gain[c];
        }
    }
}

struct augd_tensor picture_of(const struct augd_outcome *outcome, int32_t view) {
    const struct augd_tensor *image = &outcome->views[view].image;
    struct augd_tensor picture =
        tensor_packed(NULL, AUGD_UINT8, image->height, image->width, image->channels, AUGD_HWC);
    size_t count = tensor_bytes(&picture), channels = (size_t)image->channels;
    if (!count || channels > 4)
        die(EXIT_FAILURE, "an output of %zu channels cannot be a picture", channels);
    uint8_t *bytes = picture.data = checked(malloc(count));
    if (image->type != AUGD_FLOAT32) {
        memcpy(bytes, image->data, count);
        return picture;
    }
    struct levels levels = {0};
    for (size_t c = 0; c < LIMIT_CHANNELS; c++)
        levels.gain[c] = 1;
    json_t *drawn = json_loads(outcome->drawn, 0, NULL);
    undo_steps(drawn, view, &levels);
    json_decref(drawn);
    const float *values = image->data;
    for (size_t i = 0; i < count; i += channels) {
        for (size_t c = 0; c < channels; c++) {
            double level = (values[i + c] * levels.gain[c] + levels.offset[c]) * 255 + 0.5;
            bytes[i + c] = level >= 255 ? 255 : level > 0 ? (uint8_t)level : 0;
        }
    }
    return picture;
}
