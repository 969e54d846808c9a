#include "tests/support/engines.h"

#include <check.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/cpu/cpu.h"

enum { GUARD_BYTES = 16, GUARD = 0xa5, MAX_CHUNK = 1024 };

// The layer never frees its record of submissions.
// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libVkLayer_khronos_validation.so";
}
// NOLINTEND(bugprone-reserved-identifier)

// The layer writes to standard output.
static FILE *layer_output;
static int saved_stdout;

void validation_begin(void) {
    // Kept loaded, so that the suppressions can still name it at exit.
    ck_assert_msg(dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY),
                  "the validation layer is not installed");
    setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", 1);
    setenv("VK_LAYER_SETTINGS_PATH", "tests/support/vk_layer_settings.txt", 1);
    layer_output = tmpfile();
    ck_assert_ptr_nonnull(layer_output);
    fflush(stdout);
    saved_stdout = dup(STDOUT_FILENO);
    dup2(fileno(layer_output), STDOUT_FILENO);
}

void validation_end(void) {
    fflush(stdout);
    dup2(saved_stdout, STDOUT_FILENO);
    close(saved_stdout);
    unsetenv("VK_INSTANCE_LAYERS");
    rewind(layer_output);
    bool active = false;
    for (char line[2000]; fgets(line, sizeof line, layer_output);) {
        active |= strstr(line, "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION") != NULL;
        ck_assert_msg(!strstr(line, "Validation Error") && !strstr(line, "Validation Warning"), "%s", line);
    }
    fclose(layer_output);
    ck_assert_msg(active, "the validation layer did not run with synchronisation checks");
}

static bool run_on_cpu(enum cpu_level level, const struct job *job) {
    struct cpu_engine *engine = cpu_create(level);
    bool ran = engine && cpu_run(engine, job);
    cpu_destroy(engine);
    return ran;
}

static bool reference(void *context, const struct job *job) {
    const struct test_device *device = context;
    bool ran = run_on_cpu(CPU_BASELINE, job);
    *(uint8_t *)job->outputs[0].data ^= device->wrong_reference;
    return ran;
}

static void on_finished(void *context, struct vulkan_task *tasks) {
    struct test_device *device = context;
    pthread_mutex_lock(&device->lock);
    for (; tasks; tasks = tasks->next)
        ((struct test_job *)tasks->owner)->finished = true;
    device->changes++;
    pthread_cond_broadcast(&device->wake);
    pthread_mutex_unlock(&device->lock);
}

static void on_changed(void *context) {
    on_finished(context, NULL);
}

bool test_device_open(struct test_device *device, size_t memory, const char *fault,
                      struct augd_error *error) {
    static struct vulkan_identity devices[VULKAN_MAX_DEVICES];
    static int count;
    count = count ? count : vulkan_list(devices);
    struct vulkan_options options = {.device =
                                         vulkan_choose(devices, count, getenv("AUGD_TEST_DEVICE"), error),
                                     .memory = memory,
                                     .reference = reference,
                                     .finished = on_finished,
                                     .changed = on_changed,
                                     .context = device,
                                     .fault = fault};
    ck_assert_msg(options.device, "%s", error->message);
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->wake, NULL);
    device->engine = vulkan_open(&options, error);
    return device->engine != NULL;
}

void test_device_close(struct test_device *device) {
    vulkan_close(device->engine);
    pthread_cond_destroy(&device->wake);
    pthread_mutex_destroy(&device->lock);
}

struct vulkan_counts test_device_counts(const struct test_device *device) {
    struct vulkan_status status;
    vulkan_get_status(device->engine, &status);
    return status.counts;
}

static void *allocate(struct arena *arena, size_t size) {
    void *memory = arena_zeroed(arena, 1, size + 1);
    if (!memory)
        abort();
    return memory;
}

// Gives the job outputs and angles of its own, with guard bytes after each output.
static void add_outputs(struct arena *arena, struct job *job, const struct augd_tensor *like,
                        enum augd_layout layout) {
    const struct plan *plan = job->plan;
    struct augd_tensor *outputs = allocate(arena, (size_t)plan->surface_count * sizeof *outputs);
    for (const struct surface *surface = plan->surfaces; surface < plan->surfaces + plan->surface_count;
         surface++) {
        if (surface->role != SURFACE_OUTPUT)
            continue;
        struct augd_tensor *output = &outputs[surface->index];
        *output = like ? like[surface->index]
                       : tensor_packed(NULL, surface->type, surface->height, surface->width,
                                       surface->channels, layout);
        size_t bytes = tensor_bytes(output) + GUARD_BYTES;
        output->data = memset(allocate(arena, bytes), GUARD, bytes);
    }
    job->outputs = outputs;
    job->angles = allocate(arena, (size_t)plan->angle_count * sizeof *job->angles);
}

struct test_job *test_job_create(struct arena *arena, struct compiled *compiled,
                                 const struct augd_tensor *images, enum augd_layout layout) {
    struct augd_tensor *inputs = allocate(arena, (size_t)compiled->input_count * sizeof *inputs);
    for (int32_t i = 0; i < compiled->input_count; i++)
        inputs[i] = tensor_window(&images[compiled->inputs[i].sample], compiled->inputs[i].window);
    struct test_job *job = allocate(arena, sizeof *job);
    job->task = (struct vulkan_task){.job = {.plan = &compiled->plan, .inputs = inputs}, .owner = job};
    job->compiled = compiled;
    add_outputs(arena, &job->task.job, NULL, layout);
    return job;
}

struct test_job *test_job_compile(struct arena *arena, const node_ref *nodes, int32_t count,
                                  enum augd_type type, const struct augd_tensor *image) {
    struct root *roots = allocate(arena, (size_t)count * sizeof *roots);
    for (int32_t i = 0; i < count; i++)
        roots[i] = (struct root){nodes[i], type};
    struct compiled *compiled = allocate(arena, sizeof *compiled);
    struct augd_error error;
    ck_assert_msg(plan_compile(&(struct unit){.roots = roots, .root_count = count}, arena, compiled, &error),
                  "%s", error.message);
    return test_job_create(arena, compiled, image, AUGD_CHW);
}

static size_t stage_chunk(struct test_device *device, struct test_job *const *jobs, size_t count) {
    struct vulkan_task *tasks[MAX_CHUNK];
    count = count < MAX_CHUNK ? count : MAX_CHUNK;
    for (size_t i = 0; i < count; i++) {
        tasks[i] = &jobs[i]->task;
        jobs[i]->finished = jobs[i]->done = false;
        if (!vulkan_fits(device->engine, tasks[i]))
            ck_abort_msg("a job does not fit the device");
    }
    return vulkan_stage(device->engine, tasks, count);
}

void test_device_run(struct test_device *device, struct test_job *const *jobs, size_t count, size_t chunk) {
    size_t staged = 0, collected = 0;
    while (collected < count) {
        pthread_mutex_lock(&device->lock);
        uint64_t seen = device->changes;
        bool ready = collected < staged && jobs[collected]->finished;
        pthread_mutex_unlock(&device->lock);
        if (ready) {
            jobs[collected]->done = vulkan_collect(device->engine, &jobs[collected]->task);
            collected++;
            continue;
        }
        size_t taken = stage_chunk(device, jobs + staged, count - staged < chunk ? count - staged : chunk);
        staged += taken;
        if (collected == staged && !vulkan_is_up(device->engine))
            return;
        pthread_mutex_lock(&device->lock);
        while (taken == 0 && device->changes == seen)
            pthread_cond_wait(&device->wake, &device->lock);
        pthread_mutex_unlock(&device->lock);
    }
}

static bool same_bytes(const void *vulkan, const void *cpu, size_t size, const char *what, int32_t index) {
    if (memcmp(vulkan, cpu, size) == 0)
        return true;
    const uint8_t *ours = vulkan, *theirs = cpu;
    size_t at = 0;
    while (ours[at] == theirs[at])
        at++;
    fprintf(stderr, "%s %d, byte %zu of %zu: Vulkan has %02x and the CPU %02x\n", what, index, at, size,
            ours[at], theirs[at]);
    return false;
}

static bool matches_level(const struct job *job, enum cpu_level level, struct arena *arena) {
    struct plan plan = *job->plan;
    size_t word_bytes = (size_t)plan.word_count * sizeof *plan.words;
    plan.words = word_bytes ? arena_copy(arena, plan.words, word_bytes) : NULL;
    struct job twin = {.plan = &plan, .inputs = job->inputs};
    add_outputs(arena, &twin, job->outputs, AUGD_CHW);
    bool same = run_on_cpu(level, &twin) &&
                same_bytes(job->angles, twin.angles, (size_t)plan.angle_count * sizeof(float), "angles", 0);
    for (int32_t i = 0; same && i < plan.surface_count; i++) {
        int32_t index = plan.surfaces[i].index;
        same = plan.surfaces[i].role != SURFACE_OUTPUT ||
               same_bytes(job->outputs[index].data, twin.outputs[index].data,
                          tensor_bytes(&job->outputs[index]) + GUARD_BYTES, "output", index);
    }
    if (!same)
        fprintf(stderr, "at CPU level %s\n", cpu_level_name(level));
    return same;
}

bool matches_cpu(const struct test_job *job) {
    bool same = true;
    for (enum cpu_level level = CPU_BASELINE; same && level <= cpu_best_level(); level++) {
        struct arena arena = {0};
        same = matches_level(&job->task.job, level, &arena);
        arena_free(&arena);
    }
    if (!same)
        plan_print(job->compiled, stderr);
    return same;
}
