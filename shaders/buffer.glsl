// A batch's buffer, and the pass in it that this workgroup serves. Every shader begins with this file.
#extension GL_EXT_spirv_intrinsics : require
#extension GL_EXT_control_flow_attributes : require

#include "shaders/batch.h"
#include "shaders/convert.h"

// RoundingModeRTE and SignedZeroInfNanPreserve for 32-bit floats, each with its capability.
spirv_execution_mode(capabilities = [4467], 4462, 32);
spirv_execution_mode(capabilities = [4466], 4461, 32);

layout(std430, binding = 0) buffer Words {
    uint memory[];
};
layout(std430, binding = 0) readonly buffer Records {
    record records[];
};
layout(push_constant) uniform Constants {
    dispatch_constants dispatch;
};

pass this_pass;
int plan_words, plan_views, tiles_across, strips;

uint word_uint(int words, int at) {
    return memory[words + at];
}

void set_word_uint(int words, int at, uint value) {
    memory[words + at] = value;
}

int plan_int(int at) {
    return int(word_uint(plan_words, at));
}

float plan_float(int at) {
    return word_float(plan_words, at);
}

// Returns which of its pass's tiles this workgroup has, or -1 if it only fills out the dispatch's grid.
int find_pass() {
    int group = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
    int low = 0;
    int high = dispatch.entry_count - 1;
    while (low < high) {
        int middle = (low + high + 1) >> 1;
        bool begun = int(memory[dispatch.entries_at + middle * ENTRY_WORDS + 1]) <= group;
        low = begun ? middle : low;
        high = begun ? high : middle - 1;
    }
    int entry = dispatch.entries_at + low * ENTRY_WORDS;
    uint index = memory[entry];
    this_pass = records[index].planned;
    plan_words = records[index].words_at;
    plan_views = records[index].views_at;
    tiles_across = records[index].tiles_across;
    strips = records[index].strips;
    return group < dispatch.group_count ? group - int(memory[entry + 1]) : -1;
}
