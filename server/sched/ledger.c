#include "server/sched/ledger.h"

// The most that each pool and those before it hold together, in sixtieths of the limit. The largest inputs
// and outputs are a little over their steps, and may have to go one at a time; with every pool at its fullest
// that comes to a tenth more than the limit.
static const size_t CEILING_SIXTIETHS[POOL_COUNT] = {20, 32, 36, 48, 60};

// Small claims go before a waiting one, so that it seldom delays them, but not for ever.
enum { MOST_PASSES = 1000 };

static size_t ceiling(const struct ledger *ledger, int pool) {
    return ledger->limit / 60 * CEILING_SIXTIETHS[pool];
}

// Too little to keep a waiting claim from its turn.
static size_t trifle(const struct ledger *ledger) {
    return ledger->limit / 128;
}

size_t account_bytes(const struct account *account) {
    size_t bytes = 0;
    for (int pool = 0; pool < POOL_COUNT; pool++)
        bytes += account->used[pool];
    return bytes;
}

void ledger_init(struct ledger *ledger, size_t limit) {
    *ledger = (struct ledger){.limit = limit};
    for (int pool = 0; pool < POOL_COUNT; pool++)
        TAILQ_INIT(&ledger->waiting[pool]);
}

size_t ledger_largest(const struct ledger *ledger) {
    return ledger->limit / 4;
}

bool ledger_has_its_fill(const struct ledger *ledger, const struct account *account, enum pool pool) {
    // Inputs and outputs stay for as long as their client dawdles, so one client gets little of them.
    bool client_paced = pool == POOL_INPUT || pool == POOL_OUTPUT;
    return account->used[pool] >= ledger_largest(ledger) / (client_paced ? 4 : 1);
}

static bool has_room(const struct ledger *ledger, enum pool pool, size_t bytes) {
    const size_t *used = ledger->total.used;
    size_t sum = used[pool] + bytes;
    for (int earlier = 0; earlier < (int)pool; earlier++) {
        sum += used[earlier];
        // A pool borrows no room from one that is short of it.
        if (ledger->short_of[earlier] && sum < used[pool] + bytes + ceiling(ledger, earlier))
            sum = used[pool] + bytes + ceiling(ledger, earlier);
    }
    // Earlier pools may be waiting for this one, so when it is all but empty it does not wait for them.
    if (pool != POOL_SHARED && used[pool] <= trifle(ledger) && sum > ceiling(ledger, pool))
        sum = ceiling(ledger, pool);
    for (int later = pool; sum <= ceiling(ledger, later); sum += used[later])
        if (++later == POOL_COUNT)
            return true;
    return false;
}

// Each account always has its part of a trifle, so that clients who sit on a whole pool stop no small
// request.
static bool is_due(const struct ledger *ledger, const struct account *account, enum pool pool, size_t bytes) {
    return pool != POOL_SHARED && (account->used[pool] + bytes) * ledger->accounts <= trifle(ledger);
}

bool ledger_take(struct ledger *ledger, struct account *account, enum pool pool, size_t bytes) {
    if (pool == POOL_SHARED ? account->used[pool] + bytes > ledger_largest(ledger)
                            : ledger_has_its_fill(ledger, account, pool))
        return false;
    bool must_queue =
        ledger->short_of[pool] && (bytes > trifle(ledger) || ledger->passes[pool] >= MOST_PASSES);
    if (!is_due(ledger, account, pool, bytes) && (must_queue || !has_room(ledger, pool, bytes)))
        return false;
    ledger->passes[pool] += ledger->short_of[pool] && !must_queue;
    ledger_charge(ledger, account, pool, bytes);
    return true;
}

bool ledger_claim(struct ledger *ledger, struct claim *claim) {
    if (ledger_take(ledger, claim->account, claim->pool, claim->bytes))
        return true;
    claim->waiting = true;
    TAILQ_INSERT_TAIL(&ledger->waiting[claim->pool], claim, link);
    if (!ledger_has_its_fill(ledger, claim->account, claim->pool))
        ledger->short_of[claim->pool] = true;
    return false;
}

static void stop_waiting(struct ledger *ledger, struct claim *claim) {
    TAILQ_REMOVE(&ledger->waiting[claim->pool], claim, link);
    claim->waiting = false;
}

// A claim that waits only for its own account holds up no other.
static void grant_pool(struct ledger *ledger, enum pool pool) {
    ledger->short_of[pool] = false;
    for (struct claim *claim = TAILQ_FIRST(&ledger->waiting[pool]), *next; claim; claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (ledger_has_its_fill(ledger, claim->account, pool))
            continue;
        if (!is_due(ledger, claim->account, pool, claim->bytes) &&
            (ledger->short_of[pool] || !has_room(ledger, pool, claim->bytes))) {
            ledger->short_of[pool] = true;
            continue;
        }
        if (!ledger->short_of[pool])
            ledger->passes[pool] = 0;
        stop_waiting(ledger, claim);
        ledger_charge(ledger, claim->account, pool, claim->bytes);
        claim->granted(claim->owner);
    }
}

static void grant(struct ledger *ledger) {
    for (int pool = POOL_INPUT; pool < POOL_COUNT; pool++)
        grant_pool(ledger, pool);
}

void ledger_withdraw(struct ledger *ledger, struct claim *claim) {
    if (!claim->waiting)
        return;
    stop_waiting(ledger, claim);
    grant(ledger);
}

void ledger_charge(struct ledger *ledger, struct account *account, enum pool pool, size_t bytes) {
    account->used[pool] += bytes;
    ledger->total.used[pool] += bytes;
}

void ledger_release(struct ledger *ledger, struct account *account, enum pool pool, size_t bytes) {
    if (!bytes)
        return;
    account->used[pool] -= bytes;
    ledger->total.used[pool] -= bytes;
    grant(ledger);
}
