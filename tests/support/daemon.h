// Private daemons for tests, used through libaugd. A failure fails the test.
#pragma once

#include <jansson.h>

#include "client/augd.h"

// Sanitizers take memory of their own, so its use says nothing under them.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

struct daemon {
    augd_server *server;
    augd_client *client;
};

// $AUGD_BUILD/bin/augd
const char *daemon_program(void);
#define DAEMON_START(...) daemon_start((const char *[]){__VA_ARGS__, NULL})
struct daemon daemon_start(const char *const *arguments);
// Another client. `options` may be NULL; its address is filled in.
augd_client *daemon_connect(const struct daemon *daemon, const struct augd_options *options);
// Asserts a clean exit, which a sanitizer's report is not.
void daemon_stop(struct daemon *daemon);

// A new reference.
json_t *daemon_stats(const struct daemon *daemon);
int64_t daemon_stat(const struct daemon *daemon, const char *name);
// Waits until a statistic lies in this range.
void daemon_await(const struct daemon *daemon, const char *name, int64_t least, int64_t most);
// `field` is one of /proc/PID/status, such as VmRSS or VmHWM.
int64_t daemon_bytes(const struct daemon *daemon, const char *field);
int daemon_descriptors(const struct daemon *daemon);

// Both assert that the request as a whole succeeds.
augd_result *must_submit(augd_client *client, const struct augd_request *request);
void must_finish(augd_result *result);
augd_result *must_augment(augd_client *client, const struct augd_request *request);
// Asserts that the request as a whole fails in this way, with `words` in its message.
void assert_request_fails(augd_client *client, const struct augd_request *request, enum augd_status status,
                          const char *words);
void assert_sample_fails(const augd_result *result, size_t index, enum augd_status status, const char *words);

// Whether both succeeded, with the same images and masks.
bool same_outcome(const struct augd_outcome *a, const struct augd_outcome *b);
void assert_same_results(const augd_result *a, const augd_result *b);

// What an idle daemon with one CPU worker and no cache gives.
augd_result *reference_result(const struct augd_request *request);
void assert_served(augd_client *client, const struct augd_request *request, const augd_result *expected);

// `count` samples with seeds 0, 1, 2 ... that all show one picture.
struct copies {
    struct augd_request request;
    struct augd_sample *samples;
    uint64_t *seeds;
    void *pixels;
};

struct copies copies_make(size_t count, int32_t width, int32_t height, const char *recipe);
void copies_free(struct copies *copies);
