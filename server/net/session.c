#include "server/net/session.h"

#include <stdlib.h>

#include "proto/error.h"
#include "server/net/packed_recipe.h"

// About 2,000 samples, or a millisecond. A frame at the limit would hold up the lane for a hundred.
enum { MOST_VALUES_ON_LANE = 1 << 15 };

// A call that the scheduler answers.
struct job {
    struct session *session;
    struct frame frame;
    struct call call;
    struct order *order;
    struct task abandoned, ended; // they run in the order posted
    LIST_ENTRY(job) running;
    TAILQ_ENTRY(job) answered;

    // From submission until `ended` runs, these belong to the hooks.
    region_set regions;
    bool lent_region, failed;
    uint64_t last_message;
};

// A frame on its way to becoming a call.
struct arrival {
    uv_work_t work; // first, so that libuv's pointer is to the whole
    struct job job;
    bool good, cancelled;
    struct augd_error error;
};

static uv_loop_t *loop_of(const struct session *session) {
    return &session->seat->lane->loop;
}

static void attract_lane(struct session *session) {
    lane_post(session->seat->lane, &session->seat->attention);
}

static struct reply reply_to(uint64_t id, const struct answer *answer) {
    if (answer->error)
        return (struct reply){REPLY_ERROR, id, .error = *answer->error};
    if (answer->json)
        return (struct reply){REPLY_JSON, id, .json = answer->json};
    if (answer->angles)
        return (struct reply){REPLY_ANGLES, id, .angles = {answer->angles, answer->count}};
    return (struct reply){REPLY_RESULTS, id,
                          .results = {answer->outcomes, answer->count, answer->memory, .done = answer->last}};
}

// An error ends a call, so nothing follows an answer that could not be packed.
static struct message *pack_answer(struct job *job, const struct answer *answer) {
    if (job->failed)
        return NULL;
    struct augd_error error;
    struct reply reply = reply_to(job->call.id, answer);
    struct message *message = message_pack(&reply, -1, &error);
    if (!message) {
        job->failed = true;
        session_refuse(job->session, job->call.id, &error);
        // On the lane, because sched_submit() may not have returned the order yet.
        lane_post(job->session->seat->lane, &job->abandoned);
    } else if (reply.kind == REPLY_RESULTS && reply.results.memory.region && !job->lent_region) {
        job->lent_region = true;
        regions_lend(&job->session->regions, reply.results.memory.region);
    }
    return message;
}

static void on_answer(void *owner, const struct answer *answer) {
    struct job *job = owner;
    struct session *session = job->session;
    struct message *message = pack_answer(job, answer);
    // Before the client can hear of it, so that the region it hands back is free for its very next call.
    if (answer->last && job->regions)
        regions_unuse(&session->regions, NULL, job->regions);
    if (message)
        job->last_message = outbox_post(&session->outbox, message);
    bool needs_lane = outbox_write_early(&session->outbox);
    if (answer->last) {
        call_free(&job->call); // here, since a large one takes milliseconds
        lane_post(session->seat->lane, &job->ended);
    } else if (needs_lane) {
        attract_lane(session);
    }
}

static bool on_find_region(void *owner, size_t size, struct output_memory *memory) {
    struct job *job = owner;
    return job->session->takes_regions &&
           regions_find_output(&job->session->regions, size, &job->regions, memory);
}

static void on_admitted(void *owner) {
    struct session *session = owner;
    session->admitted = true;
    attract_lane(session);
}

const struct sched_hooks SESSION_HOOKS = {
    .answer = on_answer,
    .find_region = on_find_region,
    .admitted = on_admitted,
    .unpack_recipe = packed_recipe_to_json,
};

bool session_open(struct session *session, struct hub *hub, struct seat *seat, struct transport *transport) {
    *session = (struct session){hub, seat, .client = sched_join(hub->sched, &seat->identity, session)};
    TAILQ_INIT(&session->answered);
    outbox_init(&session->outbox, hub, transport, session->client);
    regions_init(&session->regions, &session->outbox);
    return session->client != NULL;
}

void session_close(struct session *session) {
    regions_free(&session->regions, loop_of(session));
    sched_leave(session->client);
}

void session_discard(struct session *session, struct frame frame) {
    buffers_give(&session->seat->lane->buffers, frame.buffer);
    if (frame.reserved)
        sched_release(session->client, POOL_INPUT, frame.reserved);
}

void session_refuse(struct session *session, uint64_t call, const struct augd_error *error) {
    outbox_reply(&session->outbox, &(struct reply){REPLY_ERROR, call, .error = *error}, -1);
}

static void on_abandoned(void *context) {
    const struct job *job = context;
    sched_cancel(job->order);
}

static void on_ended(void *context) {
    struct job *job = context;
    struct session *session = job->session;
    LIST_REMOVE(job, running);
    TAILQ_INSERT_TAIL(&session->answered, job, answered);
    session_discard(session, job->frame);
    session->seat->attention.run(session->seat->attention.context);
}

void session_collect(struct session *session, uint64_t finished) {
    for (struct job *job = TAILQ_FIRST(&session->answered), *next; job && job->last_message <= finished;
         job = next) {
        next = TAILQ_NEXT(job, answered);
        TAILQ_REMOVE(&session->answered, job, answered);
        session->open_calls--;
        sched_forget(job->order);
        free(job);
    }
}

static void cancel(struct session *session, uint64_t id) {
    for (struct job *job = LIST_FIRST(&session->running); job; job = LIST_NEXT(job, running))
        if (job->call.id == id)
            sched_cancel(job->order);
}

void session_cancel_all(struct session *session) {
    if (session->unpacking)
        session->unpacking->cancelled = true;
    for (struct job *job = LIST_FIRST(&session->running); job; job = LIST_NEXT(job, running))
        sched_cancel(job->order);
}

// On success the job has taken over everything in `parsed`.
static bool submit(const struct job *parsed, enum order_kind kind, struct augd_error *error) {
    struct session *session = parsed->session;
    struct job *job = malloc(sizeof *job);
    if (!job)
        return fail_no_memory(error);
    *job = *parsed;
    job->abandoned = (struct task){.run = on_abandoned, .context = job};
    job->ended = (struct task){.run = on_ended, .context = job};
    job->order = sched_submit(session->client,
                              &(struct submission){kind, &job->call.request, &job->call.histograms, job});
    if (!job->order) {
        free(job);
        return fail_no_memory(error);
    }
    size_t held = sizeof *job + job->frame.buffer.capacity + job->call.bytes;
    sched_charge(session->client, POOL_INPUT, held - job->frame.reserved);
    job->frame.reserved = held;
    LIST_INSERT_HEAD(&session->running, job, running);
    session->open_calls++;
    return true;
}

static bool greet(struct session *session, const struct call *call, struct augd_error *error) {
    if (call->hello.version == 0)
        return fail(error, AUGD_BAD_REQUEST, "protocol versions start at 1");
    if (session->open_calls)
        return fail(error, AUGD_BAD_REQUEST, "hello must come before any other call");
    struct reply reply = {REPLY_HELLO, call->id, .hello.version = PROTOCOL_VERSION};
    size_t largest = sched_largest(session->hub->sched);
    reply.hello.frame_bytes = largest < LIMIT_FRAME_BYTES ? largest : LIMIT_FRAME_BYTES;
    session->takes_regions = call->hello.shared && !session->outbox.transport->tcp;
    if (session->takes_regions) {
        reply.hello.regions = LIMIT_REGIONS;
        reply.hello.region_bytes = largest;
    }
    outbox_reply(&session->outbox, &reply, -1);
    return true;
}

static bool reply_json(struct session *session, uint64_t id, const char *text, struct augd_error *error) {
    if (!text)
        return fail_no_memory(error);
    outbox_reply(&session->outbox, &(struct reply){REPLY_JSON, id, .json = text}, -1);
    return true;
}

static bool answer_at_once(struct session *session, const struct call *call, struct augd_error *error) {
    switch (call->kind) {
    case CALL_HELLO: return greet(session, call, error);
    case CALL_OPS: return reply_json(session, call->id, session->hub->ops_json, error);
    case CALL_PRESETS: return reply_json(session, call->id, session->hub->presets_json, error);
    case CALL_STATS: {
        char *text = json_text(hub_stats(session->hub));
        bool replied = reply_json(session, call->id, text, error);
        free(text);
        return replied;
    }
    case CALL_REGION:
        if (!session->takes_regions)
            return fail(error, AUGD_BAD_REQUEST,
                        "regions need a Unix socket, and a hello that asks for them");
        return regions_add_input(&session->regions, loop_of(session), call->id, call->region_size, error);
    case CALL_RELEASE:
        if (call->release.reuse.count > LIMIT_REGIONS || call->release.drop.count > 2 * (size_t)LIMIT_REGIONS)
            return fail(error, AUGD_OVER_LIMIT, "a release names more than the limit of %d regions",
                        LIMIT_REGIONS);
        regions_release(&session->regions, loop_of(session), call->release.reuse, false);
        regions_release(&session->regions, loop_of(session), call->release.drop, true);
        return true;
    default: cancel(session, call->id); return true;
    }
}

// Nearly every sample of a call lies in the same region as the one before it.
struct locator {
    struct job *job;
    uint32_t id;
    struct buffer mapping;
};

static void *locate(void *context, uint32_t region, uint64_t offset, uint64_t size) {
    struct locator *locator = context;
    if (region != locator->id) {
        locator->id = region;
        locator->mapping = regions_use(&locator->job->session->regions, region, &locator->job->regions);
    }
    struct buffer mapping = locator->mapping;
    bool inside = mapping.bytes && offset <= mapping.capacity && size <= mapping.capacity - offset;
    return inside ? mapping.bytes + offset : NULL;
}

static bool is_order(enum call_kind call, enum order_kind *order) {
    *order = call == CALL_AUGMENT ? ORDER_AUGMENT : call == CALL_EXPLAIN ? ORDER_EXPLAIN : ORDER_PEAK_ANGLES;
    return call == CALL_AUGMENT || call == CALL_EXPLAIN || call == CALL_PEAK_ANGLES;
}

// From any thread.
static void unpack(struct arrival *arrival) {
    struct job *job = &arrival->job;
    struct region_map map = {.locate = locate, .context = &(struct locator){.job = job}};
    arrival->good = call_unpack(&job->call, job->frame.buffer.bytes, job->frame.size, &map, &arrival->error);
}

static void dispatch(struct arrival *arrival) {
    struct job *job = &arrival->job;
    struct session *session = job->session;
    bool good = arrival->good;
    if (good) {
        enum order_kind kind;
        if (!is_order(job->call.kind, &kind))
            good = answer_at_once(session, &job->call, &arrival->error);
        else if ((good = submit(job, kind, &arrival->error)))
            return;
        call_free(&job->call);
    }
    if (!good)
        session_refuse(session, job->call.id, &arrival->error);
    if (job->regions)
        regions_unuse(&session->regions, loop_of(session), job->regions);
    session_discard(session, job->frame);
    session->refused = !good && job->call.id == 0;
}

static void unpack_aside(uv_work_t *work) {
    unpack((struct arrival *)work);
}

static void on_unpacked(uv_work_t *work, int status) {
    (void)status;
    struct arrival *arrival = (struct arrival *)work;
    struct session *session = arrival->job.session;
    session->unpacking = NULL;
    session->open_calls--;
    dispatch(arrival);
    if (arrival->cancelled)
        session_cancel_all(session);
    free(arrival);
    attract_lane(session);
}

void session_receive(struct session *session, struct frame frame) {
    struct arrival arrival = {.job = {.session = session, .frame = frame}};
    if (frame_has_more_values(frame.buffer.bytes, frame.size, MOST_VALUES_ON_LANE) &&
        (session->unpacking = malloc(sizeof arrival))) {
        *session->unpacking = arrival;
        session->open_calls++;
        uv_queue_work(loop_of(session), &session->unpacking->work, unpack_aside, on_unpacked);
        return;
    }
    unpack(&arrival);
    dispatch(&arrival);
}
