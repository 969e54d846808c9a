#include "tests/support/naive_graph.h"

#include <math.h>
#include <stdlib.h>

#include "server/plan/instances.h"
#include "server/plan/noise.h"
#include "shaders/pixel.h"

#define FLOAT_ERROR 5e-7    // of a few roundings, relative to the largest value
#define WEIGHT_ERROR 2e-4   // of 14-bit weights and six fraction bits between a resize's two directions
#define POSITION_ERROR 2e-6 // relative to a warp's sizes

#define EACH_VALUE(picture)                                                                                  \
    for (int32_t y = 0; y < (picture)->shape.height; y++)                                                    \
        for (int32_t x = 0; x < (picture)->shape.width; x++)                                                 \
            for (int32_t c = 0; c < (picture)->shape.channels; c++)

struct evaluation {
    const struct augd_tensor *images;
    const struct finished *run;
    struct arena *arena;
    struct picture *done; // by node id
};

static double *at(const struct picture *picture, int32_t x, int32_t y, int32_t c) {
    return &picture->values[((size_t)y * picture->shape.width + x) * picture->shape.channels + c];
}

static double largest_value(const struct picture *picture) {
    double largest = 0;
    EACH_VALUE(picture) largest = fmax(largest, fabs(*at(picture, x, y, c)));
    return largest;
}

double naive_element(const struct augd_tensor *tensor, int32_t x, int32_t y, int32_t channel, bool labels) {
    union {
        uint32_t bits;
        int32_t integer;
        float single;
        double wide;
    } value = {0};
    memcpy(&value, tensor_at(tensor, x, y, channel), type_size(tensor->type));
    int exponent = (int)(value.bits >> 10 & 31);
    switch (tensor->type) {
    case AUGD_UINT8: return value.bits / (labels ? 1 : 255.0);
    case AUGD_UINT16: return value.bits / (labels ? 1 : 65535.0);
    case AUGD_INT32: return value.integer;
    case AUGD_FLOAT64: return value.wide;
    case AUGD_FLOAT16:
        return ldexp((value.bits & 1023) + (exponent ? 1024 : 0), larger(exponent, 1) - 25) *
               (value.bits >> 15 ? -1 : 1);
    case AUGD_BFLOAT16: value.bits <<= 16; return value.single;
    default: return value.single;
    }
}

static int32_t bordered(int32_t index, int32_t size, int border) {
    if (border == BORDER_FILL)
        return index < size ? index : -1;
    if (border == BORDER_EDGE || border == BORDER_KEEP || size == 1)
        return smaller(larger(index, 0), size - 1);
    int32_t repeat = border == BORDER_SYMMETRIC;
    while (index < 0 || index >= size)
        index = index < 0 ? -index - repeat : 2 * size - 2 + repeat - index;
    return index;
}

static double tap(const struct picture *in, int32_t x, int32_t y, int32_t c, int border,
                  const struct colour *fill) {
    x = bordered(x, in->shape.width, border);
    y = bordered(y, in->shape.height, border);
    return x >= 0 && y >= 0 ? *at(in, x, y, c) : fill ? colour_channel(fill, c) : NAN;
}

static double kernel(int filter, double sharpness, double distance) {
    double d = fabs(distance), a = sharpness;
    if (filter == FILTER_BILINEAR)
        return fmax(1 - d, 0);
    return d < 1   ? (a + 2) * d * d * d - (a + 3) * d * d + 1
           : d < 2 ? a * (d * d * d - 5 * d * d + 8 * d - 4)
                   : 0;
}

// One output of a line of `from` values that lie `stride` apart.
static double resample(node_ref node, const double *line, size_t stride, int32_t from, int32_t to,
                       int32_t index) {
    double ratio = (double)from / to, centre = (index + 0.5) * ratio, sum = 0, total = 0;
    if (node->resize.filter == FILTER_NEAREST)
        return line[(size_t)(centre + 1e-9) * stride];
    bool antialias = node->resize.antialias;
    double stretch = antialias ? fmax(ratio, 1) : 1;
    for (int32_t i = (int32_t)(centre - 2 * stretch) - 2; i < centre + 2 * stretch + 1; i++) {
        double weight = kernel(node->resize.filter, antialias ? -0.5 : -0.75, (i + 0.5 - centre) / stretch);
        if (weight != 0 && (!antialias || (i >= 0 && i < from))) {
            sum += weight * line[bordered(i, from, BORDER_EDGE) * stride];
            total += weight;
        }
    }
    return sum / total;
}

static struct picture new_picture(struct arena *arena, struct shape shape) {
    double *values = arena_zeroed(arena, (size_t)shape.width * shape.height * shape.channels, sizeof *values);
    if (!values)
        abort();
    return (struct picture){shape, values, 0};
}

static void resize(struct arena *arena, node_ref node, const struct picture *in, struct picture *out) {
    struct shape from = in->shape, to = out->shape;
    struct picture wide = new_picture(arena, (struct shape){to.width, from.height, to.channels});
    EACH_VALUE(&wide) * at(&wide, x, y, c) =
        resample(node, at(in, 0, y, c), to.channels, from.width, to.width, x);
    EACH_VALUE(out) * at(out, x, y, c) =
        resample(node, at(&wide, x, 0, c), (size_t)to.channels * to.width, from.height, to.height, y);
    if (node->resize.filter != FILTER_NEAREST)
        out->error =
            (in->error + WEIGHT_ERROR * largest_value(in)) * (node->resize.filter == FILTER_BICUBIC ? 2 : 1);
}

static bool near_whole(double value, double error) {
    return !(fabs(value - round(value)) > error);
}

static double sample(const struct picture *in, const struct warp *warp, struct point point, int32_t c,
                     double error) {
    if (warp->filter == FILTER_NEAREST)
        return near_whole(point.x + 0.5, error) || near_whole(point.y + 0.5, error)
                   ? NAN
                   : tap(in, (int32_t)round(point.x), (int32_t)round(point.y), c, warp->border, &warp->fill);
    double sum = 0;
    for (int32_t y = (int32_t)floor(point.y) - 1; y <= floor(point.y) + 2; y++)
        for (int32_t x = (int32_t)floor(point.x) - 1; x <= floor(point.x) + 2; x++)
            sum += kernel(warp->filter, -0.75, x - point.x) * kernel(warp->filter, -0.75, y - point.y) *
                   tap(in, x, y, c, warp->border, &warp->fill);
    return sum;
}

static void warp(const struct evaluation *evaluation, node_ref node, const struct picture *in,
                 const struct picture *field, struct picture *out) {
    struct matrix matrix = matrix_from(node->warp->matrix);
    if (node->kind == NODE_TURN) {
        double angle = finished_angle(evaluation->run, node->other) * M_PI / 180;
        double x = (out->shape.width - 1) / 2.0, y = (out->shape.height - 1) / 2.0;
        matrix = (struct matrix){{cos(angle), sin(angle), x, -sin(angle), cos(angle), y, 0, 0, 1}};
        matrix = matrix_product(matrix, matrix_axes(1, -x, 1, -y));
        field = NULL;
    }
    double error =
        POSITION_ERROR * (in->shape.width + in->shape.height + out->shape.width + out->shape.height) +
        (field ? field->error : 0);
    EACH_VALUE(out) {
        struct point point = {0, 0};
        bool shown = matrix_apply(matrix.at, (struct point){x, y}, &point);
        if (field)
            point = (struct point){point.x + *at(field, x, y, 0), point.y + *at(field, x, y, 1)};
        *at(out, x, y, c) = shown ? sample(in, node->warp, point, c, error) : NAN;
    }
    error += node->kind == NODE_ZOOM ? WEIGHT_ERROR : 0;
    if (node->warp->filter != FILTER_NEAREST)
        out->error = 2 * (in->error + error * fmax(largest_value(in), 1));
}

static void convolve(const struct convolution *kernel, const struct picture *in, struct picture *out) {
    int32_t across = kernel->across_taps / 2, down = kernel->down_taps / 2;
    double gain = 0;
    EACH_VALUE(out) {
        double sum = kernel->centre_gain * *at(in, x, y, c);
        gain = fabsf(kernel->centre_gain);
        for (int32_t j = -down; j <= down; j++)
            for (int32_t i = -across; i <= across; i++) {
                double weight = (double)kernel->down[j + down] * kernel->across[i + across];
                sum += weight * tap(in, x + i, y + j, c, kernel->border, NULL);
                gain += fabs(weight);
            }
        bool leaves = x < across || y < down || x + across >= in->shape.width || y + down >= in->shape.height;
        *at(out, x, y, c) = leaves && kernel->border == BORDER_KEEP ? *at(in, x, y, c) : sum;
    }
    out->error = (in->error + 4 * FLOAT_ERROR * largest_value(in)) * fmax(gain, 1);
}

static double adjust_hsv(const double *pixel, const float *by, int32_t c) {
    double top = fmax(fmax(pixel[0], pixel[1]), pixel[2]),
           chroma = top - fmin(fmin(pixel[0], pixel[1]), pixel[2]);
    int32_t first = top == pixel[0] ? 0 : top == pixel[1] ? 1 : 2;
    double hue = chroma > 0 ? 2 * first + (pixel[(first + 1) % 3] - pixel[(first + 2) % 3]) / chroma : 0;
    double saturation = top > 0 ? fmin(chroma / top * by[1], 1) : 0;
    double sector = fmod(5 - 2 * c + hue + by[0] + 6, 6);
    return top * by[2] * (1 - saturation * fmax(fmin(fmin(sector, 4 - sector), 1), 0));
}

static double step_value(node_ref node, const struct picture *in, const double *pixel, int32_t c) {
    const float *by = node->step.arguments;
    double sum = 0;
    switch (node->step.kind) {
    case STEP_CLAMP: return pixel[c] < by[0] ? by[0] : pixel[c] > by[1] ? by[1] : pixel[c];
    case STEP_FLOOR: return near_whole(pixel[c], in->error) ? NAN : floor(pixel[c]);
    case STEP_THRESHOLD:
        return fabs(pixel[c] - by[0]) <= in->error ? NAN
               : pixel[c] < by[0]                  ? pixel[c] * by[1] + by[2]
                                                   : pixel[c] * by[3] + by[4];
    case STEP_POWER: return pixel[c] <= 0 ? 0 : pow(pixel[c], by[0]);
    case STEP_MATRIX:
        for (int32_t i = 0; i < smaller(in->shape.channels, 3); i++)
            sum += by[3 * c + i] * pixel[i];
        return sum;
    default:
        if (isnan(pixel[0] + pixel[1] + pixel[2]))
            return NAN;
        if (node->step.kind == STEP_HSV)
            return adjust_hsv(pixel, by, c);
        double top = fmax(fmax(pixel[0], pixel[1]), pixel[2]);
        return top - (top - pixel[c]) * by[0];
    }
}

static void step(node_ref node, const struct picture *in, struct picture *out) {
    EACH_VALUE(out) * at(out, x, y, c) =
        c < node->step.channels ? step_value(node, in, at(in, x, y, 0), c) : *at(in, x, y, c);
    // The steepest that each gets with the arguments of random_graph().
    static const double slopes[STEP_KINDS] = {
        [STEP_CLAMP] = 1,  [STEP_FLOOR] = 1, [STEP_THRESHOLD] = 1, [STEP_POWER] = 4,
        [STEP_MATRIX] = 2, [STEP_HSV] = 8,   [STEP_LEVELS] = 3};
    out->error = (in->error + FLOAT_ERROR * largest_value(in)) * slopes[node->step.kind];
    if (node->step.kind == STEP_POWER && node->step.arguments[0] < 1)
        out->error += pow(in->error, node->step.arguments[0]);
}

static void contrast(node_ref node, const struct picture *in, struct picture *out) {
    double mean = 0;
    EACH_VALUE(in) mean += c < node->whole.channels ? node->whole.weights[c] * *at(in, x, y, c) : 0;
    mean = largest_value(in) > 16 ? NAN : mean / in->shape.width / in->shape.height;
    EACH_VALUE(out) * at(out, x, y, c) =
        c < node->whole.channels ? *at(in, x, y, c) * node->whole.gain + mean : *at(in, x, y, c);
    out->error = 4 * in->error + 1e-5;
}

static void stretch(int32_t channel, const struct picture *in, struct picture *out) {
    double low = INFINITY, high = -INFINITY, sum = 0;
    EACH_VALUE(in) {
        low = fmin(low, *at(in, x, y, channel));
        high = fmax(high, *at(in, x, y, channel));
        sum += *at(in, x, y, channel);
    }
    double span = isnan(sum) || high - low < 100 * in->error + 1e-6 ? NAN : high - low;
    EACH_VALUE(out) * at(out, x, y, channel) = (*at(in, x, y, channel) - low) / span;
    out->error = fmax(out->error, 4 * in->error / span);
}

static void equalize(int32_t channel, const struct picture *in, struct picture *out) {
    int64_t below[257] = {0};
    int32_t brightest = 0;
    bool sure = true;
    EACH_VALUE(in) if (c == channel) {
        double value = *at(in, x, y, c);
        int32_t level = (int32_t)(held(value - in->error, 0, 1) * 255.999);
        sure &= !isnan(value) && level == (int32_t)(held(value + in->error, 0, 1) * 255.999);
        *at(out, x, y, c) = level;
        below[level + 1]++;
        brightest = larger(brightest, level);
    }
    for (int32_t level = 0; level < 256; level++)
        below[level + 1] += below[level];
    int64_t share = below[brightest] / 255;
    EACH_VALUE(out) if (c == channel) {
        int64_t level = (int64_t)*at(out, x, y, c);
        level = share ? (below[level] + share / 2) / share : level;
        *at(out, x, y, c) = sure ? fmin((double)level, 255) / 255 : NAN;
    }
}

static double value_of(const struct evaluation *evaluation, node_ref node, const struct picture *in,
                       const struct picture *other, int32_t x, int32_t y, int32_t c) {
    switch (node->kind) {
    case NODE_INPUT: return naive_element(&evaluation->images[node->input.sample], x, y, c, node->labels);
    case NODE_FILL: return colour_channel(node->fill, c);
    case NODE_WINDOW:
        return tap(in, x + node->window.area.x, y + node->window.area.y, c, node->window.border,
                   node->window.fill);
    case NODE_FLIP:
        return node->horizontal ? *at(in, in->shape.width - 1 - x, y, c)
                                : *at(in, x, in->shape.height - 1 - y, c);
    case NODE_PASTE:
        return rect_empty(rect_overlap(node->pasted, (struct rect){x, y, 1, 1}))
                   ? *at(in, x, y, c)
                   : *at(other, x - node->pasted.x, y - node->pasted.y, c);
    case NODE_SCALE:
        return c < node->scale.channels ? *at(in, x, y, c) * node->scale.gain[c] + node->scale.offset[c]
                                        : *at(in, x, y, c);
    case NODE_NOISE: {
        uint64_t key = noise_key(node->noise.seed, c);
        float sigma = c < node->noise.channels ? node->noise.sigma : 0;
        return *at(in, x, y, c) +
               step_noise(0, sigma, y * in->shape.width + x, (uint32_t)key, (uint32_t)(key >> 32));
    }
    case NODE_SELECT: return *at(in, x, y, node->order[c]);
    case NODE_STACK:
        return c < in->shape.channels ? *at(in, x, y, c) : *at(other, x, y, c - in->shape.channels);
    case NODE_BLEND:
        return *at(in, x, y, c) * node->blend.gain + *at(other, x, y, c) * node->blend.other_gain;
    default: return *at(in, x, y, c);
    }
}

static void compute(const struct evaluation *evaluation, node_ref node, const struct picture *in,
                    const struct picture *other, struct picture *out) {
    switch (node->kind) {
    case NODE_RESIZE: resize(evaluation->arena, node, in, out); return;
    case NODE_ZOOM:
    case NODE_WARP:
    case NODE_TURN: warp(evaluation, node, in, node->other ? other : NULL, out); return;
    case NODE_CONVOLVE: convolve(node->convolution, in, out); return;
    case NODE_STEP: step(node, in, out); return;
    case NODE_CONTRAST: contrast(node, in, out); return;
    default: EACH_VALUE(out) * at(out, x, y, c) = value_of(evaluation, node, in, other, x, y, c);
    }
    if (node->kind == NODE_SCALE || node->kind == NODE_BLEND)
        out->error *= 2;
    for (int32_t c = 0;
         (node->kind == NODE_STRETCH || node->kind == NODE_EQUALIZE) && c < node->whole.channels; c++)
        (node->kind == NODE_STRETCH ? stretch : equalize)(c, in, out);
}

static struct picture evaluate(const struct evaluation *evaluation, node_ref node) {
    struct picture *out = &evaluation->done[node->id], in = {0}, other = {0};
    if (out->values)
        return *out;
    if (node->in)
        in = evaluate(evaluation, node->in);
    if (node->other && node->kind != NODE_ORIENT)
        other = evaluate(evaluation, node->other);
    *out = new_picture(evaluation->arena, node->shape);
    out->error = fmax(in.error, other.error);
    compute(evaluation, node, &in, &other, out);
    out->error = node->labels ? 0 : out->error + FLOAT_ERROR * largest_value(out);
    return *out;
}

struct picture naive_evaluate(const struct graph *graph, node_ref root, const struct augd_tensor *images,
                              const struct finished *run, struct arena *arena) {
    struct evaluation evaluation = {images, run, arena,
                                    arena_zeroed(arena, graph->node_count, sizeof(struct picture))};
    if (!evaluation.done)
        abort();
    return evaluate(&evaluation, root);
}
