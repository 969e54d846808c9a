#include "proto/error.h"

#include <stdarg.h>
#include <stdio.h>

bool fail(struct augd_error *error, enum augd_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}
