// Addresses as users write them: unix:PATH, or tcp:HOST:PORT with an IPv6 host in brackets.
#pragma once

#include <stdbool.h>

#include "proto/augd_types.h"

#define SYSTEM_ADDRESS "unix:/run/augd/augd.sock"

struct address {
    bool tcp;
    char path[108]; // as much as a socket address holds
    char host[256], port[6];
};

// A text that starts with '/' or '.' is a path. Port 0 is allowed.
bool address_parse(struct address *address, const char *text, struct augd_error *error);
