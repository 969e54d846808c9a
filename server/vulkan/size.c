// What a plan takes of a batch: bytes, entries and work.
#include "server/vulkan/batch.h"

_Static_assert(sizeof(struct pass) == PASS_WORDS * 4 && sizeof(struct view) == VIEW_WORDS * 4,
               "shaders/batch.h counts these words");

enum {
    SURFACE_ALIGNMENT = 32, // a memory sector
    // Strips share the cost of finding their pass and of publishing totals.
    TALL_TILE_STRIPS = 4,
    // lavapipe silently ends an invocation's loops here. On any device more would leave a few workgroups
    // running alone for long, which the CPU does better.
    MAX_ITERATIONS = 65535,
    // Upper bounds on the loops of shaders/pass.glsl, each counted with the pass that leaves it.
    TILE_ITERATIONS = 64,
    STRIP_ITERATIONS = 160,
    STEP_ITERATIONS = 8,
    REFILL_ITERATIONS = 8,
    // Under a second on an integrated GPU, so a full batch is never taken for a hang.
    MAX_WORK = 1 << 29,
};

static size_t round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static int32_t divide_up(int32_t value, int32_t divisor) {
    return (value + divisor - 1) / divisor;
}

// The most source columns that lie under one strip.
static int32_t widest_span(const struct plan *plan, const struct pass *pass) {
    if (pass->read == READ_CONVOLVE)
        return STRIP_WIDTH + pass->column_taps;
    const union word *starts = plan->words + pass->columns_at;
    int32_t widest = 0;
    for (int32_t left = 0; left < pass->width; left += STRIP_WIDTH) {
        int32_t low = starts[left].i, high = low;
        for (int32_t x = left; x < left + STRIP_WIDTH && x < pass->width; x++) {
            low = starts[x].i < low ? starts[x].i : low;
            high = starts[x].i > high ? starts[x].i : high;
        }
        widest = high - low > widest ? high - low : widest;
    }
    return widest + pass->column_taps;
}

static uint64_t read_iterations(const struct plan *plan, const struct pass *pass) {
    switch (pass->read) {
    case READ_RESAMPLE:
    case READ_RESAMPLE_FIXED:
    case READ_CONVOLVE: {
        int32_t span = widest_span(plan, pass);
        uint64_t refills = (uint64_t)divide_up(span, COLUMNS_HELD) + 1;
        uint64_t down = (uint64_t)divide_up(span, STRIP_WIDTH) * ((uint64_t)pass->row_taps + 2);
        uint64_t across = pass->column_taps < COLUMNS_HELD ? pass->column_taps : COLUMNS_HELD;
        return down + refills * (across + REFILL_ITERATIONS);
    }
    case READ_PEAK: return (uint64_t)divide_up(pass->source_width, STRIP_WIDTH) + STRIP_WIDTH;
    default: return 0; // even a bicubic warp is within STRIP_ITERATIONS
    }
}

struct tiling tile_pass(const struct plan *plan, const struct pass *pass) {
    uint64_t strip =
        STRIP_ITERATIONS + STEP_ITERATIONS * (uint64_t)pass->step_count + read_iterations(plan, pass);
    int32_t strips = TILE_ITERATIONS + TALL_TILE_STRIPS * strip <= MAX_ITERATIONS ? TALL_TILE_STRIPS : 1;
    int32_t across = divide_up(pass->width, STRIP_WIDTH);
    return (struct tiling){.across = across,
                           .strips = strips,
                           .groups =
                               (uint32_t)across * (uint32_t)divide_up(pass->height, strips * STRIP_HEIGHT),
                           .iterations = TILE_ITERATIONS + (uint64_t)strips * strip};
}

size_t surface_bytes(const struct surface *surface) {
    size_t elements = (size_t)surface->width * (size_t)surface->height * (size_t)surface->channels;
    return round_up(elements * type_size(surface->type), SURFACE_ALIGNMENT);
}

size_t views_offset(const struct plan *plan) {
    return (size_t)plan->pass_count * RECORD_BYTES;
}

size_t words_offset(const struct plan *plan) {
    return views_offset(plan) + (size_t)plan->surface_count * sizeof(struct view);
}

size_t inputs_offset(const struct plan *plan) {
    return round_up(words_offset(plan) + (size_t)plan->word_count * sizeof(union word), SURFACE_ALIGNMENT);
}

bool measure_plan(const struct plan *plan, struct vulkan_size *size) {
    *size = (struct vulkan_size){.upload = inputs_offset(plan), .entries = (uint64_t)plan->angle_count};
    uint64_t *const by_role[] = {[SURFACE_INPUT] = &size->upload,
                                 [SURFACE_SCRATCH] = &size->scratch,
                                 [SURFACE_OUTPUT] = &size->readback};
    for (int32_t i = 0; i < plan->surface_count; i++)
        *by_role[plan->surfaces[i].role] += surface_bytes(&plan->surfaces[i]);
    size->upload = round_up(size->upload, RECORD_BYTES);

    bool bounded = true;
    for (const struct pass *pass = plan->passes; pass < plan->passes + plan->pass_count; pass++) {
        struct tiling tiling = tile_pass(plan, pass);
        bounded &= tiling.iterations <= MAX_ITERATIONS;
        size->work += tiling.groups * tiling.iterations;
        size->entries += pass->reduce == REDUCE_NONE ? 1 : 2;
    }
    return bounded;
}

size_t upload_end(const struct vulkan_size *used) {
    return round_up(HEADER_BYTES + used->upload + used->entries * ENTRY_WORDS * sizeof(uint32_t),
                    SURFACE_ALIGNMENT);
}

bool size_fits(const struct vulkan_size *size, size_t capacity) {
    return upload_end(size) + size->scratch + size->readback <= capacity && size->entries <= MAX_ENTRIES &&
           size->work <= MAX_WORK;
}

struct vulkan_size size_sum(const struct vulkan_size *a, const struct vulkan_size *b) {
    return (struct vulkan_size){a->upload + b->upload, a->scratch + b->scratch, a->readback + b->readback,
                                a->entries + b->entries, a->work + b->work};
}

bool batch_reserve(struct batch *batch, struct vulkan_task *task) {
    const struct vulkan_size *used = &batch->used;
    struct vulkan_size sum = size_sum(used, &task->size);
    if (!size_fits(&sum, batch->capacity))
        return false;
    task->batch = batch;
    task->place = (struct vulkan_size){.upload = HEADER_BYTES + used->upload,
                                       .scratch = used->scratch,
                                       .readback = batch->capacity - sum.readback,
                                       .entries = used->entries};
    batch->used = sum;
    return true;
}
