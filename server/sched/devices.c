#include "server/sched/devices.h"

#include <stdlib.h>

#include "proto/error.h"
#include "server/base/log.h"
#include "server/sched/work.h"

enum {
    RATE_MEMORY = 8, // measurements, roughly
    // A device's queue is first come, first served, so what is in it delays every client.
    LONGEST_BACKLOG_NS = 20000000,
    // But it always takes enough chunks to fill the batches that overlap.
    FEWEST_CHUNKS = 8,
    // An idle device gets work this often whatever its rate, which may date from a neighbour's busy spell.
    STALE_RATE_NS = 100000000,
};

void rate_add(struct rate *rate, struct rate measured) {
    if (!measured.estimated_ns)
        return;
    rate->taken_ns += measured.taken_ns - rate->taken_ns / RATE_MEMORY;
    rate->estimated_ns += measured.estimated_ns - rate->estimated_ns / RATE_MEMORY;
}

static int64_t time_at(const struct rate *rate, int64_t estimated_ns) {
    if (!rate->estimated_ns)
        return estimated_ns;
    return (int64_t)((double)estimated_ns * (double)rate->taken_ns / (double)rate->estimated_ns);
}

int64_t device_time(const struct device *device, int64_t estimated_ns) {
    return time_at(&device->rate, estimated_ns);
}

static bool is_up(const struct device *device) {
    return device->engine && vulkan_is_up(device->engine);
}

static bool is_full(const struct device *device) {
    return device->held_up ||
           (device->chunks >= FEWEST_CHUNKS && device_time(device, device->backlog_ns) > LONGEST_BACKLOG_NS);
}

bool devices_are_full(const struct devices *devices) {
    bool any_up = false;
    for (int i = 0; devices->engine == ENGINE_VULKAN && i < devices->count; i++) {
        if (!is_up(&devices->list[i]))
            continue;
        if (!is_full(&devices->list[i]))
            return false;
        any_up = true;
    }
    return any_up;
}

struct device *devices_choose(const struct devices *devices, int64_t chunk_ns, int64_t waiting_ns,
                              int64_t now_ns) {
    struct device *soonest = NULL;
    int64_t soonest_ns = INT64_MAX;
    for (int i = 0; i < devices->count; i++) {
        struct device *device = &devices->list[i];
        if (!is_up(device) || (devices->engine != ENGINE_VULKAN && is_full(device)))
            continue;
        if (!device->chunks && now_ns - device->landed_ns > STALE_RATE_NS)
            return device;
        int64_t done_ns = device_time(device, device->backlog_ns + chunk_ns);
        if (!soonest || (is_full(soonest) == is_full(device) ? done_ns < soonest_ns : is_full(soonest))) {
            soonest = device;
            soonest_ns = done_ns;
        }
    }
    // On the CPU the last of the waiting work would end only when every worker has done its part.
    int64_t part_ns = waiting_ns / devices->threads;
    int64_t cpu_ns = time_at(&devices->cpu, part_ns > chunk_ns ? part_ns : chunk_ns);
    return devices->engine == ENGINE_VULKAN || soonest_ns <= cpu_ns ? soonest : NULL;
}

static bool run_reference(void *context, const struct job *job) {
    struct device *device = context;
    return cpu_run(device->reference, job);
}

static void add_device(struct devices *devices, const struct vulkan_identity *identity) {
    for (int i = 0; i < devices->count; i++)
        if (devices->list[i].identity.index == identity->index)
            return;
    struct device *device = &devices->list[devices->count++];
    device->identity = *identity;
    STAILQ_INIT(&device->parked);
}

static bool choose_devices(struct devices *devices, const struct sched_config *config,
                           struct augd_error *error) {
    struct vulkan_identity present[VULKAN_MAX_DEVICES];
    int count = vulkan_list(present);
    for (int i = 0; i < config->device_count; i++) {
        const struct vulkan_identity *named = vulkan_choose(present, count, config->devices[i], error);
        if (!named)
            return false;
        add_device(devices, named);
    }
    if (config->device_count)
        return true;
    const struct vulkan_identity *best = vulkan_choose(present, count, NULL, error);
    if (best && (!best->software || config->engine == ENGINE_VULKAN))
        add_device(devices, best);
    return best || config->engine != ENGINE_VULKAN;
}

static void open_device(struct device *device, const struct sched_config *config,
                        struct vulkan_options options) {
    options.device = &device->identity;
    options.memory = config->gpu_memory;
    options.reference = run_reference;
    options.context = device;
    options.fault = getenv("AUGD_VULKAN_FAULT");
    device->reference = cpu_create(cpu_best_level());
    if (device->reference)
        device->engine = vulkan_open(&options, &device->refusal);
    else
        fail_no_memory(&device->refusal);
    if (device->engine)
        log_line("using Vulkan device %d, %s", device->identity.index, device->identity.name);
    else
        log_line("not using Vulkan device %d, %s: %s", device->identity.index, device->identity.name,
                 device->refusal.message);
}

bool devices_open(struct devices *devices, struct sched *sched, const struct sched_config *config,
                  const struct vulkan_options *callbacks, struct augd_error *error) {
    *devices = (struct devices){.engine = config->engine, .threads = config->threads};
    if (config->engine != ENGINE_CPU) {
        devices->list = calloc(config->device_count + 1, sizeof *devices->list);
        if (!devices->list)
            return fail_no_memory(error);
        if (!choose_devices(devices, config, error))
            return false;
    }
    bool any = false, any_gpu = false;
    for (int i = 0; i < devices->count; i++) {
        struct device *device = &devices->list[i];
        device->sched = sched;
        open_device(device, config, *callbacks);
        any |= device->engine != NULL;
        any_gpu |= device->engine && !device->identity.software;
    }
    if (config->engine == ENGINE_VULKAN && !any)
        return fail(error, AUGD_UNAVAILABLE, "--engine vulkan: no Vulkan device works");
    if (config->require_gpu && !any_gpu)
        return fail(error, AUGD_UNAVAILABLE, "--require-gpu: no GPU is in use");
    if (config->engine == ENGINE_AUTO && !any)
        log_line("no usable GPU: the CPU engine serves everything");
    return true;
}

void devices_close(struct devices *devices) {
    for (int i = 0; i < devices->count; i++) {
        if (devices->list[i].engine)
            vulkan_close(devices->list[i].engine);
        if (devices->list[i].reference)
            cpu_destroy(devices->list[i].reference);
    }
    free(devices->list);
}
