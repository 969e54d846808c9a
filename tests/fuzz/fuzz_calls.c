// A frame is refused, or everything that its call points to can be read. Each input is tried as a frame, and
// as edits to a good one.
#include <stdlib.h>
#include <string.h>

#include "proto/tensor.h"
#include "tests/support/messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_call(const uint8_t *body, size_t size) {
    struct region_map regions = example_regions();
    struct augd_error error = {0};
    struct call call;
    if (!call_unpack(&call, body, size, &regions, &error)) {
        if (error.status == AUGD_OK || error.status == AUGD_NO_MEMORY)
            abort();
        return;
    }
    // Packing it again, all inline, reads every byte.
    struct packer packer = {0};
    call_pack(&packer, &call, NULL);
    free(frames_of(&packer).bytes);
    call_free(&call);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_call(data, size);
    struct call call = example_call();
    struct region_map regions = example_regions();
    struct packer packer = {0};
    call_pack(&packer, &call, &regions);
    struct frames frame = frames_of(&packer);
    frames_edit(frame, data, size);
    check_call(frame.bytes + FRAME_HEADER_BYTES, frame.size - FRAME_HEADER_BYTES);
    free(frame.bytes);
    return 0;
}
