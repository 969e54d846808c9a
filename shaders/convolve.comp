#version 450
// READ_CONVOLVE
#extension GL_GOOGLE_include_directive : require
#define SUM vec4
#include "shaders/separable.glsl"
#include "shaders/warp.h"

int source_column(int x) {
    return border_index(x, this_pass.source_width, this_pass.border);
}

int source_row(int y) {
    return border_index(y, this_pass.source_height, this_pass.border);
}

int first_column(int x) {
    return x + this_pass.origin_x - (this_pass.column_taps >> 1);
}

vec4 filter_down(view source, int column, int y) {
    int x = source_column(column);
    int top = y + this_pass.origin_y - (this_pass.row_taps >> 1);
    vec4 sum = vec4(0.0f);
    for (int tap = 0; tap < this_pass.row_taps; tap++)
        sum = add_weighted(sum, plan_float(this_pass.rows_at + tap), load_pixel(source, x, source_row(top + tap)));
    return sum;
}

vec4 add_across(vec4 sum, vec4 column, int tap, int x) {
    return add_weighted(sum, plan_float(this_pass.columns_at + tap), column);
}

vec4 finish_pixel(vec4 sum, view source, ivec2 place) {
    ivec2 middle = place + ivec2(this_pass.origin_x, this_pass.origin_y);
    ivec2 reach = ivec2(this_pass.column_taps, this_pass.row_taps) >> 1;
    ivec2 size = ivec2(this_pass.source_width, this_pass.source_height);
    bool leaves = any(lessThan(middle, reach)) || any(greaterThanEqual(middle + reach, size));
    vec4 centre = load_pixel(source, source_column(middle.x), source_row(middle.y));
    if (leaves && this_pass.border == BORDER_KEEP)
        return centre;
    return this_pass.centre_gain == 0.0f ? sum : add_weighted(sum, this_pass.centre_gain, centre);
}
