// Ops that look at a pixel's neighbours, and noise.
#include "server/recipe/exact.h"
#include "server/recipe/gaussian.h"

// Outer taps that together weigh less than this are left out. Both axes then move a value by at most half
// of an 8-bit level.
#define NEGLIGIBLE_WEIGHT (1.0 / 1024)

static int32_t gaussian_taps(int32_t size, double sigma, float *taps) {
    double weights[MOST_GAUSSIAN_TAPS / 2 + 1], total = 1, dropped = 0;
    int32_t radius = sigma > 1e-3 ? size / 2 : 0;
    // Each weight is the one before times the next odd power of `falloff`.
    double falloff = radius ? exact_exp(-0.5 / (sigma * sigma)) : 0, ratio = falloff;
    weights[0] = 1;
    for (int32_t i = 1; i <= radius; i++) {
        weights[i] = weights[i - 1] * ratio;
        total += 2 * weights[i];
        if (weights[i] < 1e-12)
            radius = i;
        else
            ratio *= falloff * falloff;
    }
    while (radius > 0 && dropped + 2 * weights[radius] < total * NEGLIGIBLE_WEIGHT)
        dropped += 2 * weights[radius--];
    for (int32_t i = 0; i <= radius; i++)
        taps[radius - i] = taps[radius + i] = (float)(weights[i] / (total - dropped));
    return 2 * radius + 1;
}

node_ref graph_gaussian(struct graph *graph, node_ref in, const int32_t sizes[2], const double sigmas[2]) {
    float across[MOST_GAUSSIAN_TAPS], down[MOST_GAUSSIAN_TAPS];
    struct convolution blur = {across,
                               down,
                               gaussian_taps(sizes[0], sigmas[0], across),
                               gaussian_taps(sizes[1], sigmas[1], down),
                               0,
                               BORDER_REFLECT};
    return blur.across_taps == 1 && blur.down_taps == 1 ? in : graph_convolve(graph, in, &blur);
}

static bool gaussian_blur(struct draw *draw, const struct argument *in) {
    int32_t sizes[2];
    double sigmas[2];
    for (int axis = 0; axis < 2; axis++) {
        sizes[axis] = (int32_t)item(in[0], axis);
        sigmas[axis] = in[1].count ? in[1].number : 0.15 * sizes[axis] + 0.35;
    }
    return put(draw, graph_gaussian(draw->graph, draw->image.node, sizes, sigmas));
}

const struct op op_gaussian_blur = {
    "gaussian_blur",
    "Blurs, reflecting the image at its edges.",
    .lower = gaussian_blur,
    .parameters = {{"kernel_size",
                    DOMAIN(.kind = KIND_ODD, .low = 1, .high = MOST_GAUSSIAN_TAPS,
                           .lengths = BARE | LENGTH(1) | LENGTH(2), .form = "an odd number or [x, y]"),
                    REQUIRED, "Taps along each axis."},
                   {"sigma", DOMAIN(.high = 1000), OPTIONAL,
                    "In pixels; 0.15 × `kernel_size` + 0.35 if left out."}},
};

// The colour channels of `changed`, with the alpha of the current image.
static node_ref with_own_alpha(struct draw *draw, node_ref changed) {
    static const struct colour colour = {.channel = {1, 1, 1, 0}}, alpha = {.channel = {0, 0, 0, 1}}, none;
    return graph_blend(draw->graph, graph_scale(draw->graph, changed, 4, &colour, &none), 1,
                       graph_scale(draw->graph, draw->image.node, 4, &alpha, &none), 1, false);
}

// A blend with the 3x3 smoothing kernel, whose centre weighs 5 and other taps 1.
static bool adjust_sharpness(struct draw *draw, const struct argument *in) {
    int32_t channels = colour_channels(draw);
    struct shape shape = draw->image.shape;
    if (!channels || shape.width < 3 || shape.height < 3)
        return channels;
    double factor = in[0].number, share = (1 - factor) / 13;
    const float across[] = {(float)share, (float)share, (float)share}, down[] = {1, 1, 1};
    struct convolution kernel = {across, down, 3, 3, (float)(factor + 4 * share), BORDER_KEEP};
    if (factor == 1)
        return put_clamped(draw, channels);
    node_ref sharpened = graph_convolve(draw->graph, draw->image.node, &kernel);
    return put(draw, shape.channels > channels ? with_own_alpha(draw, sharpened) : sharpened) &&
           put_clamped(draw, channels);
}

const struct op op_adjust_sharpness = {
    "adjust_sharpness",
    "Blends with a smoothed copy.",
    .lower = adjust_sharpness,
    .traits = CLAMPS,
    .parameters = {{"sharpness_factor", &factor_domain, REQUIRED,
                    "0 smooths, 1 changes nothing, 2 sharpens."}},
};

static bool gaussian_noise(struct draw *draw, const struct argument *in) {
    struct argument mean = in[0], sigma = in[1], clip = in[2], seed = in[3];
    int32_t channels = draw->image.shape.channels;
    if (sigma.number > 0) {
        draw->image.in_range = false;
        if (!put(draw, graph_noise(draw->graph, draw->image.node, channels, (float)sigma.number,
                                   (uint64_t)seed.number)))
            return false;
    }
    return put_scaled(draw, channels, 1, mean.number) && (!clip.number || put_clamped(draw, channels));
}

static unsigned noise_traits(const struct value *values) {
    return values[2].high ? CLAMPS : 0;
}

static const struct op op_gaussian_noise = {
    "gaussian_noise",
    "Adds an independent normal draw to every channel of every pixel.",
    .lower = gaussian_noise,
    .traits_of = noise_traits,
    .parameters = {{"mean", DOMAIN(.low = -LARGEST_COLOUR, .high = LARGEST_COLOUR, .mend = IN_UNITS), "0",
                    "Mean of the noise."},
                   {"sigma", DOMAIN(.high = LARGEST_COLOUR, .mend = IN_UNITS), "0.1",
                    "Its standard deviation."},
                   {"clip", &flag_domain, "true",
                    "Clamp the result to 0..1; set it to false after `normalize`."},
                   {"seed", &seed_domain, OPTIONAL, "Fixes the noise; drawn if left out."}},
};

const struct family filter_family = {
    "Filters and noise", (const struct op *const[]){&op_gaussian_blur, &op_adjust_sharpness,
                                                    SOMETIMES(adjust_sharpness), &op_gaussian_noise, NULL}};
