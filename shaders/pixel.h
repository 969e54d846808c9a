// The arithmetic of every per-pixel step, branch-free so that C loops over it vectorise.
#ifndef AUGD_PIXEL_H
#define AUGD_PIXEL_H

#include "shaders/maths.h"

#define LEVELS 256

struct rgb {
    float r, g, b;
};
#ifndef VULKAN
typedef struct rgb rgb;
#endif

FUNCTION real step_scale(float value, float gain, float offset) {
    return value * gain + offset;
}

FUNCTION real step_clamp(float value, float low, float high) {
    return clamp_to(value, low, high);
}

FUNCTION real step_floor(float value) {
    return round_down(flush_tiny(value));
}

FUNCTION real step_threshold(float value, float threshold, float gain_below, float offset_below,
                             float gain_above, float offset_above) {
    bool above = flush_tiny(value) >= threshold;
    return step_scale(value, above ? gain_above : gain_below, above ? offset_above : offset_below);
}

// Values that are not positive count as 0.
FUNCTION real step_power(float value, float exponent) {
    real logarithm = exponent * log_two(maximum(value, TINY));
    real power = exp_two(logarithm);
    return value >= TINY ? power : (exponent == 0.0f ? 1.0f : 0.0f);
}

// The 8-bit level of a value in 0..1, as torchvision takes it; indexes tables and histograms.
FUNCTION int level_of(float value) {
    real level = clamp_to(value, 0.0f, 1.0f) * 255.999f;
    return to_int(level);
}

// One row of STEP_MATRIX.
FUNCTION real step_mix(rgb colour, float red, float green, float blue) {
    return colour.r * red + colour.g * green + colour.b * blue;
}

FUNCTION real step_blend(float value, float gain, float other, float other_gain) {
    return value * gain + other * other_gain;
}

FUNCTION real largest_of(rgb colour) {
    return maximum(maximum(colour.r, colour.g), colour.b);
}

// A channel lies below the top by a share of the chroma, which depends on the hue alone.
FUNCTION real below_top(float top, float chroma, float share) {
    real channel = top - chroma * share;
    real bottom = top - chroma;
    return clamp_to(channel, bottom, top);
}

FUNCTION rgb step_hsv(rgb colour, float hue_shift, float saturation, float value) {
    real top = largest_of(colour);
    real chroma = top - minimum(minimum(colour.r, colour.g), colour.b);
    bool red = colour.r == top;
    bool green = colour.g == top;
    real rise =
        (red ? colour.g : (green ? colour.b : colour.r)) - (red ? colour.b : (green ? colour.r : colour.g));
    real hue = rise * reciprocal(maximum(chroma, TINY)) + (red ? 0.0f : (green ? 2.0f : 4.0f)) + hue_shift;
    hue = hue - 6.0f * round_down(hue * 0.166666672f);

    // Chroma is saturation times value, so holding it to 0..top clamps the saturation without dividing.
    real scaled = chroma * saturation;
    real new_chroma = maximum(minimum(scaled, top), 0.0f) * value;
    real new_top = top * value;
    real red_share = 2.0f - magnitude(hue - 3.0f);
    real green_share = magnitude(hue - 2.0f) - 1.0f;
    real blue_share = magnitude(hue - 4.0f) - 1.0f;
    rgb result = {below_top(new_top, new_chroma, red_share), below_top(new_top, new_chroma, green_share),
                  below_top(new_top, new_chroma, blue_share)};
    return result;
}

FUNCTION real away_from_top(float top, float channel, float saturation) {
    return top - (top - channel) * saturation;
}

FUNCTION rgb step_levels(rgb colour, float saturation) {
    real top = largest_of(colour);
    rgb result = {away_from_top(top, colour.r, saturation), away_from_top(top, colour.g, saturation),
                  away_from_top(top, colour.b, saturation)};
    return result;
}

// Counter-based, so any pixel's noise is known without its neighbours'. The keys must be well mixed.
FUNCTION real step_noise(float value, float sigma, uint counter, uint first_key, uint second_key) {
    uint bits = (counter ^ first_key) * 0x9e3779b1u;
    bits = (bits ^ (bits >> 16) ^ second_key) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 15)) * 0xc2b2ae35u;
    return value + sigma * normal_from_bits(bits);
}

#endif
