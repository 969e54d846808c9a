// Messages that use every field, for tests and fuzzers.
#pragma once

#include "proto/call.h"
#include "proto/reply.h"

enum { EXAMPLE_SAMPLES = 3, EXAMPLE_REGION = 7, EXAMPLE_REGION_BYTES = 4096 };

// An inline tensor with every target; a file in the example region, with instances; a large CHW tensor.
struct call example_call(void);
struct region_map example_regions(void);
// For call 1, inline: a sample with every field, a failure, and a plain sample after the gap that it left.
struct reply example_results(void);

struct frames {
    uint8_t *bytes; // from malloc
    size_t size;
};

// Joins the pieces and frees the packer.
struct frames frames_of(struct packer *packer);
// Applies a fuzzer's input as edits of three bytes each: a position, and its new byte.
void frames_edit(struct frames frames, const uint8_t *edits, size_t size);
