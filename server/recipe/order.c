// Refuses recipes whose steps are each valid but would spoil the data in this order.
#include "server/recipe/op.h"

static const struct rule {
    enum trait earlier, later;
    bool only_nested;
    const char *problem, *mend; // the earlier step's label goes between them
} rules[] = {
    {TRAIT_NORMALISES, TRAIT_CLAMPS, false, "it clamps to 0..1 or needs that range, but may run after",
     ", which leaves that range; move it before that step"},
    {TRAIT_MOVES, TRAIT_READS_REGION, false, "regions are in the input's pixels, but it may run after",
     ", which moves them; move it before that step"},
    {TRAIT_SPLITS, TRAIT_SPLITS, false, "a recipe splits into views once, and this follows",
     "; put every view in that step"},
    {TRAIT_SPLITS, TRAIT_MIXES, false, "samples cannot mix after", "; move it before that step"},
    {TRAIT_SHARES_LABEL, TRAIT_SHARES_LABEL, false, "a label has one partner, but this may run after",
     "; put both in a one_of"},
    {TRAIT_ACTS, TRAIT_MIXES, true, "its partner's image would lack",
     ", which is nested with it; make that a step of the recipe itself"},
};

static bool check_pair(const struct step *const *earlier, const struct step *later, bool is_root,
                       struct augd_error *error) {
    for (const struct rule *rule = rules; rule < rules + sizeof rules / sizeof *rules; rule++)
        if (earlier[rule->earlier] && later->first[rule->later] && !(rule->only_nested && is_root))
            return fail(error, AUGD_BAD_RECIPE, "%s: %s %s%s", later->first[rule->later]->label,
                        rule->problem, earlier[rule->earlier]->label, rule->mend);
    return true;
}

static void note_traits(const struct step **first, const struct step *step) {
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        first[trait] = first[trait] ? first[trait] : step->first[trait];
}

static bool check_run(const struct step *step, bool backwards, bool is_root, struct augd_error *error) {
    const struct step *earlier[TRAIT_COUNT] = {0};
    for (int32_t i = 0; i < step->child_count; i++) {
        const struct step *child = &step->children[backwards ? step->child_count - 1 - i : i];
        if (!check_pair(earlier, child, is_root, error))
            return false;
        note_traits(earlier, child);
    }
    return true;
}

bool order_check(struct step *step, bool is_root, struct augd_error *error) {
    const struct op *op = step->op;
    if ((op->nesting == NESTS_IN_ORDER || op->nesting == NESTS_IN_ANY_ORDER) &&
        !check_run(step, false, is_root, error))
        return false;
    if (op->nesting == NESTS_IN_ANY_ORDER && !check_run(step, true, false, error))
        return false;
    for (int32_t i = 0; i < step->child_count; i++)
        note_traits(step->first, &step->children[i]);
    if (step->first[TRAIT_SPLITS] && !is_root)
        return fail(error, AUGD_BAD_RECIPE, "%s: views cannot be nested; make it a step of the recipe itself",
                    step->first[TRAIT_SPLITS]->label);
    if (step->first[TRAIT_MIXES] && op->nesting == NESTS_SIDE_BY_SIDE)
        return fail(error, AUGD_BAD_RECIPE, "%s: samples cannot mix inside %s; move it before that step",
                    step->first[TRAIT_MIXES]->label, step->label);

    unsigned traits = op->traits | (op->traits_of ? op->traits_of(step->values) : 0);
    if (!op->nesting || op->lower)
        traits |= 1 << TRAIT_ACTS;
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        if (traits >> trait & 1)
            step->first[trait] = step;
    return true;
}

bool recipe_clamps(const struct recipe *recipe) {
    return recipe->root.first[TRAIT_CLAMPS];
}

bool recipe_mixes(const struct recipe *recipe) {
    return recipe->root.first[TRAIT_MIXES];
}

bool recipe_check_output(const struct recipe *recipe, enum augd_type type, struct augd_error *error) {
    const struct step *step = recipe->root.first[TRAIT_NORMALISES];
    if (type != AUGD_UINT8 || !step)
        return true;
    return fail(error, AUGD_BAD_RECIPE,
                "%s: it leaves 0..1, which uint8 output would clip; ask for a float dtype or remove the step",
                step->label);
}
