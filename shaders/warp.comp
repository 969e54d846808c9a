#version 450
// READ_WARP
#extension GL_GOOGLE_include_directive : require
#include "shaders/pass.glsl"
#include "shaders/warp.h"

float matrix[9];

void begin_read(int x) {
    [[unroll]] for (int i = 0; i < 9; i++) {
        matrix[i] = plan_float(this_pass.matrix_at + i);
    }
}

vec2 source_position(ivec2 place) {
    vec2 at = vec2(place);
    precise vec2 position = vec2(warp_row(at.x, at.y, matrix[0], matrix[1], matrix[2]),
                                 warp_row(at.x, at.y, matrix[3], matrix[4], matrix[5]));
    if (this_pass.perspective != 0)
        position = position * warp_depth(warp_row(at.x, at.y, matrix[6], matrix[7], matrix[8]));
    if (this_pass.displacement != NO_SURFACE) {
        view field = view_of(this_pass.displacement, this_pass.origin_x, this_pass.origin_y, 0);
        position = position + vec2(from_float32(load_bits(address_of(field, place.x, place.y, 0))),
                                   from_float32(load_bits(address_of(field, place.x, place.y, 1))));
    }
    return vec2(warp_hold(position.x), warp_hold(position.y));
}

// The last taps read along an axis, the newest last; a filter mixes as many of them as it has read.
struct line {
    vec4 before, at, next, after;
};

line with_tap(line taps, vec4 tap) {
    return line(taps.at, taps.next, taps.after, tap);
}

vec4 mix_line(line taps, float fraction) {
    vec4 mixed = taps.after;
    vec3 weights = vec3(cubic_weight(-1, fraction), cubic_weight(1, fraction), cubic_weight(2, fraction));
    [[unroll]] for (int lane = 0; lane < LANES; lane++) {
        if (this_pass.sampling == FILTER_BILINEAR)
            mixed[lane] = lerp(taps.next[lane], taps.after[lane], fraction);
        if (this_pass.sampling == FILTER_BICUBIC)
            mixed[lane] = cubic_mix(taps.before[lane], taps.at[lane], taps.next[lane], taps.after[lane], weights.x,
                                    weights.y, weights.z);
    }
    return mixed;
}

vec4 read_pixel(view source, ivec2 place) {
    vec2 position = source_position(place);
    precise vec2 whole = floor(position);
    precise vec2 fraction = position - whole;
    int count = this_pass.sampling == FILTER_NEAREST ? 1 : (this_pass.sampling == FILTER_BILINEAR ? 2 : 4);
    ivec2 first = count == 1 ? ivec2(warp_nearest(position.x), warp_nearest(position.y))
                             : ivec2(whole) - (count == 4 ? 1 : 0);

    line across = line(vec4(0.0f), vec4(0.0f), vec4(0.0f), vec4(0.0f));
    line down = across;
    for (int i = 0; i < count; i++) {
        int x = border_index(first.x + i, this_pass.source_width, this_pass.border);
        for (int j = 0; j < count; j++) {
            int y = border_index(first.y + j, this_pass.source_height, this_pass.border);
            down = with_tap(down, load_pixel(source, x, y));
        }
        across = with_tap(across, mix_line(down, fraction.y));
    }
    return mix_line(across, fraction.x);
}
