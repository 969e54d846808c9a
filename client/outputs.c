#include "client/outputs.h"

#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "proto/tensor.h"

struct kept {
    struct kept *next;
    struct reply reply;
    struct block *memory;
};

bool outputs_create(struct outputs *outputs, size_t count) {
    outputs->outcomes =
        calloc(count + 1, sizeof *outputs->outcomes + sizeof *outputs->arrivals + sizeof(bool));
    if (!outputs->outcomes)
        return false;
    outputs->count = count;
    outputs->arrivals = (const struct augd_outcome **)(outputs->outcomes + count);
    outputs->present = (bool *)(outputs->arrivals + count);
    return true;
}

static struct kept *keep(struct outputs *outputs) {
    struct kept *kept = calloc(1, sizeof *kept);
    if (kept) {
        kept->next = outputs->kept;
        outputs->kept = kept;
    }
    return kept;
}

static bool find_memory(struct outputs *outputs, const struct output_memory *memory, struct blocks *blocks,
                        struct quota quota, struct augd_error *error) {
    if (!memory->size && !memory->region)
        return true;
    if (!outputs->memory) {
        outputs->region = memory->region ? blocks_obtain_region(blocks, memory->region) : NULL;
        if (memory->region && !outputs->region)
            return fail(error, AUGD_BAD_REQUEST, "results are in a region that is unknown or in use");
        if (outputs->region && !blocks_past_half(blocks, quota.regions, quota.bytes))
            (outputs->memory = outputs->region)->users++;
        else if (!(outputs->memory = blocks_obtain(blocks, BLOCK_OUTPUT, memory->size)))
            return fail(error, AUGD_NO_MEMORY, "out of memory for %zu bytes of results", memory->size);
    }
    const struct block *region = outputs->region;
    if (memory->region != (region ? region->region : 0) || memory->size > outputs->memory->size ||
        (region && memory->size > region->size))
        return fail(error, AUGD_BAD_REQUEST, "results do not fit their memory");
    return true;
}

static void place_tensor(const struct outputs *outputs, struct augd_tensor *tensor,
                         struct tensor_place place) {
    if (!outputs->memory)
        return;
    tensor->data = outputs->memory->bytes + place.offset;
    if (place.pixels)
        memcpy(tensor->data, place.pixels, tensor_bytes(tensor));
    else if (outputs->region && outputs->region != outputs->memory)
        memcpy(tensor->data, outputs->region->bytes + place.offset, tensor_bytes(tensor));
}

static bool are_indices(const int32_t *indices, int32_t count, size_t samples) {
    for (int32_t i = 0; indices && i < count; i++)
        if (indices[i] < 0 || (size_t)indices[i] >= samples)
            return false;
    return true;
}

static bool add_outcome(struct outputs *outputs, struct augd_outcome *outcome,
                        const struct output_place *places, const struct augd_error *refusals) {
    size_t index = (size_t)outcome->index;
    if (index >= outputs->count || outputs->present[index] || (!outcome->status && !outcome->view_count))
        return false;
    for (int32_t view = 0; view < outcome->view_count; view++) {
        struct augd_output *output = (struct augd_output *)&outcome->views[view];
        if (!are_indices(output->partners, output->partner_count, outputs->count) ||
            !are_indices(output->kept_from, output->kept_count, outputs->count))
            return false;
        place_tensor(outputs, &output->image, places[view].image);
        if (output->mask_kind)
            place_tensor(outputs, &output->mask, places[view].mask);
    }
    if (outcome->status && refusals && refusals[index].status) {
        outcome->status = refusals[index].status;
        outcome->cause = refusals[index].message;
    }
    bool arrived_before = outputs->outcomes[index].status || outputs->outcomes[index].view_count;
    if (!arrived_before)
        outputs->arrivals[outputs->arrived++] = outcome;
    outputs->outcomes[index] = *outcome;
    outputs->present[index] = true;
    outputs->present_count++;
    return true;
}

bool outputs_add(struct outputs *outputs, struct reply *reply, const struct augd_error *refusals,
                 struct blocks *blocks, struct quota quota, struct augd_error *error) {
    struct kept *kept = keep(outputs);
    if (!kept)
        return fail(error, AUGD_NO_MEMORY, "out of memory for results");
    kept->reply = *reply;
    reply->zone = NULL;
    const struct results *results = &reply->results;
    if (!find_memory(outputs, &results->memory, blocks, quota, error))
        return false;
    for (size_t i = 0; i < results->count; i++)
        if (!add_outcome(outputs, (struct augd_outcome *)&results->outcomes[i], results->places[i], refusals))
            return fail(error, AUGD_BAD_REQUEST, "a result is repeated, empty or of no sample");
    if (results->done && outputs->present_count != outputs->count)
        return fail(error, AUGD_BAD_REQUEST, "results are missing");
    return true;
}

void outputs_finish(struct outputs *outputs, struct blocks *blocks) {
    blocks_release(blocks, outputs->region);
    outputs->region = NULL;
}

bool outputs_restart(struct outputs *outputs, struct blocks *blocks) {
    outputs_finish(outputs, blocks);
    if (outputs->memory) {
        struct kept *kept = keep(outputs);
        if (!kept)
            return false;
        kept->memory = outputs->memory;
        outputs->memory = NULL;
    }
    for (size_t i = 0; i < outputs->count; i++)
        outputs->present[i] = false;
    outputs->present_count = 0;
    return true;
}

void outputs_free(struct outputs *outputs, struct blocks *blocks) {
    outputs_finish(outputs, blocks);
    blocks_release(blocks, outputs->memory);
    for (struct kept *kept = outputs->kept, *next; kept; kept = next) {
        next = kept->next;
        reply_free(&kept->reply);
        blocks_release(blocks, kept->memory);
        free(kept);
    }
    free(outputs->outcomes);
    *outputs = (struct outputs){0};
}

static struct augd_tensor *tensor_of(const struct augd_outcome *outcome, int32_t view, bool masks) {
    if (view < 0 || view >= outcome->view_count)
        return NULL;
    struct augd_output *output = (struct augd_output *)&outcome->views[view];
    return !masks ? &output->image : output->mask_kind ? &output->mask : NULL;
}

static bool same_form(const struct augd_tensor *a, const struct augd_tensor *b) {
    return a->type == b->type && a->height == b->height && a->width == b->width &&
           a->channels == b->channels && a->pixel_stride == b->pixel_stride;
}

// A gap between two good samples is theirs to close: the server lays one view's images, or masks, in a run.
size_t outputs_batch(struct outputs *outputs, int32_t view, bool masks, struct augd_tensor *first) {
    const struct augd_tensor *last = NULL;
    bool after_failure = false;
    for (size_t i = 0; i < outputs->count; i++) {
        if (outputs->outcomes[i].status) {
            after_failure = true;
            continue;
        }
        const struct augd_tensor *tensor = tensor_of(&outputs->outcomes[i], view, masks);
        if (!tensor || !tensor->data || (last && !same_form(tensor, last)))
            return 0;
        const uint8_t *end = last ? (uint8_t *)last->data + tensor_bytes(last) : tensor->data;
        if (after_failure ? (uint8_t *)tensor->data < end : tensor->data != end)
            return 0;
        after_failure = false;
        last = tensor;
    }
    size_t count = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        struct augd_tensor *tensor = tensor_of(&outputs->outcomes[i], view, masks);
        if (!tensor)
            continue;
        if (!count)
            *first = *tensor;
        uint8_t *place = (uint8_t *)first->data + count++ * tensor_bytes(first);
        if (tensor->data != place)
            tensor->data = memmove(place, tensor->data, tensor_bytes(first));
    }
    return count;
}
