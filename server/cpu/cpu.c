#include "server/cpu/cpu.h"

#include <stdlib.h>
#include <string.h>

#include "server/cpu/kernels.h"
#include "shaders/reduce.h"

#ifdef __x86_64__
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 }; // MXCSR: as operands and as results
#endif

struct cpu_engine {
    struct workspace workspace;
    const struct kernels *kernels;
};

const char *cpu_level_name(enum cpu_level level) {
    static const char *const names[] = {"baseline", "avx2", "avx512"};
    return names[level];
}

static enum cpu_level machine_level(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return CPU_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        return CPU_AVX2;
#endif
    return CPU_BASELINE;
}

enum cpu_level cpu_best_level(void) {
    enum cpu_level best = machine_level();
    const char *asked = getenv("AUGD_CPU");
    for (enum cpu_level level = CPU_BASELINE; asked && level < best; level++)
        if (strcmp(asked, cpu_level_name(level)) == 0)
            return level;
    return best;
}

struct cpu_engine *cpu_create(enum cpu_level level) {
    static const struct kernels *const kernels[CPU_AVX512 + 1] = {
        &kernels_baseline,
#ifdef __x86_64__
        &kernels_avx2,
        &kernels_avx512,
#endif
    };
    struct cpu_engine *engine = aligned_alloc(alignof(struct cpu_engine), sizeof *engine);
    if (!engine)
        return NULL;
    memset(engine, 0, sizeof *engine);
    engine->kernels = kernels[level];
    return engine;
}

void cpu_trim(struct cpu_engine *engine, size_t keep) {
    blocks_trim(&engine->workspace.blocks, keep);
}

void cpu_destroy(struct cpu_engine *engine) {
    if (engine)
        cpu_trim(engine, 0);
    free(engine);
}

static struct augd_tensor scratch_tensor(const struct surface *surface, bool warped) {
    // Bytes are resampled and everything is warped a pixel at a time; the rest goes a plane at a time.
    bool interleaved = (warped || surface->type == AUGD_UINT8) && surface->channels <= LANES;
    return tensor_packed(NULL, surface->type, surface->height, surface->width, surface->channels,
                         interleaved ? AUGD_HWC : AUGD_CHW);
}

size_t cpu_working_bytes(const struct plan *plan) {
    size_t scratch = 0, repacked = 0;
    for (int32_t i = 0; i < plan->surface_count; i++) {
        struct augd_tensor tensor = scratch_tensor(&plan->surfaces[i], false);
        scratch += plan->surfaces[i].role == SURFACE_SCRATCH ? tensor_bytes(&tensor) : 0;
    }
    for (const struct pass *pass = plan->passes; pass < plan->passes + plan->pass_count; pass++) {
        if (pass->read != READ_WARP && pass->read != READ_RESAMPLE_FIXED)
            continue;
        size_t element = plan->surfaces[pass->source].type == AUGD_UINT8 ? 1 : sizeof(float);
        size_t bytes =
            (size_t)pass->source_width * (size_t)pass->source_height * (size_t)pass->read_lanes * element;
        repacked = bytes > repacked ? bytes : repacked;
    }
    return scratch + repacked;
}

static bool allocate_scratch(struct blocks *blocks, const struct surface *surface,
                             struct bound_surface *bound) {
    bound->tensor = scratch_tensor(surface, bound->warped);
    bound->tensor.data = blocks_take(blocks, tensor_bytes(&bound->tensor));
    return bound->tensor.data != NULL;
}

static void bind_surfaces(const struct job *job, struct bound_surface *bound) {
    const struct plan *plan = job->plan;
    for (int32_t i = 0; i < plan->surface_count; i++) {
        const struct surface *surface = &plan->surfaces[i];
        bound[i] = (struct bound_surface){.scratch = surface->role == SURFACE_SCRATCH};
        if (!bound[i].scratch)
            bound[i].tensor = (surface->role == SURFACE_INPUT ? job->inputs : job->outputs)[surface->index];
    }
    for (int32_t i = 0; i < plan->pass_count; i++) {
        const struct pass *pass = &plan->passes[i];
        if (pass->target != NO_SURFACE)
            bound[pass->target].last_pass = i;
        if (pass->read != READ_FILL)
            bound[pass->source].last_pass = i;
        if (pass->read == READ_WARP)
            bound[pass->source].warped = true;
        if (pass->read == READ_WARP && pass->displacement != NO_SURFACE)
            bound[pass->displacement].last_pass = i;
        const union word *step = plan->words + pass->steps_at;
        for (int32_t left = pass->step_count; left > 0; left--, step += STEP_WORDS)
            if (step[0].i == STEP_BLEND)
                bound[plan->words[step[2].i + 2].i].last_pass = i;
    }
}

static void release_scratch(struct blocks *blocks, struct bound_surface *bound, int32_t count, int32_t done) {
    for (int32_t i = 0; i < count; i++) {
        if (bound[i].scratch && bound[i].last_pass <= done) {
            blocks_give(blocks, bound[i].tensor.data);
            bound[i].tensor.data = NULL;
        }
    }
}

static bool run_passes(struct cpu_engine *engine, struct plan *plan, struct bound_surface *bound) {
    struct blocks *blocks = &engine->workspace.blocks;
    for (int32_t i = 0; i < plan->pass_count; i++) {
        const struct pass *pass = &plan->passes[i];
        struct bound_surface *target = pass->target == NO_SURFACE ? NULL : &bound[pass->target];
        if (target && target->scratch && !target->tensor.data &&
            !allocate_scratch(blocks, &plan->surfaces[pass->target], target))
            return false;
        if (!engine->kernels->run_pass(&engine->workspace, pass, plan->words, bound))
            return false;
        for (int lane = 0; pass->reduce != REDUCE_NONE && lane < pass->reduce_lanes; lane++)
            finish_reduction(plan->words, pass->reduce, lane, pass->reduce_lanes, pass->totals_at,
                             pass->finish_at, pass->result_at, (uint)pass->width * (uint)pass->height);
        release_scratch(blocks, bound, plan->surface_count, i);
    }
    return true;
}

bool cpu_run(struct cpu_engine *engine, const struct job *job) {
    struct plan *plan = job->plan;
    struct blocks *blocks = &engine->workspace.blocks;
    struct bound_surface *bound = blocks_take(blocks, (size_t)plan->surface_count * sizeof *bound);
    if (!bound)
        return false;
    bind_surfaces(job, bound);
#ifdef __x86_64__
    // Denormals change no result but are slow. The thread's other work keeps its own mode.
    unsigned int mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_DENORMALS);
#endif
    bool done = run_passes(engine, plan, bound);
#ifdef __x86_64__
    _mm_setcsr(mode);
    _mm_sfence(); // streamed stores are ordered by nothing else
#endif
    for (int32_t i = 0; i < plan->angle_count; i++)
        job->angles[i] = plan->words[plan->angles_at[i]].f;
    release_scratch(blocks, bound, plan->surface_count, plan->pass_count);
    blocks_give(blocks, bound);
    return done;
}

bool cpu_value_range(struct cpu_engine *engine, const struct augd_tensor *tensor, float *low, float *high) {
    return engine->kernels->value_range(&engine->workspace, tensor, low, high);
}
