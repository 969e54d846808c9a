#version 450
// Turns totals into the arguments of later passes: a workgroup for each pass, an invocation for each lane.
#extension GL_GOOGLE_include_directive : require
#include "shaders/buffer.glsl"
#include "shaders/reduce.h"

layout(local_size_x = LANES) in;

void main() {
    int lane = int(gl_LocalInvocationID.x);
    if (find_pass() >= 0 && lane < this_pass.reduce_lanes)
        finish_reduction(plan_words, this_pass.reduce, lane, this_pass.reduce_lanes, this_pass.totals_at,
                         this_pass.finish_at, this_pass.result_at, uint(this_pass.width * this_pass.height));
}
