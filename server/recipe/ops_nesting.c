// Ops that hold other steps. batch.c runs views.
#include "server/recipe/draw.h"

enum { MOST_SUMMANDS = 64 };

static bool sequence(struct draw *draw, const struct argument *in) {
    (void)in;
    const struct step *step = draw->step;
    for (int32_t i = 0; i < step->child_count; i++)
        if (!run_step(draw, &step->children[i]))
            return false;
    return true;
}

const struct op op_sequence = {"sequence", "Runs steps in order, so that they share one `p`.",
                               .draw = sequence, .nesting = NESTS_IN_ORDER};

static bool check_weights(const struct step *step, const struct argument *in, struct augd_error *error) {
    return !in[0].count || weights_check(in[0], step->child_count, error);
}

static bool one_of(struct draw *draw, const struct argument *in) {
    const struct step *step = draw->step;
    return run_step(draw, &step->children[random_pick(&draw->random, in[0].items, step->child_count)]);
}

static const struct op op_one_of = {
    "one_of",
    "Runs one entry, picked at random.",
    .draw = one_of,
    .nesting = NESTS_ONE,
    .check = check_weights,
    .parameters = {{"weights", &weights_domain, OPTIONAL,
                    "Relative chance of each entry; equal if left out."}},
};

static bool random_order(struct draw *draw, const struct argument *in) {
    (void)in;
    const struct step *step = draw->step;
    int32_t *order = draw_alloc(draw, (step->child_count + 1) * sizeof *order);
    if (!order)
        return false;
    random_permutation(&draw->random, order, step->child_count);
    for (int32_t i = 0; i < step->child_count; i++)
        if (!run_step(draw, &step->children[order[i]]))
            return false;
    return true;
}

static const struct op op_random_order = {"random_order", "Runs every entry, in a random order.",
                                          .draw = random_order, .nesting = NESTS_IN_ANY_ORDER};

static bool check_counts(const struct step *step, const struct argument *in, struct augd_error *error) {
    return !in[0].count || in[0].count == step->child_count ||
           fail(error, AUGD_BAD_RECIPE, "counts must hold %d numbers, one an entry, not %d",
                step->child_count, in[0].count);
}

const struct op op_views = {
    "views",
    "Makes one output from each entry. Later steps run on every view, with draws of its own.",
    .nesting = NESTS_SIDE_BY_SIDE,
    .traits = SPLITS,
    .check = check_counts,
    .parameters = {{"counts",
                    DOMAIN(.kind = KIND_WHOLE, .low = 1, .high = LIMIT_VIEWS, .lengths = ANY_LENGTH,
                           .form = "a list of whole numbers"),
                    OPTIONAL, "How many views each entry makes; one if left out."}},
};

static bool sum_branches(struct draw *draw, struct argument weights, branch_function *branch,
                         const void *context) {
    node_ref results[MOST_SUMMANDS];
    if (!run_branches(draw, weights.count, branch, context, results) || !put(draw, results[0]))
        return false;
    if (weights.count == 1)
        return put_scaled(draw, draw->image.shape.channels, weights.number, 0);
    double total = weights.number;
    for (int32_t i = 1; i < weights.count; i++) {
        struct shape first = draw->image.shape, other = node_shape(results[i]);
        if (other.width != first.width || other.height != first.height || other.channels != first.channels)
            return refuse_sample(draw, "entry %d gives another size or channel count than the first", i + 1);
        float gain = i == 1 ? (float)weights.number : 1;
        if (!put(draw, graph_blend(draw->graph, draw->image.node, gain, results[i], (float)item(weights, i),
                                   false)))
            return false;
        total += item(weights, i);
    }
    draw->image.in_range &= total < 1 + 1e-9; // shares of 1 may sum to a rounding error above it
    return true;
}

bool apply_weighted_sum(struct draw *draw, struct argument weights, branch_function *branch,
                        const void *context) {
    return record_op(draw, &op_weighted_sum, &weights, json_array_size(draw->record)) &&
           sum_branches(draw, weights, branch, context);
}

static bool run_entry(struct draw *draw, int32_t index, const void *context) {
    return run_step(draw, &((const struct step *)context)->children[index]);
}

static bool weighted_sum(struct draw *draw, const struct argument *in) {
    return sum_branches(draw, in[0], run_entry, draw->step);
}

static bool check_summands(const struct step *step, const struct argument *in, struct augd_error *error) {
    if (step->child_count > MOST_SUMMANDS)
        return fail(error, AUGD_OVER_LIMIT, "it has %d entries; the limit is %d", step->child_count,
                    MOST_SUMMANDS);
    return check_weights(step, in, error);
}

const struct op op_weighted_sum = {
    "weighted_sum",
    "Runs each entry on the same image and adds up the results. Targets follow the first entry.",
    .lower = weighted_sum,
    .nesting = NESTS_SIDE_BY_SIDE,
    .check = check_summands,
    .parameters = {{"weights",
                    DOMAIN(.high = LARGEST_FACTOR, .lengths = ANY_LENGTH, .form = "a list of numbers"),
                    REQUIRED, "Weight of each entry."}},
};

const struct family nesting_family = {"Nesting",
                                      (const struct op *const[]){&op_sequence, &op_one_of, &op_random_order,
                                                                 &op_views, &op_weighted_sum, NULL}};
