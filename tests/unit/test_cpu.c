// Every instruction set against the plain twin, on awkward sizes and strides, guard bytes included.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/cpu/blocks.h"
#include "server/cpu/cpu.h"
#include "tests/support/plain_pass.h"
#include "tests/support/random_graph.h"
#include "tests/support/suite.h"

enum { GUARD = 200, GUARD_BYTE = 0xa5 };

// Outputs begin at every alignment.
static struct augd_tensor guarded(struct arena *arena, const struct surface *surface, enum augd_layout layout,
                                  size_t shift) {
    struct augd_tensor tensor =
        tensor_packed(NULL, surface->type, surface->height, surface->width, surface->channels, layout);
    size_t size = tensor_bytes(&tensor) + shift + GUARD + GUARD;
    uint8_t *memory = arena_alloc(arena, size);
    memset(memory, GUARD_BYTE, size);
    tensor.data = memory + GUARD + shift;
    return tensor;
}

static struct job bind(struct arena *arena, const struct random_graph *drawn, size_t shift) {
    const struct compiled *compiled = &drawn->compiled;
    struct plan *plan = arena_copy(arena, &compiled->plan, sizeof *plan);
    plan->words = arena_copy(arena, plan->words, (size_t)plan->word_count * sizeof *plan->words);
    struct augd_tensor *inputs = arena_zeroed(arena, (size_t)compiled->input_count, sizeof *inputs);
    struct augd_tensor *outputs = arena_zeroed(arena, RANDOM_ROOTS, sizeof *outputs);
    for (int32_t i = 0; i < compiled->input_count; i++)
        inputs[i] = tensor_window(&drawn->images[compiled->inputs[i].sample], compiled->inputs[i].window);
    for (const struct surface *surface = plan->surfaces; surface < plan->surfaces + plan->surface_count;
         surface++)
        if (surface->role == SURFACE_OUTPUT)
            outputs[surface->index] = guarded(arena, surface, drawn->layout, shift);
    return (struct job){plan, inputs, outputs, arena_zeroed(arena, (size_t)plan->angle_count, sizeof(float))};
}

static void run_plain(struct arena *arena, const struct job *job) {
    const struct plan *plan = job->plan;
    struct augd_tensor *surfaces = arena_zeroed(arena, (size_t)plan->surface_count, sizeof *surfaces);
    for (int32_t i = 0; i < plan->surface_count; i++) {
        const struct surface *surface = &plan->surfaces[i];
        if (surface->role == SURFACE_SCRATCH)
            surfaces[i] = guarded(arena, surface, AUGD_HWC, 0);
        else
            surfaces[i] = (surface->role == SURFACE_INPUT ? job->inputs : job->outputs)[surface->index];
    }
    for (int32_t i = 0; i < plan->pass_count; i++)
        plain_pass(&plan->passes[i], plan->words, surfaces);
}

static bool same_results(const struct job *job, const struct job *plain, int32_t outputs) {
    for (int32_t i = 0; i < outputs; i++)
        if (memcmp((uint8_t *)job->outputs[i].data - GUARD, (uint8_t *)plain->outputs[i].data - GUARD,
                   tensor_bytes(&job->outputs[i]) + GUARD + GUARD) != 0)
            return false;
    for (int32_t i = 0; i < plain->plan->angle_count; i++)
        if (job->angles[i] != plain->plan->words[plain->plan->angles_at[i]].f)
            return false;
    return true;
}

static void check_graphs(uint64_t first_seed, int count, int32_t largest_side) {
    enum cpu_level best = cpu_best_level();
    struct cpu_engine *engines[CPU_AVX512 + 1] = {0};
    for (enum cpu_level level = CPU_BASELINE; level <= best; level++)
        engines[level] = cpu_create(level);
    struct arena arena = {0};
    for (uint64_t seed = first_seed; seed < first_seed + (uint64_t)count; seed++, arena_reset(&arena)) {
        struct random_graph *drawn = random_graph(&arena, seed, largest_side);
        struct job plain = bind(&arena, drawn, 0);
        run_plain(&arena, &plain);
        for (enum cpu_level level = CPU_BASELINE; level <= best; level++) {
            struct job job = bind(&arena, drawn, seed % 64 & (seed % 5 ? ~3u : ~0u));
            if (!cpu_run(engines[level], &job) || !same_results(&job, &plain, drawn->unit.root_count)) {
                plan_print(&drawn->compiled, stderr);
                ck_abort_msg("%s differs at seed %d", cpu_level_name(level), (int)seed);
            }
        }
    }
    arena_free(&arena);
    for (enum cpu_level level = CPU_BASELINE; level <= best; level++)
        cpu_destroy(engines[level]);
}

START_TEST(small_images_match_the_plain_twin) {
    check_graphs(0, 3000, 48);
}
END_TEST

START_TEST(images_of_many_strips_match_the_plain_twin) {
    check_graphs(10000, 150, 300);
}
END_TEST

// Random bits, so NaN and infinity too, that begin or end at a page which cannot be touched.
struct fenced {
    uint8_t *mapping;
    size_t size;
};

static struct fenced fence(struct augd_tensor *input, unsigned seed) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = tensor_bytes(input);
    size_t inside = (bytes + page - 1) / page * page, size = inside + 2 * page;
    uint8_t *mapping = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(mapping + page, inside, PROT_READ | PROT_WRITE), 0);
    uint8_t *data = mapping + page + (seed % 4 ? inside - bytes : 0);
    *input = tensor_packed(data, input->type, input->height, input->width, input->channels,
                           seed % 3 ? AUGD_HWC : AUGD_CHW);
    for (size_t i = 0; i < bytes; i++)
        data[i] = rand_r(&seed) % 3 ? (uint8_t)rand_r(&seed) : UINT8_MAX;
    return (struct fenced){mapping, size};
}

static void run_fenced(struct arena *arena, struct cpu_engine *engine, const struct random_graph *drawn,
                       unsigned seed) {
    struct job job = bind(arena, drawn, 0);
    size_t count = (size_t)drawn->compiled.input_count;
    struct augd_tensor *inputs = arena_copy(arena, job.inputs, count * sizeof *inputs);
    struct fenced *fences = arena_zeroed(arena, count, sizeof *fences);
    for (size_t i = 0; i < count; i++)
        fences[i] = fence(&inputs[i], seed);
    job.inputs = inputs;
    ck_assert(cpu_run(engine, &job));
    for (size_t i = 0; i < count; i++)
        munmap(fences[i].mapping, fences[i].size);
}

// A client may rewrite its pixels after they were checked, and its tensor may end where its memory does.
START_TEST(no_input_makes_a_kernel_leave_its_memory) {
    struct cpu_engine *engine = cpu_create(_i);
    struct arena arena = {0};
    for (unsigned seed = 0; seed < 1500; seed++, arena_reset(&arena))
        run_fenced(&arena, engine, random_graph(&arena, seed, seed % 20 ? 48 : 300), seed);
    arena_free(&arena);
    cpu_destroy(engine);
}
END_TEST

START_TEST(the_range_sees_every_value) {
    enum { HEIGHT = 3, WIDTH = 2500, CHANNELS = 3, COUNT = HEIGHT * WIDTH * CHANNELS };
    static float values[COUNT];
    for (enum cpu_level level = CPU_BASELINE; level <= cpu_best_level(); level++) {
        struct cpu_engine *engine = cpu_create(level);
        for (int at = COUNT - 1; at > 0; at -= 1013) {
            struct augd_tensor tensor =
                tensor_packed(values, AUGD_FLOAT32, HEIGHT, WIDTH, CHANNELS, at % 2 ? AUGD_HWC : AUGD_CHW);
            float low, high;
            values[0] = -3;
            values[at] = 7;
            ck_assert(cpu_value_range(engine, &tensor, &low, &high) && low == -3 && high == 7);
            values[at] = at % 3 ? NAN : -INFINITY;
            ck_assert(!cpu_value_range(engine, &tensor, &low, &high));
            values[at] = 0;
        }
        cpu_destroy(engine);
    }
}
END_TEST

START_TEST(blocks_are_reused_and_trimmed) {
    struct blocks blocks = {0};
    void *first = blocks_take(&blocks, 1 << 20);
    blocks_give(&blocks, first);
    ck_assert_ptr_eq(blocks_take(&blocks, 900 << 10), first);
    blocks_give(&blocks, first);
    for (size_t size = 1 << 20; size < 2 << 20; size += 1 << 12)
        blocks_give(&blocks, blocks_take(&blocks, size));
    ck_assert_uint_lt(blocks.spare_bytes, 3 << 20);
    blocks_trim(&blocks, 0);
    ck_assert_ptr_null(blocks.spare);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("cpu");
    TCase *cases = tcase_create("cpu");
    tcase_add_test(cases, small_images_match_the_plain_twin);
    tcase_add_test(cases, images_of_many_strips_match_the_plain_twin);
    tcase_add_loop_test(cases, no_input_makes_a_kernel_leave_its_memory, CPU_BASELINE, cpu_best_level() + 1);
    tcase_add_test(cases, the_range_sees_every_value);
    tcase_add_test(cases, blocks_are_reused_and_trimmed);
    suite_add_tcase(suite, cases);
    return suite;
}
