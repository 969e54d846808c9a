// GET /metrics in Prometheus's text format, and GET /health, served by a thread of their own.
#pragma once

#include <stdio.h>

#include "server/net/hub.h"

struct metrics *metrics_start(struct hub *hub, const char *host_and_port, struct augd_error *error);
// metrics:HOST:PORT, with the port that was really bound.
const char *metrics_address(const struct metrics *metrics);
// Accepts NULL.
void metrics_stop(struct metrics *metrics);

void metrics_print(FILE *out, const json_t *stats);
