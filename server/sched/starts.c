// Getting an order ready to run: drawing it, and finding memory for its outputs.
#include <stdlib.h>
#include <sys/mman.h>

#include "server/sched/state.h"

// A graph's size is known only once it is drawn. Usual ones are drawn at once and counted afterwards. One
// that outgrows that waits until there is room for the largest allowed, and is drawn again.
enum {
    USUAL_DRAW_FRACTION = 512, // of --memory
    LARGEST_DRAW_FRACTION = 16,
};

// Charged until the true time is known, or one client's slow draws would take each worker that came free.
enum { ADVANCE_NS = 1000000 };

// Makes the order this worker's alone.
static void hold(struct worker *worker, struct order *order) {
    order->stage = STAGE_DRAWING;
    order->holders++;
    share_charge(&order->client->share, ADVANCE_NS);
    client_refresh(order->client);
    worker_leave(worker);
}

static int64_t return_to(struct worker *worker, struct order *order) {
    int64_t taken_ns = worker_return(worker);
    share_charge(&order->client->share, -ADVANCE_NS);
    client_count(order->client, &(struct tally){.busy_ns = taken_ns});
    return taken_ns;
}

static void start_running(struct worker *worker, struct order *order) {
    order->stage = STAGE_RUNNING;
    order->answered_ns = worker->now_ns;
    client_refresh(order->client);
}

static bool draw(struct worker *worker, struct order *order, struct augd_error *error) {
    struct work *work = &order->work;
    if (work->asked.kind == ORDER_PEAK_ANGLES
            ? !draw_histograms(work, error)
            : !draw_request(work, &worker->tools, sched_largest(worker->sched), error))
        return false;
    for (int32_t unit = 0; unit < work->unit_count; unit++) {
        order->untaken_ns += work->units[unit].cost_ns;
        if (order->longest_ns < work->units[unit].cost_ns)
            order->longest_ns = work->units[unit].cost_ns;
    }
    order->chunks = arena_alloc(&work->arena, work->unit_count * sizeof *order->chunks);
    return order->chunks || fail_no_memory(error);
}

// Whether the outputs have a place without memory of the scheduler's own.
static bool find_region(const struct sched *sched, struct work *work) {
    if (!work->output_bytes)
        return true;
    struct output_memory region;
    if (work->asked.kind != ORDER_AUGMENT ||
        !sched->hooks.find_region(work->asked.owner, work->output_bytes, &region))
        return false;
    work->memory = region;
    units_place(work);
    return true;
}

static bool refuse_graph(struct order *order, struct augd_error *error) {
    size_t limit = order->client->sched->ledger.limit / LARGEST_DRAW_FRACTION;
    arena_free(&order->work.arena);
    order->work.arena = (struct arena){0};
    order->work.unit_count = 0;
    order->untaken_ns = order->longest_ns = 0;
    return fail(error, AUGD_OVER_LIMIT,
                "the request's drawn recipes are over the limit of %zu MiB, a sixteenth of the server's "
                "--memory: send fewer samples at once",
                limit >> 20);
}

// In place of any reservation for it.
static void count_graph(struct order *order) {
    struct client *client = order->client;
    size_t reserved = order->held.used[POOL_DRAWN];
    order->held.used[POOL_DRAWN] = order->work.arena.bytes;
    ledger_charge(&client->sched->ledger, &client->account, POOL_DRAWN, order->work.arena.bytes);
    client_release(client, POOL_DRAWN, reserved);
}

void order_draw(struct worker *worker, struct order *order) {
    struct sched *sched = worker->sched;
    struct work *work = &order->work;
    size_t reserved = order->held.used[POOL_DRAWN];
    hold(worker, order);
    work->arena.limit = reserved ? reserved : sched->ledger.limit / USUAL_DRAW_FRACTION;
    struct augd_error error;
    bool drawn = draw(worker, order, &error), placed = false;
    bool outgrown = work->arena.refused && !reserved;
    char *json = NULL;
    if (work->arena.refused) {
        drawn = refuse_graph(order, &error);
    } else if (drawn && work->asked.kind == ORDER_EXPLAIN) {
        json = explain_work(work, &worker->tools, sched_largest(sched), &error);
        drawn = json;
    } else if (drawn) {
        placed = find_region(sched, work);
    }
    int64_t taken_ns = return_to(worker, order);
    sched->draw_ns += taken_ns;
    count_graph(order);
    if (json) {
        order_end(worker, order, json);
        return;
    }
    if (outgrown && !order->stopped) {
        order->stage = STAGE_QUEUED;
        order_claim(order, POOL_DRAWN, sched->ledger.limit / LARGEST_DRAW_FRACTION);
    } else if (!drawn) {
        order_stop(order, &error);
    } else if (placed) {
        start_running(worker, order);
    } else if (!order->stopped) {
        order->stage = STAGE_ADMITTED;
        order_claim(order, POOL_OUTPUT, work->output_bytes);
    }
    order_let_go(worker, order);
}

// Faulting a large batch in by small pages would take longer than filling it. Huge pages need a mapping of
// their own: on malloc's heap the advice would outlive the batch, and the kernel would refill freed memory.
static void allocate_output(struct order *order, size_t bytes, size_t largest_block) {
    if (bytes < largest_block) {
        order->own_output = aligned_alloc(BATCH_ALIGNMENT, round_up(bytes, BATCH_ALIGNMENT));
        return;
    }
    void *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return;
    madvise(mapping, bytes, MADV_HUGEPAGE);
    order->own_output = mapping;
    order->mapped_bytes = bytes;
}

void order_free_output(struct order *order) {
    if (order->mapped_bytes)
        munmap(order->own_output, order->mapped_bytes);
    else
        free(order->own_output);
}

void order_allocate(struct worker *worker, struct order *order) {
    struct work *work = &order->work;
    hold(worker, order);
    allocate_output(order, work->output_bytes, worker->sched->largest_block);
    work->memory = (struct output_memory){.base = order->own_output, .size = work->output_bytes};
    if (order->own_output && work->asked.kind == ORDER_AUGMENT)
        units_place(work);
    return_to(worker, order);
    if (order->own_output)
        start_running(worker, order);
    else
        order_stop(order, &OUT_OF_MEMORY);
    order_let_go(worker, order);
}
