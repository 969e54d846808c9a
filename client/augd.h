// libaugd: the client of the augd image-augmentation server.
//
// Threads: every function may be called from any thread, and several threads may use one client, each waiting
// for its own results. The library starts no threads and handles no signals.
// Forks: a child may go on using a client, which connects again, and may read and free finished results.
// Errors: a function that fails returns false or NULL and fills `error`. AUGD_INTERRUPTED means that a signal
// handler ran while it waited; call it again to carry on.
// Restarts: after a lost connection the client connects again and resends what was unfinished.
#pragma once

#include "augd_request.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct augd_client augd_client;
typedef struct augd_result augd_result;
typedef struct augd_server augd_server;

struct augd_options {
    const char *address;   // unix:PATH or tcp:HOST:PORT; else $AUGD_ADDRESS, else the system socket
    const char *key_file;  // turns on TLS for a TCP address; else $AUGD_KEY_FILE
    int32_t reconnect_ms;  // how long to try after losing the server: 0 is a minute, negative is not at all
    bool no_shared_memory; // send pixels through the socket
    uint64_t reserved[4];
};

// Fails at once if no server answers. `options` may be NULL.
augd_client *augd_connect(const struct augd_options *options, struct augd_error *error);
// No other thread may be using the client. Finished results stay valid; the others end with AUGD_CANCELLED.
void augd_close(augd_client *client);
const char *augd_address(const augd_client *client);

// Submits and waits. Succeeds even if samples failed: see augd_outcome().
augd_result *augd_augment(augd_client *client, const struct augd_request *request, struct augd_error *error);

// Copies the request, with its pixels and files, and starts it. Any number may be in flight.
augd_result *augd_submit(augd_client *client, const struct augd_request *request, struct augd_error *error);

enum augd_progress { AUGD_FAILED = -1, AUGD_PENDING, AUGD_FINISHED, AUGD_SAMPLE_READY };

// Waits until the request has finished or failed, or for `timeout_ms` (negative: for ever; 0: only polls).
// An interrupted wait is AUGD_FAILED with AUGD_INTERRUPTED, and leaves the request running.
enum augd_progress augd_wait(augd_result *result, int timeout_ms, struct augd_error *error);
// Likewise, but first gives each sample's outcome once, as soon as it arrives, with AUGD_SAMPLE_READY.
enum augd_progress augd_next(augd_result *result, int timeout_ms, const struct augd_outcome **outcome,
                             struct augd_error *error);
// Readable when a wait with no timeout would make progress. A wait on one result may finish others, so poll
// each of them before sleeping again. It stays the same across reconnections, but not across a fork.
int augd_descriptor(augd_client *client);

// What these return belongs to the result. Its pixels are the caller's to change.
size_t augd_count(const augd_result *result);
const uint64_t *augd_seeds(const augd_result *result);
// Of a finished result: augd_count() outcomes in request order, and one of them.
const struct augd_outcome *augd_outcomes(const augd_result *result);
const struct augd_outcome *augd_outcome(const augd_result *result, size_t index);
// Of a finished result: if the images (or masks) of `view` have one shape in all good samples, returns how
// many there are, with the first in `first` and the others straight after it. Otherwise returns 0. Closes any
// gaps left by failed samples, so call it before taking pointers from the outcomes.
size_t augd_batch(augd_result *result, int32_t view, bool masks, struct augd_tensor *first);

// Cancels the request if it is unfinished. Never waits for the server; allowed after augd_close().
void augd_free(augd_result *result);

// Memory that a local server reads in place: packed tensors and encoded bytes inside it are sent with no
// copy, so they must not change until the requests that use them have finished. After a reconnection it is
// copied like any other. A forked child shares it with its parent. augd_close() frees what is left.
void *augd_alloc(augd_client *client, size_t size, struct augd_error *error);
void augd_dealloc(augd_client *client, void *memory);

// The peak of each row of a rows x bins histogram, in radians.
bool augd_peak_angles(augd_client *client, const float *histograms, size_t rows, size_t bins, float *angles,
                      struct augd_error *error);

// These return JSON text, to be freed with free().
char *augd_explain(augd_client *client, const struct augd_request *request, struct augd_error *error);
char *augd_stats(augd_client *client, struct augd_error *error);
char *augd_ops(augd_client *client, struct augd_error *error);
char *augd_presets(augd_client *client, struct augd_error *error);

// Starts a private daemon and waits until it is ready. It ends with this process, however that ends.
// `program` is a path, or NULL to look for augd in $PATH; `arguments` is NULL or ends with NULL.
augd_server *augd_serve(const char *program, const char *const *arguments, struct augd_error *error);
// Its index-th address (each --listen in order, then metrics:HOST:PORT), or NULL past the last.
const char *augd_server_address(const augd_server *server, size_t index);
int augd_server_pid(const augd_server *server);
// Ends the daemon and waits for it; in a forked child, only frees. Returns its waitpid() status.
int augd_server_stop(augd_server *server);

const char *augd_status_name(enum augd_status status);
const char *augd_version(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
