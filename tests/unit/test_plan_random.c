// Compiled plans against the naive evaluation of their graphs.
#include <math.h>
#include <stdlib.h>

#include "server/cpu/cpu.h"
#include "server/plan/node.h"
#include "tests/support/engines.h"
#include "tests/support/naive_graph.h"
#include "tests/support/plan_check.h"
#include "tests/support/random_graph.h"
#include "tests/support/suite.h"

struct tally {
    int64_t values, tightly_checked;
};

static double rounding_of(enum augd_type type, double value) {
    return type == AUGD_UINT8      ? 0.5 / 255
           : type == AUGD_FLOAT16  ? fabs(value) / 2048 + 1e-7
           : type == AUGD_BFLOAT16 ? fabs(value) / 256
                                   : 0;
}

static void report(const struct random_graph *made, uint64_t seed, const char *fault) {
    plan_print(&made->compiled, stderr);
    ck_abort_msg("seed %llu: %s", (unsigned long long)seed, fault);
}

static void compare(const struct random_graph *made, uint64_t seed, const struct augd_tensor *output,
                    struct picture expected, bool labels, struct tally *tally) {
    const double *next = expected.values;
    for (int32_t y = 0; y < output->height; y++)
        for (int32_t x = 0; x < output->width; x++)
            for (int32_t c = 0; c < output->channels; c++, next++) {
                double value = output->type == AUGD_UINT8 && !labels ? fmin(fmax(*next, 0), 1) : *next;
                double got = naive_element(output, x, y, c, labels);
                tally->values++;
                tally->tightly_checked += !isnan(*next) && expected.error < 1.0 / 255;
                if (!isnan(*next) &&
                    !(fabs(got - value) <=
                      1.01 * expected.error + (labels ? 0 : rounding_of(output->type, value)))) {
                    fprintf(stderr, "x %d, y %d, channel %d: %.8g, not %.8g +- %g\n", x, y, c, got, value,
                            expected.error);
                    report(made, seed, "an output differs");
                }
            }
}

static void check_seed(struct cpu_engine *engine, uint64_t seed, int32_t largest_side, struct tally *tally) {
    struct arena arena = {0};
    struct random_graph *made = random_graph(&arena, seed, largest_side);
    const char *fault = plan_fault(&made->compiled.plan);
    if (fault)
        report(made, seed, fault);
    const struct job *job = &test_job_create(&arena, &made->compiled, made->images, made->layout)->task.job;
    ck_assert(cpu_run(engine, job));
    struct finished run = {&made->compiled, job->angles};
    for (int32_t i = 0; i < made->unit.root_count; i++) {
        node_ref root = made->roots[i].node;
        compare(made, seed, &job->outputs[i], naive_evaluate(made->graph, root, made->images, &run, &arena),
                root->labels, tally);
    }
    arena_free(&arena);
}

static const struct {
    int32_t largest_side, graphs;
} rounds[] = {{4, 3000}, {14, 6000}, {40, 600}, {200, 40}};

START_TEST(plans_compute_their_graphs) {
    struct cpu_engine *engine = cpu_create(cpu_best_level());
    struct tally tally = {0};
    for (int32_t i = 0; i < rounds[_i].graphs; i++)
        check_seed(engine, 1000000u * _i + i, rounds[_i].largest_side, &tally);
    ck_assert_int_gt(tally.tightly_checked, tally.values / 2);
    cpu_destroy(engine);
}
END_TEST

START_TEST(large_plans_stay_in_bounds) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct arena arena = {0};
        struct random_graph *made = random_graph(&arena, seed, 700);
        const char *fault = plan_fault(&made->compiled.plan);
        if (fault)
            report(made, seed, fault);
        arena_free(&arena);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("plan_random");
    TCase *cases = tcase_create("random");
    tcase_set_timeout(cases, 120);
    tcase_add_loop_test(cases, plans_compute_their_graphs, 0, sizeof rounds / sizeof *rounds);
    tcase_add_test(cases, large_plans_stay_in_bounds);
    suite_add_tcase(suite, cases);
    return suite;
}
