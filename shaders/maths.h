// Functions that give the same bits on every machine, unlike libm's and a GPU's own.
// The polynomials are minimax fits over the ranges that they are called on.
#ifndef AUGD_MATHS_H
#define AUGD_MATHS_H

#include "shaders/dialect.h"

#define TINY 8.67361738e-19f // 2^-60
#define FULL_TURN 6.28318531f

// Engines differ on denormals and on the sign of zero; neither survives this.
FUNCTION real flush_tiny(float value) {
    return magnitude(value) < TINY ? 0.0f : value;
}

// Adding zero keeps GCC from fusing the two steps into a call that it cannot vectorise.
FUNCTION int floor_to_int(float value) {
    real whole = round_down(value) + 0.0f;
    return to_int(whole);
}

FUNCTION real clamp_to(float value, float low, float high) {
    return minimum(maximum(value, low), high);
}

// For TINY <= value < 2^125; within two units in the last place.
FUNCTION real reciprocal(float value) {
    // The steps run without the exponent, or the last one's correction could be a denormal.
    uint exponent = (float_bits(value) & 0x7f800000u) - 0x3f800000u;
    real reduced = bits_float(float_bits(value) - exponent);
    real guess = bits_float(0x7ef311c7u - float_bits(reduced));
    guess = guess * (2.0f - reduced * guess);
    guess = guess * (2.0f - reduced * guess);
    guess = guess + guess * (1.0f - reduced * guess);
    return bits_float(float_bits(guess) - exponent);
}

// 0 below TINY.
FUNCTION real square_root(float value) {
    real safe = maximum(value, TINY);
    real halved = 0.5f * safe;
    real inverse = bits_float(0x5f3759dfu - (float_bits(safe) >> 1));
    inverse = inverse * (1.5f - halved * inverse * inverse);
    inverse = inverse * (1.5f - halved * inverse * inverse);
    inverse = inverse * (1.5f - halved * inverse * inverse);
    return value < TINY ? 0.0f : safe * inverse;
}

// For value >= TINY; within 1e-7 plus the result's own rounding.
FUNCTION real log_two(float value) {
    // Splits into 2^exponent * (1 + t) with 1 + t between the square roots of 1/2 and 2.
    uint shifted = float_bits(value) + (0x3f800000u - 0x3f3504f3u);
    real exponent = to_float(to_int(shifted >> 23) - 127);
    real t = bits_float((shifted & 0x7fffffu) + 0x3f3504f3u) - 1.0f;
    real high = 0.286707136f + t * (-0.250069703f + t * (0.236893091f + t * -0.145745793f));
    return exponent +
           t * (1.44269477f + t * (-0.721357151f + t * (0.480939455f + t * (-0.360087133f + t * high))));
}

// The exponent is held to +-100.
FUNCTION real exp_two(float exponent) {
    real held = clamp_to(exponent, -100.0f, 100.0f);
    real lifted = held + 0.5f;
    real t = held - round_down(lifted);
    real high = 0.00961800388f + t * (0.00134002763f + t * 0.000154763025f);
    real fraction = 1.0f + t * (0.693147206f + t * (0.240226513f + t * (0.0555032777f + t * high)));
    return fraction * bits_float(to_uint(floor_to_int(lifted) + 127) << 23);
}

FUNCTION real sine_of_turns(float turns) {
    real centred = turns - round_down(turns + 0.5f);
    real t = minimum(magnitude(centred), 0.5f - magnitude(centred));
    real s = t * t;
    real sine =
        t * (6.28318516f + s * (-41.341655f + s * (81.6010036f + s * (-76.5497707f + s * 39.5366122f))));
    return centred < 0.0f ? -sine : sine;
}

FUNCTION real cosine_of_turns(float turns) {
    real shifted = turns + 0.25f;
    return sine_of_turns(shifted);
}

// The direction of (x, y) in turns, from -1/2 to 1/2; within 2e-6.
FUNCTION real direction_in_turns(float x, float y) {
    real wide = magnitude(flush_tiny(x));
    real tall = magnitude(flush_tiny(y));
    real t = minimum(wide, tall) * reciprocal(maximum(maximum(wide, tall), TINY));
    real s = t * t;
    real turns = t * (0.159133666f +
                      s * (-0.052569587f + s * (0.0286730143f + s * (-0.0135526967f + s * 0.00331742012f))));
    turns = tall > wide ? 0.25f - turns : turns;
    turns = x <= -TINY ? 0.5f - turns : turns;
    return y <= -TINY ? -turns : turns;
}

// Turns the top 24 of 32 uniform bits into a standard normal (within +-5.42) by the inverse distribution
// function, which is t times a smooth function of log(1 - t^2) for t uniform in -1..1.
FUNCTION real normal_from_bits(uint bits) {
    real t = to_float((to_int(bits) >> 7) | 1) * 5.96046448e-8f;
    real product = (1.0f - t) * (1.0f + t);
    uint rest = float_bits(product);
    real m = bits_float((rest & 0x7fffffu) | 0x3f800000u) - 1.0f;
    real w = to_float(127 - to_int(rest >> 23)) -
             m * (1.43901418f + m * (-0.679940301f + m * (0.325587981f + m * -0.0847639889f)));
    real high = -0.00122997815f + w * (5.82841327e-05f + w * -9.46568534e-07f);
    return t * (1.25294374f + w * (0.229560056f + w * (0.00685360714f + w * high)));
}

#endif
