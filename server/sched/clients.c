// Clients: their place among users and processes, their memory, and which of their orders goes next.
#include <stdlib.h>
#include <string.h>

#include "server/sched/state.h"

// Finds or makes a user (without `user`) or one of its processes.
static struct group *join_group(struct sched *sched, struct group *user, const struct identity *identity) {
    struct group *group;
    LIST_FOREACH(group, &sched->groups, link) {
        bool same = user ? identity->process && group->identity.process == identity->process
                         : strcmp(group->identity.user, identity->user) == 0;
        if (group->parent == user && same)
            break;
    }
    if (!group) {
        group = malloc(sizeof *group);
        if (!group)
            return NULL;
        *group = (struct group){.parent = user, .identity = *identity};
        share_init(&group->share, user ? &user->share : &sched->everyone);
        LIST_INSERT_HEAD(&sched->groups, group, link);
    }
    group->members++;
    return group;
}

static void leave_group(struct group *group) {
    if (!group || --group->members)
        return;
    LIST_REMOVE(group, link);
    free(group);
}

static void input_admitted(void *owner) {
    struct client *client = owner;
    client->sched->hooks.admitted(client->owner);
}

struct client *sched_join(struct sched *sched, const struct identity *identity, void *owner) {
    sched_lock(sched);
    struct group *user = join_group(sched, NULL, identity);
    struct group *process = user ? join_group(sched, user, identity) : NULL;
    struct client *client = process ? malloc(sizeof *client) : NULL;
    if (client) {
        *client = (struct client){
            .sched = sched,
            .process = process,
            .owner = owner,
            .id = ++sched->clients_joined,
            .input = {
                .account = &client->account, .pool = POOL_INPUT, .granted = input_admitted, .owner = client}};
        share_init(&client->share, &process->share);
        TAILQ_INIT(&client->orders);
        TAILQ_INSERT_TAIL(&sched->clients, client, link);
        sched->ledger.accounts++;
    } else {
        leave_group(process);
        leave_group(user);
    }
    sched_unlock(sched);
    return client;
}

void sched_leave(struct client *client) {
    struct sched *sched = client->sched;
    struct group *user = client->process->parent;
    sched_lock(sched);
    ledger_withdraw(&sched->ledger, &client->input);
    for (int pool = 0; pool < POOL_COUNT; pool++)
        ledger_release(&sched->ledger, &client->account, pool, client->account.used[pool]);
    TAILQ_REMOVE(&sched->clients, client, link);
    sched->ledger.accounts--;
    leave_group(client->process);
    leave_group(user);
    sched_unlock(sched);
    free(client);
}

size_t sched_largest(const struct sched *sched) {
    return ledger_largest(&sched->ledger);
}

bool sched_admit(struct client *client, size_t bytes) {
    sched_lock(client->sched);
    client->input.bytes = bytes;
    bool admitted = ledger_claim(&client->sched->ledger, &client->input);
    sched_unlock(client->sched);
    return admitted;
}

bool sched_reserve_shared(struct client *client, size_t bytes) {
    sched_lock(client->sched);
    bool reserved = ledger_take(&client->sched->ledger, &client->account, POOL_SHARED, bytes);
    sched_unlock(client->sched);
    return reserved;
}

void sched_charge(struct client *client, enum pool pool, size_t bytes) {
    sched_lock(client->sched);
    ledger_charge(&client->sched->ledger, &client->account, pool, bytes);
    client_refresh(client);
    sched_unlock(client->sched);
}

void client_release(struct client *client, enum pool pool, size_t bytes) {
    ledger_release(&client->sched->ledger, &client->account, pool, bytes);
    client_refresh(client);
}

void sched_release(struct client *client, enum pool pool, size_t bytes) {
    sched_lock(client->sched);
    client_release(client, pool, bytes);
    sched_unlock(client->sched);
}

// An order is drawn only when those before it leave workers nothing to do and are not waiting for memory, so
// that however many a client sends, few hold more than their inputs.
static struct order *next_order(const struct client *client) {
    bool may_draw = !ledger_has_its_fill(&client->sched->ledger, &client->account, POOL_OUTPUT);
    struct order *order;
    TAILQ_FOREACH(order, &client->orders, link) {
        if (order->stage == STAGE_QUEUED && !order->claim.waiting)
            return may_draw || order->held.used[POOL_DRAWN] ? order : NULL;
        if (order->claim.waiting)
            may_draw = false;
        else if (order->stage == STAGE_ADMITTED ||
                 (order->stage == STAGE_RUNNING && order->next_unit < order->work.unit_count))
            return order;
    }
    return NULL;
}

void client_refresh(struct client *client) {
    client->next = next_order(client);
    share_want(&client->share, client->next);
}

static void add_tally(struct tally *sum, const struct tally *tally) {
    sum->requests += tally->requests;
    sum->cancelled += tally->cancelled;
    sum->timed_out += tally->timed_out;
    sum->samples_cpu += tally->samples_cpu;
    sum->samples_vulkan += tally->samples_vulkan;
    sum->samples_failed += tally->samples_failed;
    sum->samples_redone += tally->samples_redone;
    sum->queued += tally->queued;
    sum->busy_ns += tally->busy_ns;
}

void client_count(struct client *client, const struct tally *tally) {
    add_tally(&client->tally, tally);
    add_tally(&client->sched->tally, tally);
    share_charge(&client->share, tally->busy_ns);
}
