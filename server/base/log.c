#include "server/base/log.h"

#include <stdarg.h>
#include <stdio.h>

enum { LONGEST_MESSAGE = 1024, ESCAPE_LENGTH = 4 };

void log_line(const char *format, ...) {
    char message[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char line[LONGEST_MESSAGE * ESCAPE_LENGTH];
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            length += (size_t)snprintf(line + length, sizeof line - length, "\\x%02x", *c);
        else
            line[length++] = (char)*c;
    }
    fprintf(stderr, "augd: %.*s\n", (int)length, line);
}
