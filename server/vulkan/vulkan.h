// The Vulkan engine: runs jobs from any number of threads in shared batches on one device.
//
// A worker checks a job with vulkan_fits() and copies it in with vulkan_stage(). An idle device starts at
// once; a busy one gathers what arrives meanwhile into one batch. The engine hands the tasks back through
// `finished`, and workers copy the results out with vulkan_collect(). A lost or hung device fails its
// tasks, and the engine re-creates it with back-off. Calls are safe from any thread, and only
// vulkan_list(), vulkan_open() and vulkan_close() wait for a device.
#pragma once

#include <stdbool.h>

#include "server/plan/plan.h"

enum { VULKAN_MAX_DEVICES = 32 };

struct vulkan_identity {
    char name[256];
    int32_t index;
    bool software, discrete;
};

// Returns how many devices there are. Leaves no driver loaded. Call it once, before vulkan_open().
int vulkan_list(struct vulkan_identity devices[VULKAN_MAX_DEVICES]);
// `wanted` is an index or part of a name, in any case. NULL picks a discrete card, else an integrated one,
// else a software device (which the caller may then turn down). Returns NULL when there is no such device.
const struct vulkan_identity *vulkan_choose(const struct vulkan_identity *devices, int count,
                                            const char *wanted, struct augd_error *error);

// What a job takes of a batch.
struct vulkan_size {
    uint64_t upload, scratch, readback; // bytes
    uint64_t entries;                   // passes, reductions to finish and angles
    uint64_t work;                      // shader loop iterations, summed over workgroups
};

// The caller owns a task. It and all that its job points to stay valid from staging until collected.
struct vulkan_task {
    struct job job; // its plan is left as it is, so the CPU engine can redo it
    void *owner;
    struct vulkan_task *next; // links the list that `finished` receives

    struct vulkan_size size, place; // the engine's, as is `batch`
    struct batch *batch;
};

// The checked Vulkan calls that one batch makes: "lose:1" to "lose:11" reach every call site in use.
enum { VULKAN_CALLS_PER_BATCH = 11 };

struct vulkan_options {
    const struct vulkan_identity *device;
    size_t memory; // of the device, reserved at once; as much host memory is mapped for staging

    // The self-test's reference: runs a job on the CPU. Called in vulkan_open(), and on an engine thread
    // whenever the device is re-created.
    bool (*reference)(void *context, const struct job *job);
    // Hands over a batch's tasks, done or failed. Their batch stays taken until each is collected, so
    // collect before starting other work. Read `next` before collecting a task.
    void (*finished)(void *context, struct vulkan_task *tasks);
    // After vulkan_stage() has left tasks: there is room again, or the device is down. May be NULL.
    // This and `finished` come from any thread, even from inside vulkan_collect(), and must not block.
    void (*changed)(void *context);
    void *context;

    // For tests. One fault, or NULL: "open:N" fails the Nth checked call of vulkan_open(), "lose:N" the Nth
    // after it; the Nth batch after it never ends with "hang:N", and loses its results with "silent:N".
    const char *fault;
};

// Creates the device, warms its shaders and runs the self-test. On failure `error` says why.
struct vulkan_engine *vulkan_open(const struct vulkan_options *options, struct augd_error *error);
// Every staged task must have been collected.
void vulkan_close(struct vulkan_engine *engine);

// Sets task->size. False if the job is too big for this device, ever: run it on the CPU.
bool vulkan_fits(const struct vulkan_engine *engine, struct vulkan_task *task);
// Copies in as many of these fitting tasks, from the first, as there is room for, and returns how many.
// They may reach `finished` before this returns.
size_t vulkan_stage(struct vulkan_engine *engine, struct vulkan_task *const *tasks, size_t count);
// Copies a finished task's outputs and angles out. False if the device failed: redo the job on the CPU.
bool vulkan_collect(struct vulkan_engine *engine, struct vulkan_task *task);
// False from a loss until the device is back; vulkan_stage() takes nothing meanwhile.
bool vulkan_is_up(const struct vulkan_engine *engine);

struct vulkan_counts {
    uint64_t batches, submissions, jobs, dispatches, barriers;
    uint64_t bytes_uploaded, bytes_read_back;
    uint64_t upload_ns, compute_ns, readback_ns; // by the device's clock
    uint64_t losses;
};

struct vulkan_status {
    struct vulkan_identity device;
    struct vulkan_counts counts; // since vulkan_open(), without self-tests
    bool up;
    struct augd_error last_failure; // AUGD_OK if there has been none
    char description[3072];         // lines of text: driver, queues, memory types, memfd import, export
};

void vulkan_get_status(struct vulkan_engine *engine, struct vulkan_status *status);
// What one batch of these plans would count, times aside. Needs no device. False when memory runs out.
bool vulkan_count_plans(const struct plan *const *plans, size_t count, struct vulkan_counts *counts);
