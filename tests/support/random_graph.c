#include "tests/support/random_graph.h"

#include <check.h>
#include <math.h>
#include <stdlib.h>

#include "server/plan/geometry.h"
#include "server/plan/targets.h"
#include "shaders/convert.h"

enum { MOST_STEPS = 7, LONGEST_KERNEL = 25 };

uint64_t random_bits(struct random *random) {
    random->state = random->state * 6364136223846793005u + 1442695040888963407u;
    return (random->state ^ (random->state >> 29)) * 0xbf58476d1ce4e5b9u;
}

int32_t random_int(struct random *random, int32_t low, int32_t high) {
    return low + (int32_t)((random_bits(random) >> 32) % (uint32_t)(high - low + 1));
}

double random_real(struct random *random, double low, double high) {
    return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

static bool one_in(struct random *random, int32_t count) {
    return random_int(random, 1, count) == 1;
}

static void *allocate(struct arena *arena, size_t size) {
    void *memory = arena_zeroed(arena, 1, size);
    if (!memory)
        abort();
    return memory;
}

static void put_random(struct random *random, enum augd_type type, uint8_t *at) {
    double wide = random_real(random, 0, 1);
    uint32_t bits = type == AUGD_FLOAT32    ? to_float32((float)wide)
                    : type == AUGD_FLOAT16  ? to_float16((float)wide)
                    : type == AUGD_BFLOAT16 ? to_bfloat16((float)wide)
                    : type == AUGD_INT32    ? (uint32_t)random_int(random, -LIMIT_LABEL, LIMIT_LABEL)
                                            : (uint32_t)(random_bits(random) >> 32);
    memcpy(at, type == AUGD_FLOAT64 ? (void *)&wide : &bits, type_size(type));
}

struct augd_tensor random_image(struct random *random, struct arena *arena, struct shape shape,
                                enum augd_type type) {
    int32_t gap = one_in(random, 4), spread = one_in(random, 8) ? 2 : 1;
    enum augd_layout layout = one_in(random, 3) ? AUGD_CHW : AUGD_HWC;
    struct augd_tensor image =
        tensor_packed(NULL, type, shape.height, shape.width * spread + gap, shape.channels, layout);
    size_t bytes = tensor_bytes(&image);
    image.data = (uint8_t *)allocate(arena, bytes + gap) + gap;
    for (size_t at = 0; at < bytes; at += type_size(type))
        put_random(random, type, (uint8_t *)image.data + at);
    image.width = shape.width;
    image.pixel_stride *= spread;
    if (one_in(random, 8)) {
        image.data = tensor_at(&image, 0, shape.height - 1, 0);
        image.row_stride = -image.row_stride;
    }
    return image;
}

static int32_t random_side(struct random *random, int32_t largest) {
    return random_int(random, 1, one_in(random, 6) ? smaller(3, largest) : largest);
}

static struct colour random_colour(struct random *random, double low, double high) {
    struct colour colour = {.label = random_int(random, 0, UINT8_MAX)};
    for (int32_t c = 0; c < LIMIT_CHANNELS; c++)
        colour.channel[c] = (float)random_real(random, low, high);
    return colour;
}

// Black, 8-bit levels or anything, since each lowers differently.
static struct colour random_fill(struct random *random) {
    int32_t kind = random_int(random, 0, 2);
    struct colour fill = random_colour(random, 0, kind != 0);
    for (int32_t c = 0; kind == 1 && c < LIMIT_CHANNELS; c++)
        fill.channel[c] = floorf(fill.channel[c] * UINT8_MAX) / UINT8_MAX;
    return fill;
}

static int random_border(struct random *random) {
    return one_in(random, 2) ? BORDER_FILL : random_int(random, BORDER_EDGE, BORDER_SYMMETRIC);
}

static node_ref add_window(struct random *random, struct graph *graph, node_ref in, int32_t largest) {
    struct shape shape = node_shape(in);
    int32_t margin = one_in(random, 2) ? 0 : one_in(random, 6) ? largest : 1 + largest / 8;
    struct rect window;
    window.width = random_side(random, smaller(largest, shape.width + 2 * margin));
    window.height = random_side(random, smaller(largest, shape.height + 2 * margin));
    window.x = random_int(random, -margin, shape.width + margin - window.width);
    window.y = random_int(random, -margin, shape.height + margin - window.height);
    struct colour fill = random_fill(random);
    return graph_window(graph, in, window, random_border(random), &fill);
}

static node_ref add_resize(struct random *random, struct graph *graph, node_ref in, int32_t width,
                           int32_t height) {
    int filter = random_int(random, FILTER_NEAREST, FILTER_BICUBIC);
    return graph_resize(graph, in, width, height, filter, !one_in(random, 3));
}

static node_ref add_field(struct random *random, struct graph *graph, int32_t width, int32_t height) {
    static const float box[] = {0.2f, 0.2f, 0.2f, 0.2f, 0.2f};
    node_ref field = graph_fill(graph, (struct shape){width, height, 2}, NULL);
    field = graph_noise(graph, field, 2, 0.5f, random_bits(random));
    field = graph_convolve(graph, field, &(struct convolution){box, box, 5, 5, 0, BORDER_REFLECT});
    struct colour gain = random_colour(random, 1, 3), offset = random_colour(random, -2, 2);
    return graph_scale(graph, field, 2, &gain, &offset);
}

static struct warp random_warp(struct random *random, struct shape source, int32_t largest) {
    struct warp warp = {.fill = random_fill(random)};
    warp.width = random_side(random, largest);
    warp.height = random_side(random, largest);
    warp.filter = random_int(random, FILTER_NEAREST, FILTER_BICUBIC);
    warp.border = random_border(random);
    double angle = one_in(random, 4) ? 0 : random_real(random, -M_PI, M_PI),
           zoom = random_real(random, 0.5, 1.5);
    double tilt = one_in(random, 4) ? 0.7 / larger(warp.width, warp.height) : 0;
    struct matrix turn = {
        {zoom * cos(angle), zoom * sin(angle), 0, -zoom * sin(angle), zoom * cos(angle), 0, 0, 0, 1}};
    turn.at[6] = random_real(random, -tilt, tilt);
    turn.at[7] = random_real(random, -tilt, tilt);
    double x = random_real(random, 0, source.width), y = random_real(random, 0, source.height);
    turn = matrix_product(matrix_axes(1, x, 1, y),
                          matrix_product(turn, matrix_axes(1, -warp.width / 2.0, 1, -warp.height / 2.0)));
    memcpy(warp.matrix, turn.at, sizeof warp.matrix);
    return warp;
}

node_ref random_geometry(struct random *random, struct graph *graph, node_ref in, int32_t largest_side) {
    switch (random_int(random, 0, 3)) {
    case 0: return add_window(random, graph, in, largest_side);
    case 1: return graph_flip(graph, in, one_in(random, 2));
    case 2: {
        int32_t width = one_in(random, 8) ? node_shape(in).width : random_side(random, largest_side);
        return add_resize(random, graph, in, width, random_side(random, largest_side));
    }
    default: {
        struct warp warp = random_warp(random, node_shape(in), largest_side);
        if (one_in(random, 4))
            warp.displacement = add_field(random, graph, warp.width, warp.height);
        return graph_warp(graph, in, &warp);
    }
    }
}

static int32_t random_kernel(struct random *random, float *kernel) {
    int32_t taps = 1 + 2 * random_int(random, 0, one_in(random, 4) ? LONGEST_KERNEL / 2 : 2);
    for (int32_t k = 0; k < taps; k++)
        kernel[k] = (float)random_real(random, -0.5, 2) / (float)taps;
    return taps;
}

static node_ref add_convolve(struct random *random, struct graph *graph, node_ref in) {
    static const int borders[] = {BORDER_EDGE, BORDER_REFLECT, BORDER_KEEP};
    float across[LONGEST_KERNEL], down[LONGEST_KERNEL];
    struct convolution kernel = {.across = across, .down = down};
    kernel.across_taps = random_kernel(random, across);
    kernel.down_taps = random_kernel(random, down);
    kernel.centre_gain = one_in(random, 2) ? 0 : (float)random_real(random, -1, 1);
    kernel.border = borders[random_int(random, 0, 2)];
    return graph_convolve(graph, in, &kernel);
}

static node_ref add_select(struct random *random, struct graph *graph, node_ref in) {
    int32_t from = node_shape(in).channels, order[LIMIT_CHANNELS];
    int32_t channels = one_in(random, 2) ? from : random_int(random, 1, smaller(from + 2, LIMIT_CHANNELS));
    for (int32_t c = 0; c < channels; c++)
        order[c] = c && one_in(random, 2) ? (order[c - 1] + 1) % from : random_int(random, 0, from - 1);
    return graph_select(graph, in, order, channels);
}

// Those that take any number of channels.
static node_ref add_plain_step(struct random *random, struct graph *graph, node_ref in) {
    int32_t channels = one_in(random, 4) ? random_int(random, 1, node_shape(in).channels) : LIMIT_CHANNELS;
    struct colour gain = random_colour(random, -0.5, 2), offset = random_colour(random, -0.3, 0.3);
    const float *any = offset.channel;
    switch (random_int(random, 0, 9)) {
    case 0: return graph_clamp(graph, in, channels, any[0], 1 + any[1]);
    case 1: return graph_clamp(graph, in, channels, 0, 1);
    case 2: return graph_noise(graph, in, channels, 0.1f, random_bits(random));
    case 3:
        return graph_step(graph, graph_scale(graph, in, channels, &gain, &offset), channels, STEP_FLOOR,
                          NULL);
    case 4:
        return graph_step(graph, in, channels, STEP_THRESHOLD,
                          (const float[]){0.5f + any[0], 1, any[1], -1, 1});
    case 5:
        return graph_step(graph, graph_clamp(graph, in, channels, 0, 2), channels, STEP_POWER,
                          (const float[]){1.3f + 2 * any[0]});
    case 6: return add_select(random, graph, in);
    case 7: return add_convolve(random, graph, in);
    default: return graph_scale(graph, in, channels, &gain, one_in(random, 2) ? NULL : &offset);
    }
}

static node_ref add_colour_step(struct random *random, struct graph *graph, node_ref in) {
    struct shape shape = node_shape(in);
    int32_t colours = smaller(shape.channels, 3);
    struct colour gains = random_colour(random, 0, 1.5), mix = random_colour(random, -0.3, 0.7);
    switch (random_int(random, colours == 3 ? 0 : 2, 6)) {
    case 0: gains.channel[0] *= 4; return graph_step(graph, in, 3, STEP_HSV, gains.channel);
    case 1: return graph_step(graph, in, 3, STEP_LEVELS, gains.channel);
    case 2:
        return graph_matrix(graph, in, mix.channel,
                            one_in(random, 2)   ? shape.channels
                            : one_in(random, 2) ? 1
                                                : 3);
    case 3: return graph_contrast(graph, in, colours, gains.channel[0], mix.channel);
    case 4: return graph_stretch(graph, in, colours);
    case 5: return graph_equalize(graph, in, colours);
    default: {
        struct warp turn = random_warp(random, shape, 1);
        return graph_orient(graph, in, one_in(random, 2) ? &turn : NULL);
    }
    }
}

// Pastes or blends an earlier node, which is thereby shared, or a new colour.
static node_ref add_join(struct random *random, struct graph *graph, node_ref in, node_ref other) {
    struct shape shape = node_shape(in);
    if (node_shape(other).channels != shape.channels || one_in(random, 4)) {
        struct colour fill = random_fill(random);
        other = graph_fill(graph, shape, &fill);
        other =
            one_in(random, 2) ? other : graph_noise(graph, other, shape.channels, 0.2f, random_bits(random));
    }
    if (one_in(random, 2)) {
        other = add_resize(random, graph, other, shape.width, shape.height);
        float gain = (float)random_real(random, 0, 1.2);
        return graph_blend(graph, in, gain, other, 1 - gain, false);
    }
    int32_t x = random_int(random, -node_shape(other).width, shape.width);
    return graph_paste(graph, in, other, x, random_int(random, -node_shape(other).height, shape.height),
                       false);
}

static node_ref add_any(struct random *random, struct graph *graph, node_ref in, node_ref other,
                        int32_t largest) {
    int32_t choice = random_int(random, 0, 9);
    if (choice < 4)
        return random_geometry(random, graph, in, largest);
    if (choice < 6 && node_shape(in).channels <= LANES)
        return add_colour_step(random, graph, in);
    return choice < 9 ? add_plain_step(random, graph, in) : add_join(random, graph, in, other);
}

static struct shape random_shape(struct random *random, int32_t largest, int32_t channels) {
    int32_t width = random_side(random, largest);
    return (struct shape){width, random_side(random, largest), channels};
}

static void build_images(struct random *random, struct arena *arena, struct random_graph *made,
                         int32_t largest) {
    static const enum augd_type inputs[] = {AUGD_UINT16, AUGD_FLOAT16, AUGD_BFLOAT16, AUGD_FLOAT32,
                                            AUGD_FLOAT64};
    static const enum augd_type outputs[] = {AUGD_FLOAT32, AUGD_FLOAT32, AUGD_FLOAT16, AUGD_BFLOAT16,
                                             AUGD_UINT8};
    int32_t channels =
        one_in(random, 2) ? 3 : random_int(random, 1, one_in(random, 4) ? LIMIT_CHANNELS : LANES);
    node_ref nodes[RANDOM_SAMPLES + RANDOM_ROOTS * MOST_STEPS];
    int32_t count = 0;
    for (; count < RANDOM_SAMPLES; count++) {
        struct shape shape = random_shape(random, count ? smaller(largest, 256) : largest, channels);
        enum augd_type type = one_in(random, 2) ? AUGD_UINT8 : inputs[random_int(random, 0, 4)];
        made->images[count] = random_image(random, arena, shape, type);
        nodes[count] = graph_input(made->graph, count, shape, type);
    }
    made->unit.root_count = one_in(random, 3) ? random_int(random, 2, RANDOM_ROOTS) : 1;
    for (int32_t root = 0; root < made->unit.root_count; root++) {
        node_ref node = nodes[root ? random_int(random, 0, count - 1) : 0];
        for (int32_t steps = random_int(random, 0, MOST_STEPS); steps > 0; steps--) {
            node = nodes[count] =
                add_any(random, made->graph, node, nodes[random_int(random, 0, count - 1)], largest);
            ck_assert_msg(node, "%s", graph_error(made->graph)->message);
            count++;
        }
        made->roots[root] = (struct root){node, outputs[random_int(random, 0, 4)]};
    }
}

static void build_mask(struct random *random, struct arena *arena, struct random_graph *made,
                       int32_t largest) {
    static const enum augd_type types[] = {AUGD_UINT8, AUGD_UINT16, AUGD_INT32};
    static const struct augd_sample semantic = {.mask_kind = AUGD_SEMANTIC_MASK};
    static const struct augd_sample instances = {.mask_kind = AUGD_INSTANCE_MASKS};
    struct annotations given = {.sample = one_in(random, 2) ? &semantic : &instances};
    given.mask_shape =
        random_shape(random, largest, given.sample == &semantic ? 1 : random_int(random, 1, 20));
    given.mask_type = types[random_int(random, 0, 2)];
    made->images[0] = random_image(random, arena, given.mask_shape, given.mask_type);

    struct shape shape = {given.mask_shape.width, given.mask_shape.height, 3};
    node_ref node = graph_annotate(made->graph, graph_input(made->graph, 0, shape, AUGD_UINT8), &given);
    for (int32_t steps = random_int(random, 0, 4); steps > 0; steps--)
        node = random_geometry(random, made->graph, node, largest);
    struct mask mask;
    ck_assert_msg(graph_mask(made->graph, node, &mask), "%s", graph_error(made->graph)->message);
    made->roots[made->unit.root_count++] = (struct root){mask.node, mask.type};
}

struct random_graph *random_graph(struct arena *arena, uint64_t seed, int32_t largest_side) {
    struct random random = {seed};
    random.state = random_bits(&random);
    struct random_graph *made = allocate(arena, sizeof *made);
    made->graph = graph_create(arena);
    made->unit.roots = made->roots;
    made->layout = one_in(&random, 2) ? AUGD_CHW : AUGD_HWC;
    (one_in(&random, 10) ? build_mask : build_images)(&random, arena, made, largest_side);
    struct augd_error error;
    ck_assert_msg(plan_compile(&made->unit, arena, &made->compiled, &error), "%s", error.message);
    return made;
}
