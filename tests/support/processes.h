// Client processes for load tests. A failure fails the test.
#pragma once

#include <stddef.h>
#include <sys/types.h>

// Zeroed memory that forked children share.
void *shared_memory(size_t size);
// Runs `body` in a child, which dies with this process.
pid_t process_start(void (*body)(int argument), int argument);
// Asserts that it had not failed by itself.
void process_kill(pid_t process);
// Ends a child with a message, where libcheck's assertions cannot be used.
_Noreturn void process_fail(const char *what, const char *why);

// From the environment, where the Makefile puts it.
const char *setting(const char *name);
int setting_number(const char *name);
