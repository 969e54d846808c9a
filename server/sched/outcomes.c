// What a client is told of a finished sample.
#include <stdio.h>
#include <string.h>

#include "server/sched/work.h"

static const char *name_cause(const char *name, const char *message, struct arena *arena) {
    if (!name || !*name)
        return message;
    size_t size = strlen(name) + strlen(message) + sizeof ": ";
    char *cause = arena_alloc(arena, size);
    if (cause)
        snprintf(cause, size, "%s: %s", name, message);
    return cause;
}

// The partner that takes the rest of the label comes first.
static bool describe_mix(const struct drawn_sample *drawn, struct arena *arena, struct augd_output *output) {
    int32_t *partners = arena_copy(arena, drawn->sources, drawn->source_count * sizeof *partners);
    output->lambda = arena_copy(arena, &(double){drawn->lambda}, sizeof(double));
    output->partners = partners;
    output->partner_count = drawn->source_count;
    if (!partners || !output->lambda)
        return false;
    for (int32_t at = 1; at < drawn->source_count; at++) {
        if (partners[at] == drawn->partner) {
            memmove(partners + 1, partners, at * sizeof *partners);
            partners[0] = drawn->partner;
            break;
        }
    }
    return true;
}

bool outcome_describe(const struct work *work, int32_t index, struct arena *arena,
                      struct augd_outcome *outcome) {
    const struct work_sample *sample = &work->samples[index];
    const struct drawn_sample *drawn = &work->drawn[index];
    if (sample->error) {
        const char *name = work->asked.request->asked.samples[index].name;
        *outcome = (struct augd_outcome){.status = sample->error->status,
                                         .index = index,
                                         .cause = name_cause(name, sample->error->message, arena),
                                         .for_partner = sample->for_partner};
        return outcome->cause;
    }
    *outcome = (struct augd_outcome){
        .index = index, .drawn = sample->record, .views = sample->views, .view_count = drawn->root_count};
    for (int32_t view = 0; view < drawn->root_count; view++) {
        sample->views[view].letterbox = drawn->letterboxes[view];
        if (work->mixes && !describe_mix(drawn, arena, &sample->views[view]))
            return false;
    }
    return true;
}
