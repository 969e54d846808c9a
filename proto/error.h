#pragma once

#include <stdbool.h>

#include "proto/augd_types.h"

// Fills `error` and returns false, so that a check reads `return fail(error, ...)`.
bool fail(struct augd_error *error, enum augd_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
