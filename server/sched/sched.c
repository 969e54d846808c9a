// Starting and stopping the scheduler.
#include <stdlib.h>

#include "proto/clock.h"
#include "proto/error.h"
#include "server/base/log.h"
#include "server/sched/state.h"

const struct augd_error OUT_OF_MEMORY = {AUGD_NO_MEMORY, "the server ran out of memory"};

const char *const ENGINE_NAMES[] = {[ENGINE_AUTO] = "auto", [ENGINE_CPU] = "cpu", [ENGINE_VULKAN] = "vulkan"};

static bool start(struct sched *sched, const struct sched_config *config, struct augd_error *error) {
    if (config->cache) {
        sched->cache = cache_create(config->cache);
        if (!sched->cache)
            return fail_no_memory(error);
    }
    struct vulkan_options callbacks = {.finished = flights_finished, .changed = flights_changed};
    if (!devices_open(&sched->devices, sched, config, &callbacks, error) ||
        !workers_start(sched, config->threads, error))
        return false;
    log_line("%d CPU workers (%s)", config->threads, cpu_level_name(sched->level));
    return true;
}

struct sched *sched_create(const struct sched_config *config, struct augd_error *error) {
    struct sched *sched = malloc(sizeof *sched);
    if (!sched) {
        fail_no_memory(error);
        return NULL;
    }
    // The lock is held for far less time than a sleep takes, so waiters spin first.
    *sched = (struct sched){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                            .hooks = config->hooks,
                            .level = cpu_best_level(),
                            .started_ns = clock_ns(),
                            .deadline_ns = NEVER};
    ledger_init(&sched->ledger, config->memory);
    share_init(&sched->everyone, NULL);
    TAILQ_INIT(&sched->clients);
    STAILQ_INIT(&sched->chores);
    STAILQ_INIT(&sched->landed);
    if (start(sched, config, error))
        return sched;
    sched_destroy(sched);
    return NULL;
}

void sched_destroy(struct sched *sched) {
    workers_stop(sched);
    devices_close(&sched->devices);
    if (sched->cache)
        cache_destroy(sched->cache);
    pthread_mutex_destroy(&sched->lock);
    free(sched->workers);
    free(sched);
}
