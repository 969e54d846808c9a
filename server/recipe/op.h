// The op table's rows, and parsed recipes. An op is a row in its family's file plus one function: a fixed op
// lowers itself to graph nodes, and a random one draws and then applies fixed ops.
#pragma once

#include "server/recipe/recipe.h"
#include "server/recipe/value.h"

#define MAX_PARAMETERS 10
#define REQUIRED NULL
#define OPTIONAL "null"

struct parameter {
    const char *name;
    const struct domain *domain;
    const char *fallback; // JSON, REQUIRED or OPTIONAL
    const char *doc;
};

// What a step may do; order.c has the rules between them.
enum trait {
    TRAIT_ACTS, // every step that does not only hold others
    TRAIT_CLAMPS,
    TRAIT_NORMALISES,
    TRAIT_MOVES,
    TRAIT_READS_REGION,
    TRAIT_MIXES,
    TRAIT_SHARES_LABEL,
    TRAIT_SPLITS,
    TRAIT_COUNT,
};
enum {
    CLAMPS = 1 << TRAIT_CLAMPS,
    NORMALISES = 1 << TRAIT_NORMALISES,
    MOVES = 1 << TRAIT_MOVES,
    READS_REGION = 1 << TRAIT_READS_REGION,
    MIXES = 1 << TRAIT_MIXES,
    SHARES_LABEL = 1 << TRAIT_SHARES_LABEL | MIXES,
    SPLITS = 1 << TRAIT_SPLITS,
};

enum nesting { NESTS_NOTHING, NESTS_IN_ORDER, NESTS_IN_ANY_ORDER, NESTS_ONE, NESTS_SIDE_BY_SIDE };

struct draw;
struct step;

struct op {
    const char *name, *doc;
    // One of these three is set. Arguments come in the order of `parameters`.
    bool (*lower)(struct draw *draw, const struct argument *in);
    bool (*draw)(struct draw *draw, const struct argument *in);
    const struct op *same_as;

    double chance;        // the default of `p`; 0 means 1
    enum nesting nesting; // a nesting op also takes `steps`
    unsigned traits;
    unsigned (*traits_of)(const struct value *values); // those that depend on the parameters
    // Rules between parameters; runs on parsing if they are all constants, and otherwise on each draw.
    bool (*check)(const struct step *step, const struct argument *in, struct augd_error *error);
    struct parameter parameters[MAX_PARAMETERS];
};

// Rows for torchvision's other names of an op: its Random* class, and any other spelling.
#define SOMETIMES(row)                                                                                       \
    (&(const struct op){"random_" #row, "`" #row "`, half of the time.", .same_as = &op_##row, .chance = 0.5})
#define ALIAS(alias, row) (&(const struct op){alias, "Another name for `" #row "`.", .same_as = &op_##row})

struct family {
    const char *name;
    const struct op *const *ops; // ends in NULL
};

extern const struct family crop_family, resize_family, warp_family, colour_family, tone_family, filter_family,
    darknet_family, erase_family, policy_family, mix_family, box_family, nesting_family;

const struct op *op_find(const char *name);
// The op that an unknown name most likely means, or NULL if it names a conversion, which needs no step.
const char *op_nearest(const char *name);
int32_t op_parameter_count(const struct op *op);

struct step {
    const struct op *op; // never one with `same_as`
    const char *label;   // "step 2.1 (resize)"
    struct value chance;
    const struct value *values;
    const struct argument *constants; // the arguments, unless any is drawn
    int32_t parameter_count;
    int32_t effort; // of drawing it: one, and one for each value
    const struct step *children;
    int32_t child_count;
    const struct step *first[TRAIT_COUNT]; // this step or the first within it that has each trait
};

struct recipe {
    struct arena arena;
    struct step root; // a sequence
    int32_t views;
};

// Fills in `first` for a step whose children have theirs, and refuses orders that would spoil the data.
bool order_check(struct step *step, bool is_root, struct augd_error *error);

struct preset {
    const char *name, *doc;
    const char *steps; // JSON, with ' for "
};
extern const struct preset presets[]; // ends with a NULL name
json_t *preset_steps(const struct preset *preset);

// As recipe_from_json(). The first releases `steps`, and takes NULL to mean that memory ran out.
struct recipe *recipe_from_owned(json_t *steps, struct augd_error *error);
struct recipe *recipe_from_preset(const char *name, struct augd_error *error);

// Fixed ops that ops of other families draw to.
extern const struct op op_sequence, op_views, op_weighted_sum, op_no_mix, op_crop, op_pad, op_resize, op_warp,
    op_affine, op_rotate, op_adjust_brightness, op_adjust_contrast, op_adjust_saturation, op_adjust_sharpness,
    op_gaussian_blur, op_solarize, op_solarize_add, op_posterize, op_invert, op_autocontrast, op_equalize;
