#version 450
// READ_RESAMPLE_FIXED
#extension GL_GOOGLE_include_directive : require
#define SUM ivec4
#include "shaders/separable.glsl"

int fixed_weight(int table, int outputs, int tap, int index) {
    return bitfieldExtract(plan_int(table + ((tap >> 1) + 1) * outputs + index), 16 * (tap & 1), 16);
}

ivec4 load_levels(view source, int x, int y) {
    ivec4 levels = ivec4(0);
    int address = address_of(source, x, y, 0);
    [[unroll]] for (int lane = 0; lane < LANES; lane++) {
        if (lane < this_pass.read_lanes)
            levels[lane] = int(load_bits(address + lane * source.channel_stride) & 0xffu);
    }
    return levels;
}

int first_column(int x) {
    return plan_int(this_pass.columns_at + x);
}

ivec4 filter_down(view source, int column, int y) {
    int top = plan_int(this_pass.rows_at + y);
    ivec4 sum = ivec4(0);
    for (int tap = 0; tap < this_pass.row_taps; tap++)
        sum += fixed_weight(this_pass.rows_at, this_pass.height, tap, y) * load_levels(source, column, top + tap);
    return ivec4(fixed_column(sum.x), fixed_column(sum.y), fixed_column(sum.z), fixed_column(sum.w));
}

ivec4 add_across(ivec4 sum, ivec4 column, int tap, int x) {
    return sum + fixed_weight(this_pass.columns_at, this_pass.width, tap, x) * column;
}

vec4 finish_pixel(ivec4 sum, view source, ivec2 place) {
    return vec4(fixed_result(sum.x), fixed_result(sum.y), fixed_result(sum.z), fixed_result(sum.w));
}
