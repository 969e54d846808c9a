// The CPU engine: runs a plan on the calling thread.
#pragma once

#include <stdbool.h>

#include "server/plan/plan.h"

enum cpu_level { CPU_BASELINE, CPU_AVX2, CPU_AVX512 };

// The best level that this machine has; $AUGD_CPU (baseline, avx2 or avx512) lowers it.
enum cpu_level cpu_best_level(void);
const char *cpu_level_name(enum cpu_level level);

// One thread's kernels and working memory. NULL when memory runs out.
struct cpu_engine *cpu_create(enum cpu_level level);
void cpu_destroy(struct cpu_engine *engine);

// The working memory that cpu_run() takes for this plan, at most.
size_t cpu_working_bytes(const struct plan *plan);
// Blocks until the outputs are written; false when memory runs out.
bool cpu_run(struct cpu_engine *engine, const struct job *job);
// Working memory is kept for the next run, since fresh pages cost more than the work. This frees all but
// `keep` bytes.
void cpu_trim(struct cpu_engine *engine, size_t keep);

// The least and greatest value of a tensor of any type; false if it holds NaN or anything beyond float32.
bool cpu_value_range(struct cpu_engine *engine, const struct augd_tensor *tensor, float *low, float *high);
