#version 450
// READ_GATHER
#extension GL_GOOGLE_include_directive : require
#include "shaders/pass.glsl"

int own_column;

void begin_read(int x) {
    own_column = plan_int(this_pass.columns_at + x);
}

vec4 read_pixel(view source, ivec2 place) {
    return load_pixel(source, own_column, plan_int(this_pass.rows_at + place.y));
}
