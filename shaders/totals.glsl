// A workgroup gathers its tile's share of a reduction in workgroup memory, then adds it to the pass's totals.
#include "shaders/reduce.h"

shared uint totals[LANES * LEVELS];

int total_count() {
    switch (this_pass.reduce) {
    case REDUCE_NONE: return 0;
    case REDUCE_HISTOGRAM: return this_pass.reduce_lanes * LEVELS;
    case REDUCE_ORIENTATION: return 2 * ORIENTATION_BINS;
    default: return 2 * this_pass.reduce_lanes;
    }
}

void clear_totals() {
    for (int i = int(gl_LocalInvocationIndex); i < total_count(); i += GROUP_SIZE)
        totals[i] = 0u;
    barrier();
}

void add_to_sum(int sum, uint term) {
    if (atomicAdd(totals[2 * sum], term) + term < term)
        atomicAdd(totals[2 * sum + 1], 1u);
}

void reduce_pixel(vec4 pixel, ivec2 place) {
    if (this_pass.reduce == REDUCE_ORIENTATION) {
        vote ballot = orientation_vote(pixel.x, pixel.y, place.x, place.y, this_pass.width, this_pass.height);
        add_to_sum(ballot.bin, ballot.here);
        add_to_sum(ballot.bin + 1 < ORIENTATION_BINS ? ballot.bin + 1 : 0, ballot.next);
    } else if (this_pass.reduce != REDUCE_NONE) {
        for (int lane = 0; lane < this_pass.reduce_lanes; lane++) {
            float value = pixel[lane];
            real negated = -value;
            if (this_pass.reduce == REDUCE_MEAN) {
                add_to_sum(lane, mean_term(value));
            } else if (this_pass.reduce == REDUCE_HISTOGRAM) {
                atomicAdd(totals[lane * LEVELS + level_of(value)], 1u);
            } else {
                atomicMax(totals[2 * lane], range_key(negated));
                atomicMax(totals[2 * lane + 1], range_key(value));
            }
        }
    }
}

void publish_totals() {
    barrier();
    int first = plan_words + this_pass.totals_at;
    for (int i = int(gl_LocalInvocationIndex); i < total_count(); i += GROUP_SIZE) {
        uint total = totals[i];
        if (this_pass.reduce == REDUCE_RANGE) {
            atomicMax(memory[first + i], total);
        } else if (total != 0u && atomicAdd(memory[first + i], total) + total < total) {
            // Only the low word of a 64-bit sum can wrap.
            atomicAdd(memory[first + i + 1], 1u);
        }
    }
}
