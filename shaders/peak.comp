#version 450
// READ_PEAK. The invocations of a strip's row search one histogram together.
#extension GL_GOOGLE_include_directive : require
#include "shaders/pass.glsl"

shared int best_bins[STRIP_HEIGHT][STRIP_WIDTH];
shared float best_heights[STRIP_HEIGHT][STRIP_WIDTH];

void begin_read(int x) {
}

float bin_height(view source, int bin, int y) {
    return load_element(source.type, address_of(source, bin, y, 0));
}

vec4 read_pixel(view source, ivec2 place) {
    uint row = gl_LocalInvocationID.y;
    int bins = this_pass.source_width;
    int best = 0;
    float highest = bin_height(source, 0, place.y);
    for (int bin = int(gl_LocalInvocationID.x); bin < bins; bin += STRIP_WIDTH) {
        float height = bin_height(source, bin, place.y);
        best = height > highest ? bin : best;
        highest = maximum(height, highest);
    }
    best_bins[row][gl_LocalInvocationID.x] = best;
    best_heights[row][gl_LocalInvocationID.x] = highest;
    barrier();
    for (int other = 0; other < STRIP_WIDTH; other++) {
        float height = best_heights[row][other];
        int bin = best_bins[row][other];
        best = height > highest || (height == highest && bin < best) ? bin : best;
        highest = maximum(height, highest);
    }
    barrier();
    float left = bin_height(source, best > 0 ? best - 1 : bins - 1, place.y);
    float right = bin_height(source, best + 1 < bins ? best + 1 : 0, place.y);
    return vec4(peak_angle(best, bins, left, highest, right), 0.0f, 0.0f, 0.0f);
}
