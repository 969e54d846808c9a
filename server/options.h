// The daemon's command line.
#pragma once

#include "server/machine.h"
#include "server/sched/sched.h"

enum { MOST_LISTENERS = 32, MOST_NAMED_DEVICES = 32 };

// Texts point into argv, and `sched.devices` into the struct itself.
struct options {
    bool help, version;
    const char *listen[MOST_LISTENERS];
    int listen_count;
    const char *devices[MOST_NAMED_DEVICES];
    struct sched_config sched;
    const char *key_file, *metrics;
    int parent_fd; // -1 unless the daemon is private
};

extern const char OPTIONS_HELP[];

bool options_parse(struct options *options, int argc, char **argv, const struct machine *machine,
                   struct augd_error *error);
