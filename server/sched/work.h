// What an order computes, with nothing of queues, locks or devices in it.
//
// One thread draws the work and places its outputs. After that any thread may run any unit, once.
#pragma once

#include "proto/error.h"
#include "server/cpu/cpu.h"
#include "server/decode/decode.h"
#include "server/plan/targets.h"
#include "server/sched/recipes.h"

enum { BATCH_ALIGNMENT = 64 }; // a cache line, and the widest vector

static inline size_t round_up(size_t offset, size_t power_of_two) {
    return (offset + power_of_two - 1) & ~(power_of_two - 1);
}

// A fifth of --memory, given the quarter that any other reservation may be.
static inline size_t largest_working(size_t largest) {
    return largest / 5 * 4;
}

// One thread's own.
struct tools {
    struct cpu_engine *cpu;
    struct decoder *decoder;
    struct recipes recipes;
    size_t kept_bytes; // of working memory between units
};

enum part { PART_IMAGE, PART_MASK, PART_COUNT };

struct work_sample {
    const struct augd_error *error;
    bool for_partner;                   // the error is that of a sample that it mixes with
    struct image_info info[PART_COUNT]; // of a tensor too; no channels for a part that is not there
    bool clamps;                        // its recipe does
    const char *record;                 // the drawn recipe
    struct augd_output *views;
    node_ref *masks; // one a view
};

// What is compiled and run together: one sample, two that mix with each other, or some rows of histograms.
struct work_unit {
    int32_t first, partner; // the first row, or the samples
    int32_t count;          // of rows or samples
    int32_t root_count;     // 0 if the draw failed it
    const struct root *roots;
    int64_t engine_ns, cost_ns; // estimates for one core: the plan alone, and with decoding
    size_t decoded_bytes, working_bytes;
};

struct work {
    struct submission asked;
    struct arena arena;
    struct work_sample *samples;
    struct drawn_sample *drawn;
    bool mixes;
    bool measures; // some sample has a float image or an int32 mask, whose range its plan needs

    struct work_unit *units;
    int32_t unit_count;
    size_t output_bytes;
    struct output_memory memory;
};

static inline int32_t unit_member(const struct work_unit *unit, int32_t index) {
    return index ? unit->partner : unit->first;
}

// draw.c and histograms.c. They fill all but `memory`. No reservation will be above `largest`. If the arena
// has refused memory, the result is of no use.
bool draw_request(struct work *work, struct tools *tools, size_t largest, struct augd_error *error);
bool draw_histograms(struct work *work, struct augd_error *error);

// units.c: the end of draw_request().
bool units_build(struct work *work, size_t largest, struct augd_error *error);
// Points the outputs into `memory`.
void units_place(struct work *work);

// samples.c
// Marks a sample as failed, unless it has already. Returns false.
bool sample_fail(struct work_sample *sample, const struct augd_error *error, struct arena *arena);
bool sample_fail_with_partner(struct work_sample *sample, int32_t partner, const struct augd_error *error,
                              struct arena *arena);
// Fills the sample's `info` from its headers and checks what they show.
bool sample_probe(const struct augd_request *request, int32_t index, struct work_sample *sample,
                  struct augd_error *error);
// Finds the ranges that a plan needs, indexed by part, and checks a float image's.
bool sample_measure(const struct work *work, int32_t index, struct tools *tools,
                    struct value_range *const ranges[PART_COUNT], struct augd_error *error);
// Gives a window of a sample's image or mask. An empty window only checks it.
bool sample_read(const struct work *work, const struct plan_input *input, struct tools *tools,
                 struct decoded *pixels, struct augd_error *error);

// run.c: a unit on its way through an engine.
struct run {
    const struct work_unit *unit;
    struct compiled compiled;
    struct decoded *inputs;
    struct job job;
};

struct run_context {
    struct work *work;
    struct tools *tools;
    struct arena *scratch;                  // may be reset when its runs have ended
    struct arena *results;                  // stays until their samples are answered
    struct value_range *ranges[PART_COUNT]; // from run_context_init()
};

bool run_context_init(struct run_context *context, struct arena *arena);
// After false from either, the unit's samples have failed and the run is over.
bool run_compile(const struct run_context *context, const struct work_unit *unit, struct run *run);
bool run_prepare(const struct run_context *context, const struct work_unit *unit, struct run *run);
// Either ends a prepared run: the first without an engine, the second after one. It returns how many of the
// unit's samples failed.
void run_release(const struct run_context *context, struct run *run);
int32_t run_finish(const struct run_context *context, struct run *run);

// histograms.c: run_prepare() for rows of histograms. False when memory runs out.
bool histograms_prepare(const struct work *work, const struct work_unit *unit, struct arena *arena,
                        struct run *run);

// outcomes.c: describes a finished sample; false when memory runs out.
bool outcome_describe(const struct work *work, int32_t index, struct arena *arena,
                      struct augd_outcome *outcome);

// explain.c: JSON text for drawn work, to be freed; NULL on failure.
char *explain_work(struct work *work, struct tools *tools, size_t largest, struct augd_error *error);
