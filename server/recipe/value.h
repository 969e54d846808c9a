// Parameters: what each may hold, reading one from JSON, drawing it, and writing the result back.
#pragma once

#include <jansson.h>

#include "proto/error.h"
#include "server/base/arena.h"
#include "server/recipe/random.h"

// A parameter's value for one sample. Flags are 0 or 1, and a word is its index among the domain's.
struct argument {
    double number;       // the value, or a list's first
    const double *items; // NULL unless it is a list; rows follow one another
    int32_t count;       // 0 when it was left out
    bool word;
};

static inline struct argument number(double value) {
    return (struct argument){.number = value, .count = 1};
}

static inline struct argument list(const double *items, int32_t count) {
    return (struct argument){.number = items[0], .items = items, .count = count};
}

// Lives until the end of the enclosing block.
#define LIST(...) list((const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double))
#define ABSENT ((struct argument){0})

// A single number stands for every item.
static inline double item(struct argument argument, int32_t index) {
    return argument.count > 1 ? argument.items[index] : argument.number;
}

enum kind {
    KIND_REAL,
    KIND_WHOLE,
    KIND_ODD,
    KIND_SEED, // drawn when left out
    KIND_FLAG,
    KIND_WORD,
    KIND_TEXT,
};

#define BARE 1u // not in a list
#define LENGTH(count) (1u << (count))
#define ANY_LENGTH (~BARE)
#define TEXT_NUMBERS 8

struct domain {
    enum kind kind;
    double low, high;
    uint32_t lengths;            // 0 means BARE
    int32_t columns;             // the list's entries are rows of this many numbers
    bool rising;                 // the list is of pairs, each a low and a high
    const char *const *words;    // ends in NULL; numeric kinds may have some too
    const char *const *synonyms; // pairs of another name and the word; ends in NULL
    const char *form;            // how to write it, where it is not a single value
    const char *mend;            // the advice for a value out of range
    // Turns KIND_TEXT into TEXT_NUMBERS numbers.
    bool (*read)(const char *text, double *numbers, struct augd_error *error);
};

// A constant or a distribution.
struct value {
    enum { CONSTANT, ITEMS, UNIFORM, LOG_UNIFORM, INTEGERS, NORMAL, CHOICE } source;
    double low, high; // of anything it may draw
    struct argument constant;
    double mean, deviation;
    const struct value *parts; // of ITEMS and CHOICE
    int32_t part_count;
    const double *weights;
    int32_t size; // how many values it is made of, itself aside
};

// The error reads on from the parameter's name: "must be ...". `values` counts towards LIMIT_RECIPE_VALUES.
bool value_parse(const json_t *json, const struct domain *domain, struct arena *arena, int32_t *values,
                 struct value *value, struct augd_error *error);
// False without memory.
bool value_draw(const struct value *value, const struct domain *domain, struct random *random,
                struct arena *arena, struct argument *argument);
bool domain_check(const struct domain *domain, double value, struct augd_error *error);
const char *domain_form(const struct domain *domain);
json_t *argument_to_json(struct argument argument, const struct domain *domain);

extern const struct domain weights_domain;
// Whether there is a weight for each of `count` things, and not all are 0.
bool weights_check(struct argument weights, int32_t count, struct augd_error *error);
