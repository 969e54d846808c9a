// What each pixel adds to a reduction, and how the totals are finished. Totals are integers, so their order
// does not matter.
#ifndef AUGD_REDUCE_H
#define AUGD_REDUCE_H

#include "shaders/pixel.h"
#include "shaders/records.h"

// Terms are at most 2^23, so 256 of them add up in 32 bits.
#define TERM_RANGE 16.0f
#define TERM_UNIT 262144.0f
#define TERM_BIAS_BITS 22 // TERM_RANGE * TERM_UNIT

// Between 32 and 64 a float's last place is one unit, so the sum's fraction is the rounded, biased term.
FUNCTION uint mean_term(float value) {
    real lifted = clamp_to(value, -TERM_RANGE, TERM_RANGE) + 3.0f * TERM_RANGE;
    return float_bits(lifted) - float_bits(2.0f * TERM_RANGE);
}

// Unsigned integers in the order of the floats.
FUNCTION uint range_key(float value) {
    uint bits = float_bits(flush_tiny(value));
    return bits ^ (to_uint(to_int(bits) >> 31) | 0x80000000u);
}

FUNCTION real range_value(uint key) {
    return bits_float(key >= 0x80000000u ? key ^ 0x80000000u : ~key);
}

// A gradient's vote, shared between `bin` and the next one round the circle.
struct vote {
    int bin;
    uint here, next;
};
#ifndef VULKAN
typedef struct vote vote;
#endif

// The weight falls to 0 on the circle inside the canvas, so that the corners, which a turn changes, do not
// count.
FUNCTION vote orientation_vote(float rightwards, float downwards, int x, int y, int width, int height) {
    real per_radius = reciprocal(to_float(width < height ? width : height));
    real across = to_float(2 * x + 1 - width) * per_radius;
    real down = to_float(2 * y + 1 - height) * per_radius;
    real inside = 1.0f - (across * across + down * down);
    inside = maximum(inside, 0.0f);

    real right = clamp_to(rightwards, -1e9f, 1e9f);
    real up = -clamp_to(downwards, -1e9f, 1e9f);
    real energy = right * right + up * up;
    real weight = minimum(square_root(energy), TERM_RANGE) * inside * inside * TERM_UNIT;

    real position = (direction_in_turns(right, up) + 0.5f) * to_float(ORIENTATION_BINS) - 0.5f;
    real whole = round_down(position);
    real share = weight * (position - whole);
    int bin = floor_to_int(position);
    uint next = to_uint(to_int(share));
    vote result = {bin < 0 ? bin + ORIENTATION_BINS : bin, to_uint(to_int(weight)) - next, next};
    return result;
}

// Where a parabola through a histogram's first largest bin and its neighbours peaks, in turns from -1/2.
FUNCTION real peak_turns(int bin, int bins, float left, float middle, float right) {
    real fall_left = 0.5f * middle - 0.5f * left;
    real fall_right = 0.5f * middle - 0.5f * right;
    real fall = 0.5f * fall_left + 0.5f * fall_right;
    // reciprocal() takes no more than 2^125.
    real shrink = fall > 1e30f ? 5.96046448e-8f : 1.0f;
    real shrunk = fall * shrink;
    real shift = 0.25f * shrink * (fall_left - fall_right) * reciprocal(maximum(shrunk, TINY));
    return (to_float(bin) + (fall < TINY ? 0.0f : shift) + 0.5f) * reciprocal(to_float(bins)) - 0.5f;
}

// The same in radians: the result of READ_PEAK.
FUNCTION real peak_angle(int bin, int bins, float left, float middle, float right) {
    return peak_turns(bin, bins, left, middle, right) * FULL_TURN;
}

// A signed 64-bit integer under 2^55, in pieces that convert exactly.
FUNCTION real wide_float(uint low, uint high) {
    real upper = to_float(to_int(high)) * 65536.0f + to_float(to_int(low >> 16));
    return upper * 65536.0f + to_float(to_int(low & 0xffffu));
}

FUNCTION void finish_mean(words_ref words, int totals_at, int finish_at, int result_at, int lanes,
                          uint pixels) {
    real sum = 0.0f;
    for (int lane = 0; lane < lanes; lane++) {
        uint low = word_uint(words, totals_at + 2 * lane);
        uint high = word_uint(words, totals_at + 2 * lane + 1);
        uint bias = pixels << TERM_BIAS_BITS;
        high -= (pixels >> (32 - TERM_BIAS_BITS)) + (low < bias ? 1u : 0u);
        sum = sum + word_float(words, finish_at + lane) * wide_float(low - bias, high);
    }
    real units = wide_float(pixels, 0u) * TERM_UNIT;
    real mean = sum * reciprocal(units);
    for (int lane = 0; lane < LANES; lane++)
        set_word_float(words, result_at + lane, flush_tiny(mean));
}

FUNCTION void finish_range(words_ref words, int totals_at, int result_at, int lane) {
    real low = -range_value(word_uint(words, totals_at + 2 * lane));
    real span = range_value(word_uint(words, totals_at + 2 * lane + 1)) - low;
    real gain = span < TINY ? 1.0f : reciprocal(clamp_to(span, TINY, 1e37f));
    real offset = span < TINY ? 0.0f : -low * gain;
    set_word_float(words, result_at + lane, gain);
    set_word_float(words, result_at + LANES + lane, flush_tiny(offset));
}

// Pillow's and torchvision's rule: a level rises by one for each 255th of the pixels below the brightest.
FUNCTION void finish_histogram(words_ref words, int counts_at, int table_at, uint pixels) {
    int brightest = LEVELS - 1;
    while (brightest > 0 && word_uint(words, counts_at + brightest) == 0u)
        brightest--;
    uint rest = pixels - word_uint(words, counts_at + brightest);
    uint share = (rest >> 8) + (rest >> 16) + (rest >> 24);
    while ((share + 1u) * 255u <= rest)
        share++;

    uint below = share >> 1;
    uint level = 0u;
    for (int bin = 0; bin < LEVELS; bin++) {
        while (share > 0u && level < 255u && (level + 1u) * share <= below)
            level++;
        real value = to_float(share == 0u ? bin : to_int(level)) * 0.00392156886f;
        set_word_float(words, table_at + bin, value);
        below += word_uint(words, counts_at + bin);
    }
}

FUNCTION real orientation_bin(words_ref words, int totals_at, int bin) {
    int wrapped = bin < 0 ? bin + ORIENTATION_BINS : (bin >= ORIENTATION_BINS ? bin - ORIENTATION_BINS : bin);
    return wide_float(word_uint(words, totals_at + 2 * wrapped),
                      word_uint(words, totals_at + 2 * wrapped + 1));
}

FUNCTION real smoothed_bin(words_ref words, int totals_at, int bin) {
    real outer = orientation_bin(words, totals_at, bin - 2) + orientation_bin(words, totals_at, bin + 2);
    real inner = orientation_bin(words, totals_at, bin - 1) + orientation_bin(words, totals_at, bin + 1);
    return outer + 4.0f * inner + 6.0f * orientation_bin(words, totals_at, bin);
}

FUNCTION void finish_orientation(words_ref words, int totals_at, int finish_at, int result_at) {
    int peak = 0;
    real highest = 0.0f;
    for (int bin = 0; bin < ORIENTATION_BINS; bin++) {
        real height = smoothed_bin(words, totals_at, bin);
        peak = height > highest ? bin : peak;
        highest = maximum(height, highest);
    }
    real turns = peak_turns(peak, ORIENTATION_BINS, smoothed_bin(words, totals_at, peak - 1), highest,
                            smoothed_bin(words, totals_at, peak + 1));
    // A flat image has no direction, so it is not turned.
    turns = highest > 0.0f ? turns : 0.0f;

    real sine = sine_of_turns(turns);
    real cosine = turns == 0.0f ? 1.0f : cosine_of_turns(turns);
    real x = word_float(words, finish_at);
    real y = word_float(words, finish_at + 1);
    real result[10] = {
        turns * 360.0f, cosine, sine, x - cosine * x - sine * y, -sine, cosine, y + sine * x - cosine * y,
        0.0f,           0.0f,   1.0f};
    for (int i = 0; i < 10; i++)
        set_word_float(words, result_at + i, flush_tiny(result[i]));
}

// Call once for each of a pass's reduce_lanes, in any order or at once. `pixels` is its width times its
// height.
FUNCTION void finish_reduction(words_ref words, int reduce, int lane, int lanes, int totals_at, int finish_at,
                               int result_at, uint pixels) {
    if (reduce == REDUCE_RANGE)
        finish_range(words, totals_at, result_at, lane);
    else if (reduce == REDUCE_HISTOGRAM)
        finish_histogram(words, totals_at + lane * LEVELS, result_at + lane * LEVELS, pixels);
    else if (reduce == REDUCE_MEAN && lane == 0)
        finish_mean(words, totals_at, finish_at, result_at, lanes, pixels);
    else if (reduce == REDUCE_ORIENTATION && lane == 0)
        finish_orientation(words, totals_at, finish_at, result_at);
}

#endif
