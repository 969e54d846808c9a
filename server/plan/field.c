#include "server/plan/field.h"

#include <math.h>

#include "server/plan/node.h"
#include "server/plan/noise.h"
#include "shaders/pixel.h"
#include "shaders/warp.h"

double field_work(node_ref field) {
    switch (field->kind) {
    case NODE_FILL: return 2;
    case NODE_NOISE:
    case NODE_SCALE: return field_work(field->in);
    case NODE_CONVOLVE:
        if (field->convolution->border == BORDER_KEEP || field->convolution->centre_gain != 0)
            return INFINITY;
        return field_work(field->in) * field->convolution->across_taps * field->convolution->down_taps;
    default: return INFINITY;
    }
}

static double value_at(node_ref node, int32_t x, int32_t y, int32_t channel);

static double convolved_at(node_ref node, int32_t x, int32_t y, int32_t channel) {
    const struct convolution *kernel = node->convolution;
    double sum = 0;
    for (int32_t j = 0; j < kernel->down_taps; j++) {
        int32_t row = border_index(y + j - kernel->down_taps / 2, node->shape.height, kernel->border);
        for (int32_t i = 0; i < kernel->across_taps; i++) {
            int32_t column = border_index(x + i - kernel->across_taps / 2, node->shape.width, kernel->border);
            sum += kernel->down[j] * kernel->across[i] * value_at(node->in, column, row, channel);
        }
    }
    return sum;
}

static double value_at(node_ref node, int32_t x, int32_t y, int32_t channel) {
    if (node->kind == NODE_FILL)
        return node->fill->channel[channel];
    if (node->kind == NODE_CONVOLVE)
        return convolved_at(node, x, y, channel);
    double value = value_at(node->in, x, y, channel);
    if (node->kind == NODE_SCALE)
        return channel < node->scale.channels
                   ? value * node->scale.gain[channel] + node->scale.offset[channel]
                   : value;
    if (channel >= node->noise.channels)
        return value;
    uint64_t key = noise_key(node->noise.seed, channel);
    return step_noise((float)value, node->noise.sigma, y * node->shape.width + x, (uint32_t)key,
                      (uint32_t)(key >> 32));
}

struct point field_at(node_ref field, struct point index) {
    int32_t x = (int32_t)held(index.x + 0.5, 0, field->shape.width - 1);
    int32_t y = (int32_t)held(index.y + 0.5, 0, field->shape.height - 1);
    return (struct point){value_at(field, x, y, 0), value_at(field, x, y, 1)};
}
