// Adds a strip to its pass's totals.
#include "shaders/reduce.h"
#include "server/cpu/kernels/run.h"

enum { TERMS_A_WORD = 256 };

static void add_wide(union word *total, uint64_t amount) {
    uint64_t sum = ((uint64_t)total[1].u << 32 | total[0].u) + amount;
    total[0].u = (uint32_t)sum;
    total[1].u = (uint32_t)(sum >> 32);
}

static void add_mean(const float *values, int count, union word *total) {
    for (int done = 0; done < count; done += TERMS_A_WORD) {
        // In two loops, since GCC vectorises neither half of the fused one.
        uint terms[TERMS_A_WORD], sum = 0;
        int length = lesser(count - done, TERMS_A_WORD);
        for (int i = 0; i < length; i++)
            terms[i] = mean_term(values[done + i]);
        FROM_MEMORY(terms);
        for (int i = 0; i < length; i++)
            sum += terms[i];
        add_wide(total, sum);
    }
}

static void add_range(const float *values, int count, union word *total) {
    uint least = UINT32_MAX, greatest = total[1].u;
    for (int i = 0; i < count; i++) {
        uint key = range_key(values[i]);
        least = key < least ? key : least;
        greatest = key > greatest ? key : greatest;
    }
    uint negated = range_key(-range_value(least));
    total[0].u = negated > total[0].u ? negated : total[0].u;
    total[1].u = greatest;
}

// Neighbours often share a level, so the lanes take turns: an increment then need not wait for the last.
FUNCTION void count_levels(const uint8_t *restrict levels, int lanes, int count,
                           union word *restrict totals) {
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < lanes; lane++)
            totals[lane * LEVELS + levels[lane * LANE_PITCH + i]].u++;
}

static void add_histograms(struct workspace *workspace, int lanes, int count, union word *totals) {
    uint8_t *restrict levels = (uint8_t *)workspace->indices;
    for (int lane = 0; lane < lanes; lane++) {
        const float *restrict values = workspace->pixels.lane[lane];
        for (int i = 0; i < whole_vectors(count); i++)
            levels[lane * LANE_PITCH + i] = (uint8_t)level_of(values[i]);
    }
    if (lanes == 3)
        count_levels(levels, 3, count, totals);
    else
        for (int lane = 0; lane < lanes; lane++)
            count_levels(levels + lane * LANE_PITCH, 1, count, totals + lane * LEVELS);
}

static void add_orientation(struct run *run, union word *totals) {
    int bins[TILE_WIDTH];
    uint here[TILE_WIDTH], next[TILE_WIDTH];
    uint64_t to_here[ORIENTATION_BINS] = {0}, to_next[ORIENTATION_BINS] = {0};
    int width = run->width, canvas_width = run->pass->width, canvas_height = run->pass->height;
    for (int row = 0; row < run->rows; row++) {
        const float *rightwards = run->workspace->pixels.lane[0] + row * width;
        for (int i = 0; i < width; i++) {
            vote cast = orientation_vote(rightwards[i], rightwards[LANE_PITCH + i], run->x + i, run->y + row,
                                         canvas_width, canvas_height);
            bins[i] = cast.bin;
            here[i] = cast.here;
            next[i] = cast.next;
        }
        for (int i = 0; i < width; i++) {
            to_here[bins[i]] += here[i];
            to_next[bins[i]] += next[i];
        }
    }
    for (int bin = 0; bin < ORIENTATION_BINS; bin++)
        add_wide(totals + 2 * bin, to_here[bin] + to_next[(bin + ORIENTATION_BINS - 1) % ORIENTATION_BINS]);
}

void reduce_strip(struct run *run) {
    const struct pass *pass = run->pass;
    union word *totals = run->words + pass->totals_at;
    int count = run->rows * run->width;
    if (pass->reduce == REDUCE_HISTOGRAM)
        add_histograms(run->workspace, pass->reduce_lanes, count, totals);
    else if (pass->reduce == REDUCE_ORIENTATION)
        add_orientation(run, totals);
    else
        for (int lane = 0; lane < pass->reduce_lanes; lane++)
            (pass->reduce == REDUCE_MEAN ? add_mean : add_range)(run->workspace->pixels.lane[lane], count,
                                                                 totals + 2 * lane);
}
