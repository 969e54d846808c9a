// Runs a pass's steps on one pixel. A workgroup is inside one pass, so it never diverges here.
#include "shaders/pixel.h"

float argument(int at, int index) {
    return plan_float(at + index);
}

float blend_lane(float value, int at, int lane, ivec2 place) {
    view other = view_of(plan_int(at + 2), plan_int(at + 3), plan_int(at + 4), plan_int(at + 5));
    float theirs = from_float32(load_bits(address_of(other, place.x, place.y, lane)));
    return step_blend(value, argument(at, 0), theirs, argument(at, 1));
}

float noise_lane(float value, int at, int lane, ivec2 place) {
    int counter = plan_int(at + 1) + place.x * plan_int(at + 2) + place.y * plan_int(at + 3);
    int keys = at + 4 + 2 * lane;
    return step_noise(value, argument(at, 0), uint(counter), uint(plan_int(keys)), uint(plan_int(keys + 1)));
}

float step_lane(int kind, int at, vec4 pixel, int lane, ivec2 place) {
    float value = pixel[lane];
    switch (kind) {
    case STEP_SCALE: return step_scale(value, argument(at, lane), argument(at, LANES + lane));
    case STEP_CLAMP: return step_clamp(value, argument(at, 0), argument(at, 1));
    case STEP_FLOOR: return step_floor(value);
    case STEP_THRESHOLD:
        return step_threshold(value, argument(at, 0), argument(at, 1), argument(at, 2), argument(at, 3),
                              argument(at, 4));
    case STEP_POWER: return step_power(value, argument(at, 0));
    case STEP_TABLE: return argument(at, lane * LEVELS + level_of(value));
    case STEP_MATRIX:
        return step_mix(rgb(pixel.r, pixel.g, pixel.b), argument(at, 3 * lane), argument(at, 3 * lane + 1),
                        argument(at, 3 * lane + 2));
    case STEP_NOISE: return noise_lane(value, at, lane, place);
    default: return blend_lane(value, at, lane, place);
    }
}

vec4 run_step(int kind, int lanes, int at, vec4 pixel, ivec2 place) {
    rgb colour = rgb(pixel.r, pixel.g, pixel.b);
    if (kind == STEP_HSV || kind == STEP_LEVELS) {
        colour = kind == STEP_HSV ? step_hsv(colour, argument(at, 0), argument(at, 1), argument(at, 2))
                                  : step_levels(colour, argument(at, 0));
        return vec4(colour.r, colour.g, colour.b, pixel.a);
    }
    vec4 result = pixel;
    for (int lane = 0; lane < (kind == STEP_MATRIX ? 3 : lanes); lane++)
        result[lane] = step_lane(kind, at, pixel, lane, place);
    return result;
}

vec4 run_steps(vec4 pixel, ivec2 place) {
    for (int i = 0; i < this_pass.step_count; i++) {
        int at = this_pass.steps_at + i * STEP_WORDS;
        pixel = run_step(plan_int(at), plan_int(at + 1), plan_int(at + 2), pixel, place);
    }
    return pixel;
}
