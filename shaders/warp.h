// The arithmetic of READ_WARP.
//
// An output pixel's source position is warp_row() of matrix rows 0 and 1, each times warp_depth() of row 2
// under perspective, plus any displacement, through warp_hold(). Then, with each tap's index through
// border_index() and `fill` where either index is -1:
// - nearest reads tap warp_nearest();
// - bilinear reads the taps at floor(position) and the next, and mixes with lerp(), down first and then
// across;
// - bicubic reads floor(position) - 1 to + 2, and mixes with cubic_mix(), down first and then across.
#ifndef AUGD_WARP_H
#define AUGD_WARP_H

#include "shaders/maths.h"
#include "shaders/records.h"

#define FARTHEST_POSITION 4194304.0f // far outside any image, and still exact as an int and a float
#define CUBIC_SHARPNESS (-0.75f)     // as in PyTorch's grid_sample and OpenCV

FUNCTION real warp_row(float x, float y, float per_x, float per_y, float offset) {
    return x * per_x + (y * per_y + offset);
}

// Points at or beyond the horizon land far outside.
FUNCTION real warp_depth(float depth) {
    return reciprocal(maximum(depth, TINY));
}

FUNCTION real warp_hold(float position) {
    return clamp_to(flush_tiny(position), -FARTHEST_POSITION, FARTHEST_POSITION);
}

FUNCTION int warp_nearest(float position) {
    real lifted = position + 0.5f;
    return floor_to_int(lifted);
}

// Where `index` reads on an axis of `size` pixels, or -1 for the fill. BORDER_KEEP reads as BORDER_EDGE.
FUNCTION int border_index(int index, int size, int border) {
    if (border == BORDER_FILL)
        return to_uint(index) < to_uint(size) ? index : -1;
    if (border == BORDER_EDGE || border == BORDER_KEEP || size == 1)
        return index < 0 ? 0 : (index < size ? index : size - 1);
    int repeated = border == BORDER_SYMMETRIC ? 1 : 0;
    int period = 2 * (size - 1 + repeated);
    // The estimate of the quotient is at most one off.
    real periods = to_float(index) * reciprocal(to_float(period));
    int phase = index - floor_to_int(periods) * period;
    phase = phase < 0 ? phase + period : (phase >= period ? phase - period : phase);
    return phase < size ? phase : period - repeated - phase;
}

// The mixes are macros first, so that the CPU's vectors can use them too.
#define LERP(first, second, fraction) ((first) + ((second) - (first)) * (fraction))
#define CUBIC_MIX(before, at, next, after, before_weight, next_weight, after_weight)                         \
    ((at) + (((before) - (at)) * (before_weight) + ((next) - (at)) * (next_weight) +                         \
             ((after) - (at)) * (after_weight)))

FUNCTION real lerp(float first, float second, float fraction) {
    return LERP(first, second, fraction);
}

// The weights of taps under and over one pixel away; `distance` is 0..1 and 1..2.
FUNCTION real cubic_near(float distance) {
    return ((CUBIC_SHARPNESS + 2.0f) * distance - (CUBIC_SHARPNESS + 3.0f)) * distance * distance + 1.0f;
}

FUNCTION real cubic_far(float distance) {
    return (((distance - 5.0f) * distance + 8.0f) * distance - 4.0f) * CUBIC_SHARPNESS;
}

// The weight of tap -1, 1 or 2. Tap 0 takes the rest, so that a flat area stays exactly flat.
FUNCTION real cubic_weight(int tap, float fraction) {
    real distance = magnitude(to_float(tap) - fraction);
    return tap == 1 ? cubic_near(distance) : cubic_far(distance);
}

FUNCTION real cubic_mix(float before, float at, float next, float after, float before_weight,
                        float next_weight, float after_weight) {
    return CUBIC_MIX(before, at, next, after, before_weight, next_weight, after_weight);
}

#endif
