#pragma once

// Writes one line to standard error from any thread. Control characters are escaped, so users' text stays
// text.
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
