#version 450
// READ_FILL
#extension GL_GOOGLE_include_directive : require
#include "shaders/pass.glsl"

void begin_read(int x) {
}

vec4 read_pixel(view source, ivec2 place) {
    return fill_pixel();
}
