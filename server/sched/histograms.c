// peak_angles as work: a unit is a run of rows.
#include <math.h>

#include "proto/error.h"
#include "server/sched/work.h"

enum { UNIT_VALUES = 1 << 16, NS_PER_VALUE = 2 };

static bool check_values(const struct histograms *histograms, struct augd_error *error) {
    for (size_t i = 0; i < histograms->rows * histograms->bins; i++)
        if (!isfinite(histograms->values[i]))
            return fail(error, AUGD_BAD_SAMPLE, "histogram %zu holds NaN or infinity", i / histograms->bins);
    return true;
}

bool draw_histograms(struct work *work, struct augd_error *error) {
    const struct histograms *histograms = work->asked.histograms;
    if (histograms->bins < 1 || histograms->bins > LIMIT_SIDE)
        return fail(error, histograms->bins ? AUGD_OVER_LIMIT : AUGD_BAD_REQUEST,
                    "a histogram has 1 to %d bins, not %zu", LIMIT_SIDE, histograms->bins);
    if (!check_values(histograms, error))
        return false;
    size_t most = UNIT_VALUES / histograms->bins < LIMIT_SIDE ? UNIT_VALUES / histograms->bins : LIMIT_SIDE;
    work->units = arena_alloc(&work->arena, (histograms->rows / most + 1) * sizeof *work->units);
    if (!work->units)
        return fail_no_memory(error);
    for (size_t first = 0; first < histograms->rows; first += most) {
        size_t rows = histograms->rows - first < most ? histograms->rows - first : most;
        int64_t ns = (int64_t)(rows * histograms->bins) * NS_PER_VALUE;
        work->units[work->unit_count++] = (struct work_unit){
            .first = (int32_t)first, .count = (int32_t)rows, .engine_ns = ns, .cost_ns = ns};
    }
    // No more than the input, which was admitted.
    work->output_bytes = histograms->rows * sizeof(float);
    return true;
}

bool histograms_prepare(const struct work *work, const struct work_unit *unit, struct arena *arena,
                        struct run *run) {
    const struct histograms *histograms = work->asked.histograms;
    int32_t bins = (int32_t)histograms->bins;
    *run = (struct run){.unit = unit};
    struct augd_tensor *tensors = arena_alloc(arena, 2 * sizeof *tensors);
    if (!tensors || !plan_peak_angles(unit->count, bins, AUGD_FLOAT32, arena, &run->compiled.plan))
        return false;
    float *rows = (float *)histograms->values + unit->first * histograms->bins;
    tensors[0] = tensor_packed(rows, AUGD_FLOAT32, unit->count, bins, 1, AUGD_HWC);
    tensors[1] =
        tensor_packed((float *)work->memory.base + unit->first, AUGD_FLOAT32, unit->count, 1, 1, AUGD_HWC);
    run->job = (struct job){.plan = &run->compiled.plan, .inputs = &tensors[0], .outputs = &tensors[1]};
    return true;
}
