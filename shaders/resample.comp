#version 450
// READ_RESAMPLE
#extension GL_GOOGLE_include_directive : require
#define SUM vec4
#include "shaders/separable.glsl"

int first_column(int x) {
    return plan_int(this_pass.columns_at + x);
}

vec4 filter_down(view source, int column, int y) {
    int top = plan_int(this_pass.rows_at + y);
    vec4 sum = vec4(0.0f);
    for (int tap = 0; tap < this_pass.row_taps; tap++) {
        float weight = plan_float(this_pass.rows_at + (tap + 1) * this_pass.height + y);
        sum = add_weighted(sum, weight, load_pixel(source, column, top + tap));
    }
    return sum;
}

vec4 add_across(vec4 sum, vec4 column, int tap, int x) {
    return add_weighted(sum, plan_float(this_pass.columns_at + (tap + 1) * this_pass.width + x), column);
}

vec4 finish_pixel(vec4 sum, view source, ivec2 place) {
    return sum;
}
