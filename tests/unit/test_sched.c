// The scheduler's books: memory and fair shares.
#include <stdlib.h>

#include "server/sched/ledger.h"
#include "server/sched/share.h"
#include "tests/support/suite.h"

enum { LIMIT = 12 << 20, ACCOUNTS = 7, REQUESTS = 60 };

// It takes from each pool in turn, and then returns it all.
struct pretend_request {
    struct claim claim;
    size_t bytes[POOL_COUNT];
    int next; // pool
};

static void move_on(void *owner) {
    ((struct pretend_request *)owner)->next++;
}

static size_t total(const struct ledger *ledger) {
    return account_bytes(&ledger->total);
}

static void step(struct ledger *ledger, struct pretend_request *request) {
    if (request->next < POOL_COUNT) {
        request->claim.pool = request->next;
        request->claim.bytes = request->bytes[request->next];
        if (ledger_claim(ledger, &request->claim))
            move_on(request);
        return;
    }
    request->next++;
    for (int pool = POOL_INPUT; pool < POOL_COUNT; pool++)
        ledger_release(ledger, request->claim.account, pool, request->bytes[pool]);
}

START_TEST(any_mix_of_requests_finishes_within_the_limit) {
    static const int FRACTIONS[] = {
        [POOL_INPUT] = 4, [POOL_DRAWN] = 16, [POOL_OUTPUT] = 4, [POOL_WORKING] = 5};
    unsigned seed = _i;
    struct ledger ledger;
    ledger_init(&ledger, LIMIT);
    ledger.accounts = ACCOUNTS;
    struct account accounts[ACCOUNTS] = {0};
    // Regions that their clients never give back.
    for (int i = 0; i < _i % 3 * 20; i++)
        ledger_take(&ledger, &accounts[i % ACCOUNTS], POOL_SHARED, LIMIT / 60);
    struct pretend_request requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        requests[i] = (struct pretend_request){.claim = {.account = &accounts[rand_r(&seed) % ACCOUNTS],
                                                         .granted = move_on,
                                                         .owner = &requests[i]},
                                               .next = POOL_INPUT};
        for (int pool = POOL_INPUT; pool < POOL_COUNT; pool++)
            requests[i].bytes[pool] = (size_t)LIMIT / FRACTIONS[pool] >> rand_r(&seed) % 8;
    }
    size_t peak = 0;
    for (;;) {
        struct pretend_request *able[REQUESTS];
        int count = 0;
        for (int i = 0; i < REQUESTS; i++)
            if (!requests[i].claim.waiting && requests[i].next <= POOL_COUNT)
                able[count++] = &requests[i];
        if (!count)
            break;
        step(&ledger, able[rand_r(&seed) % count]);
        peak = total(&ledger) > peak ? total(&ledger) : peak;
    }
    for (int i = 0; i < REQUESTS; i++)
        ck_assert_int_eq(requests[i].next, POOL_COUNT + 1);
    ck_assert_uint_eq(total(&ledger), ledger.total.used[POOL_SHARED]);
    ck_assert_uint_le(peak, LIMIT + LIMIT / 10);
}
END_TEST

START_TEST(a_large_claim_keeps_its_turn_but_a_greedy_client_holds_up_no_one) {
    struct ledger ledger;
    ledger_init(&ledger, LIMIT);
    ledger.accounts = ACCOUNTS;
    size_t large = ledger_largest(&ledger);
    struct account greedy = {0}, second = {0}, third = {0}, fourth = {0};
    struct pretend_request again = {{&greedy, POOL_INPUT, large, move_on, &again, false, {0}}, {0}, 0};
    struct pretend_request patient = {{&third, POOL_INPUT, large, move_on, &patient, false, {0}}, {0}, 0};
    ck_assert(ledger_take(&ledger, &greedy, POOL_INPUT, large));
    ck_assert(!ledger_claim(&ledger, &again.claim));
    ck_assert(ledger_take(&ledger, &second, POOL_INPUT, large / 2));

    ck_assert(!ledger_claim(&ledger, &patient.claim));
    ck_assert(!ledger_take(&ledger, &fourth, POOL_INPUT, large / 4));
    ck_assert(ledger_take(&ledger, &fourth, POOL_INPUT, 1000));
    ledger_release(&ledger, &fourth, POOL_INPUT, 1000);
    ledger_release(&ledger, &second, POOL_INPUT, large / 2);
    ck_assert_int_eq(patient.next, 1);
    ck_assert_int_eq(again.next, 0);

    ledger_withdraw(&ledger, &again.claim);
    ledger_release(&ledger, &greedy, POOL_INPUT, large);
    ck_assert_int_eq(again.next, 0);
}
END_TEST

START_TEST(a_stream_of_small_claims_does_not_starve_a_large_one) {
    struct ledger ledger;
    ledger_init(&ledger, LIMIT);
    ledger.accounts = ACCOUNTS;
    struct account regions = {0}, busy = {0}, other = {0};
    size_t small = LIMIT / 150, held = 2;
    ledger_charge(&ledger, &regions, POOL_SHARED, LIMIT / 3);
    ledger_charge(&ledger, &busy, POOL_INPUT, held * small);
    struct pretend_request large = {.claim = {.account = &other,
                                              .pool = POOL_INPUT,
                                              .bytes = ledger_largest(&ledger),
                                              .granted = move_on,
                                              .owner = &large}};
    ck_assert(!ledger_claim(&ledger, &large.claim));
    for (int turn = 0; turn < 100000 && held; turn++) {
        held += ledger_take(&ledger, &busy, POOL_INPUT, small);
        ledger_release(&ledger, &busy, POOL_INPUT, small);
        held--;
    }
    ck_assert_int_eq(large.next, 1);
}
END_TEST

START_TEST(small_claims_pass_while_others_sit_on_a_whole_pool) {
    struct ledger ledger;
    ledger_init(&ledger, LIMIT);
    ledger.accounts = 2;
    struct account stalled = {0}, small = {0};
    ledger_charge(&ledger, &stalled, POOL_INPUT, LIMIT);
    int taken = 0;
    while (ledger_take(&ledger, &small, POOL_INPUT, LIMIT / 1024))
        taken++;
    ck_assert_int_eq(taken, 4);
}
END_TEST

START_TEST(time_is_split_by_user_and_then_by_process_whatever_a_turn_costs) {
    struct share root, users[2], processes[4];
    static const int USER_OF[] = {0, 1, 1, 1};
    static const int64_t COST_NS[] = {50000, 30000000, 1000000, 7000};
    int64_t served[4] = {0}, all = 0;
    share_init(&root, NULL);
    for (int i = 0; i < 2; i++)
        share_init(&users[i], &root);
    for (int i = 0; i < 4; i++) {
        share_init(&processes[i], &users[USER_OF[i]]);
        share_want(&processes[i], true);
    }
    while (all < 12000000000) {
        ptrdiff_t picked = share_pick(&root) - processes;
        share_charge(&processes[picked], COST_NS[picked]);
        served[picked] += COST_NS[picked];
        all += COST_NS[picked];
    }
    for (int i = 0; i < 4; i++) {
        ck_assert_double_eq_tol((double)served[i] / all, i ? 1.0 / 6 : 0.5, 0.005);
        ck_assert(share_any(&root));
        share_want(&processes[i], false);
    }
    ck_assert(!share_any(&root));
}
END_TEST

START_TEST(a_long_pause_earns_little) {
    enum { TURN_NS = 1000000 };
    struct share root, busy, rested;
    share_init(&root, NULL);
    share_init(&busy, &root);
    share_init(&rested, &root);
    share_want(&busy, true);
    for (int turn = 0; turn < 100000; turn++)
        share_charge(share_pick(&root), TURN_NS);
    share_want(&rested, true);
    int turns = 0;
    for (; share_pick(&root) == &rested; turns++)
        share_charge(&rested, TURN_NS);
    ck_assert_int_gt(turns, 0);
    ck_assert_int_lt(turns, 200);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sched");
    TCase *tests = tcase_create("books");
    tcase_add_loop_test(tests, any_mix_of_requests_finishes_within_the_limit, 0, 150);
    tcase_add_test(tests, a_large_claim_keeps_its_turn_but_a_greedy_client_holds_up_no_one);
    tcase_add_test(tests, time_is_split_by_user_and_then_by_process_whatever_a_turn_costs);
    tcase_add_test(tests, small_claims_pass_while_others_sit_on_a_whole_pool);
    tcase_add_test(tests, a_stream_of_small_claims_does_not_starve_a_large_one);
    tcase_add_test(tests, a_long_pause_earns_little);
    suite_add_tcase(suite, tests);
    return suite;
}
