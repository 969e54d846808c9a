// The Vulkan devices in use, and the choice between them and the CPU. Not thread-safe.
#pragma once

#include <sys/queue.h>

#include "server/sched/sched.h"
#include "server/vulkan/vulkan.h"

// Time taken against the estimates for the same work, weighted towards the latest.
struct rate {
    int64_t taken_ns, estimated_ns;
};

void rate_add(struct rate *rate, struct rate measured);

struct device {
    struct sched *sched;
    struct vulkan_identity identity;
    struct vulkan_engine *engine; // NULL if it failed at start, for `refusal`
    struct augd_error refusal;
    struct cpu_engine *reference;

    struct rate rate;
    int64_t landed_ns;  // when its last batch came back
    int64_t backlog_ns; // estimates of the chunks given to it and not yet handed in
    int chunks;
    int held_up;      // those of them that found it full
    uint64_t changes; // how often it has said that there is room again
    STAILQ_HEAD(, flight) parked;
};

struct devices {
    struct device *list;
    int count;
    enum engine_choice engine;
    int threads;
    struct rate cpu;
};

// `callbacks` gives `finished` and `changed`, whose context is the device. Close also after a failure.
bool devices_open(struct devices *devices, struct sched *sched, const struct sched_config *config,
                  const struct vulkan_options *callbacks, struct augd_error *error);
void devices_close(struct devices *devices);

// Whether new chunks must wait: everything is to run on Vulkan, and no working device has room.
bool devices_are_full(const struct devices *devices);
// Where a chunk should run, or NULL for the CPU. `waiting_ns` estimates it and the work behind it.
struct device *devices_choose(const struct devices *devices, int64_t chunk_ns, int64_t waiting_ns,
                              int64_t now_ns);
// How long the device would take over work with this estimate.
int64_t device_time(const struct device *device, int64_t estimated_ns);
