// A sample's stream of random numbers (SplitMix64), and the distributions that ops draw from it.
// Stored seeds must keep their meaning: a change here changes every user's data.
#pragma once

#include <stdbool.h>

#include "proto/splitmix.h"

struct random {
    uint64_t state;
};

static inline uint64_t random_bits(struct random *random) {
    return scrambled(random->state += SPLITMIX_STRIDE);
}

// Hashes the seed, so that no pattern in users' seeds makes two streams overlap.
static inline struct random random_start(uint64_t seed) {
    return (struct random){random_bits(&(struct random){seed})};
}

// Below 2^53, so that a double and JSON hold it.
static inline double random_seed(struct random *random) {
    return (double)(int64_t)(random_bits(random) >> 11);
}

// From 0 up to but not including 1.
static inline double random_unit(struct random *random) {
    return random_seed(random) * 0x1p-53;
}

static inline double random_uniform(struct random *random, double low, double high) {
    double value = low + (high - low) * random_unit(random);
    return value > high && high >= low ? high : value;
}

static inline int32_t random_below(struct random *random, int32_t count) {
    return (int32_t)(random_unit(random) * count);
}

static inline bool random_chance(struct random *random, double chance) {
    return chance >= 1 || random_unit(random) < chance;
}

static inline double random_sign(struct random *random) {
    return random_chance(random, 0.5) ? -1 : 1;
}

double random_log_uniform(struct random *random, double low, double high);
double random_normal(struct random *random);
// Shares that sum to 1, from a symmetric Dirichlet distribution. The first of two is Beta(alpha, alpha).
void random_shares(struct random *random, double alpha, double *shares, int32_t count);
// An index, in proportion to `weights` (whose sum is positive) or, without them, uniform.
int32_t random_pick(struct random *random, const double *weights, int32_t count);
// Fills `order` with a permutation of 0 .. count - 1.
void random_permutation(struct random *random, int32_t *order, int32_t count);
