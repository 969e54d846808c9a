// Runs jobs on Vulkan and compares them with every level of the CPU engine. Failures are libcheck's.
#pragma once

#include <pthread.h>

#include "server/plan/compile.h"
#include "server/vulkan/vulkan.h"

// A checked fixture: devices opened between the two run under the validation layer, synchronisation
// included, and the second fails the test if the layer reported anything.
void validation_begin(void);
void validation_end(void);

// Any number of threads may run tasks on one of these.
struct test_device {
    struct vulkan_engine *engine;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    uint64_t changes;
    bool wrong_reference; // makes the self-test fail
};

// Opens the default device, or the one that $AUGD_TEST_DEVICE names.
bool test_device_open(struct test_device *device, size_t memory, const char *fault, struct augd_error *error);
void test_device_close(struct test_device *device);
struct vulkan_counts test_device_counts(const struct test_device *device);

struct test_job {
    struct vulkan_task task;
    const struct compiled *compiled;
    bool finished, done; // `done` is false if the device failed or was down
};

// Binds a plan to windows of `images` (by sample) and to new outputs.
struct test_job *test_job_create(struct arena *arena, struct compiled *compiled,
                                 const struct augd_tensor *images, enum augd_layout layout);
// Compiles nodes of one image, and binds them likewise.
struct test_job *test_job_compile(struct arena *arena, const node_ref *nodes, int32_t count,
                                  enum augd_type type, const struct augd_tensor *image);
// Stages jobs, which must fit, `chunk` at a time and collects them all.
void test_device_run(struct test_device *device, struct test_job *const *jobs, size_t count, size_t chunk);
// Whether every CPU level gives the job's bytes and angles. If not, prints the first difference and the plan.
bool matches_cpu(const struct test_job *job);
