#include "server/machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

// The number in the given position of a one-line file; zero or less where there is none, as for "max".
static long long read_number(const char *group, const char *name, int position) {
    char path[2 * PATH_MAX], line[64];
    snprintf(path, sizeof path, "%s/%s", group, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long long number = 0;
    char *rest = fgets(line, sizeof line, file);
    for (int i = 0; rest && i <= position; i++)
        number = strtoll(rest, &rest, 10);
    fclose(file);
    return number;
}

static void limit_memory(struct machine *machine, long long bytes) {
    if (bytes > 0 && (uint64_t)bytes < machine->memory)
        machine->memory = (uint64_t)bytes;
}

static void limit_cores(struct machine *machine, long long quota, long long period) {
    if (quota > 0 && period > 0 && quota < machine->cores * period)
        machine->cores = (int)((quota + period - 1) / period);
}

static void apply_group(struct machine *machine, const char *group) {
    limit_memory(machine, read_number(group, "memory.max", 0));
    limit_memory(machine, read_number(group, "memory.high", 0));
    limit_memory(machine, read_number(group, "memory.limit_in_bytes", 0));
    limit_cores(machine, read_number(group, "cpu.max", 0), read_number(group, "cpu.max", 1));
    limit_cores(machine, read_number(group, "cpu.cfs_quota_us", 0),
                read_number(group, "cpu.cfs_period_us", 0));
}

void machine_apply_cgroups(struct machine *machine, const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return;
    char line[PATH_MAX], group[PATH_MAX];
    while (fgets(line, sizeof line, file)) { // "number:controllers:/path"
        char *path = line;
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path)
            continue;
        path[strcspn(path, "\n")] = '\0';
        snprintf(group, sizeof group, "%s/%s%s", mount, controllers, path);
        for (char *end; (end = strrchr(group, '/')) && end >= group + strlen(mount); *end = '\0')
            apply_group(machine, group);
    }
    fclose(file);
}

struct machine machine_measure(void) {
    struct machine machine = {.memory = uv_get_total_memory(), .cores = (int)uv_available_parallelism()};
    machine_apply_cgroups(&machine, "/proc/self/cgroup", "/sys/fs/cgroup");
    return machine;
}
