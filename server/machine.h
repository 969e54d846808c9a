// What this process may use of the machine. A service or container often has far less than the box.
#pragma once

#include <stdint.h>

struct machine {
    uint64_t memory;
    int cores;
};

struct machine machine_measure(void);
// Lowers `machine` to the limits of the groups that the file `membership` names under `mount`, and of their
// ancestors. Understands cgroup v1 and v2.
void machine_apply_cgroups(struct machine *machine, const char *membership, const char *mount);
