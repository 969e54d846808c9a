// Whatever a server sends, the client's job ends, and what it then holds can be read. Each input is tried as
// a frame, and as edits to a good conversation.
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/augd.h"
#include "client/courier.h"
#include "proto/tensor.h"
#include "tests/support/messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_outputs(struct outputs *outputs) {
    struct augd_tensor first;
    size_t count = outputs_batch(outputs, 0, false, &first);
    if (count && tensor_bytes(&first))
        ((volatile uint8_t *)first.data)[count * tensor_bytes(&first) - 1] = 0;
    struct reply again = {REPLY_RESULTS, .results = {.outcomes = outputs->outcomes, .count = outputs->count}};
    again.results.memory.base = outputs->memory ? outputs->memory->bytes : NULL;
    struct packer packer = {0};
    reply_pack(&packer, &again);
    free(frames_of(&packer).bytes);
}

static void deliver(struct courier *courier, int server, const uint8_t *bytes, size_t size) {
    if (courier->link.socket >= 0 && send(server, bytes, size, MSG_NOSIGNAL) < 0)
        abort();
    courier_step(courier);
}

static void converse(struct frames frames, size_t greeting_size) {
    struct courier courier;
    struct augd_error error;
    struct job *job = calloc(1, sizeof *job);
    int ends[2];
    if (!job || !outputs_create(&job->outputs, EXAMPLE_SAMPLES) ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
        !courier_open(&courier, &(struct augd_options){.address = "unix:/dev/null/none", .reconnect_ms = -1},
                      &error) ||
        !courier_prepare(&courier, &error))
        abort();
    courier.link.socket = ends[0];
    job->call = example_call();
    courier_start(&courier, job);
    deliver(&courier, ends[1], frames.bytes, greeting_size);
    deliver(&courier, ends[1], frames.bytes + greeting_size, frames.size - greeting_size);
    close(ends[1]);
    courier_step(&courier);
    if (job->state != JOB_ENDED)
        abort();
    if (job->error.status == AUGD_OK)
        read_outputs(&job->outputs);
    courier_drop(&courier, job);
    courier_close(&courier);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct reply reply;
    struct augd_error error;
    if (reply_unpack(&reply, data, size, &error))
        reply_free(&reply);

    struct packer packer = {0};
    reply_pack(&packer, &(struct reply){REPLY_HELLO, .hello.version = PROTOCOL_VERSION});
    size_t greeting_size = packer_total(&packer);
    reply_pack(&packer, &(struct reply){REPLY_RETIRE, .region.id = 1});
    struct reply results = example_results(), rest = results;
    results.results.count = 1;
    results.results.done = false;
    rest.results.outcomes++;
    rest.results.count--;
    reply_pack(&packer, &results);
    reply_pack(&packer, &rest);
    struct frames frames = frames_of(&packer);
    frames_edit(frames, data, size);
    converse(frames, greeting_size);
    free(frames.bytes);
    return 0;
}
