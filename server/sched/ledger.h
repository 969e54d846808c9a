// The books of --memory. Not thread-safe.
//
// A request takes from the pools in their order and never waits for an earlier pool while it holds a later
// one. Each pool leaves room for those after it, so the last can always go on, and waiting never deadlocks.
#pragma once

#include <sys/queue.h>

#include "server/sched/sched.h"

struct account {
    size_t used[POOL_COUNT];
};

size_t account_bytes(const struct account *account);

struct claim {
    struct account *account;
    enum pool pool;
    size_t bytes; // at most ledger_largest()
    void (*granted)(void *owner);
    void *owner;

    bool waiting;
    TAILQ_ENTRY(claim) link;
};

struct ledger {
    size_t limit;
    size_t accounts; // how many there are
    struct account total;
    TAILQ_HEAD(, claim) waiting[POOL_COUNT];
    bool short_of[POOL_COUNT]; // a claim is waiting for other accounts to release
    int passes[POOL_COUNT];    // how often small ones have gone before it
};

void ledger_init(struct ledger *ledger, size_t limit);
size_t ledger_largest(const struct ledger *ledger);
// Whether this account must release some of the pool before it gets more.
bool ledger_has_its_fill(const struct ledger *ledger, const struct account *account, enum pool pool);

// Reserves now or not at all.
bool ledger_take(struct ledger *ledger, struct account *account, enum pool pool, size_t bytes);
// Reserves now, or returns false and calls `granted` from a later call, in order of arrival.
bool ledger_claim(struct ledger *ledger, struct claim *claim);
// Ends a claim's wait, if it is waiting.
void ledger_withdraw(struct ledger *ledger, struct claim *claim);
// Counts bytes whether or not there is room.
void ledger_charge(struct ledger *ledger, struct account *account, enum pool pool, size_t bytes);
void ledger_release(struct ledger *ledger, struct account *account, enum pool pool, size_t bytes);
