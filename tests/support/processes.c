#include "tests/support/processes.h"

#include <check.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(memory != MAP_FAILED);
    return memory;
}

pid_t process_start(void (*body)(int argument), int argument) {
    pid_t process = fork();
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body(argument);
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_gt(process, 0);
    return process;
}

void process_kill(pid_t process) {
    int status;
    kill(process, SIGKILL);
    ck_assert_int_eq(waitpid(process, &status, 0), process);
    ck_assert_msg(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL), "a client failed");
}

void process_fail(const char *what, const char *why) {
    fprintf(stderr, "client %d: %s: %s\n", getpid(), what, why);
    _exit(EXIT_FAILURE);
}

const char *setting(const char *name) {
    const char *value = getenv(name);
    ck_assert_msg(value, "$%s is not set", name);
    return value;
}

int setting_number(const char *name) {
    return (int)strtol(setting(name), NULL, 10);
}
