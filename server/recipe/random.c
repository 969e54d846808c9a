#include "server/recipe/random.h"

#include <math.h>

#include "server/recipe/exact.h"

double random_log_uniform(struct random *random, double low, double high) {
    double value = low * exact_exp(random_unit(random) * exact_log(high / low));
    return value > high && high >= low ? high : value;
}

// Marsaglia's polar method.
double random_normal(struct random *random) {
    for (;;) {
        double x = random_uniform(random, -1, 1), y = random_uniform(random, -1, 1);
        double square = x * x + y * y;
        if (square > 0 && square < 1)
            return x * sqrt(-2 * exact_log(square) / square);
    }
}

static double log_of_unit(struct random *random) {
    return exact_log(1 - random_unit(random));
}

// The logarithm of a Gamma(alpha) draw, which for a small alpha would itself underflow. Marsaglia and
// Tsang's method draws Gamma(alpha + 1); a uniform draw to the power 1 / alpha lowers that to Gamma(alpha).
static double log_of_gamma(struct random *random, double alpha) {
    double centre = alpha + 2.0 / 3, spread = 1 / sqrt(9 * centre);
    for (;;) {
        double normal = random_normal(random), root = 1 + spread * normal, cube = root * root * root;
        if (cube > 0 && log_of_unit(random) < normal * normal / 2 + centre * (1 - cube + exact_log(cube)))
            return exact_log(centre * cube) + log_of_unit(random) / alpha;
    }
}

void random_shares(struct random *random, double alpha, double *shares, int32_t count) {
    double largest = -INFINITY, sum = 0;
    for (int32_t i = 0; i < count; i++) {
        shares[i] = log_of_gamma(random, alpha);
        largest = fmax(largest, shares[i]);
    }
    for (int32_t i = 0; i < count; i++) {
        shares[i] = exact_exp(shares[i] - largest);
        sum += shares[i];
    }
    for (int32_t i = 0; i < count; i++)
        shares[i] /= sum;
}

int32_t random_pick(struct random *random, const double *weights, int32_t count) {
    if (!weights)
        return random_below(random, count);
    double sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += weights[i];
    double left = random_unit(random) * sum;
    int32_t picked = 0;
    for (int32_t i = 0; i < count && left >= 0; i++) {
        picked = weights[i] > 0 ? i : picked;
        left -= weights[i];
    }
    return picked;
}

void random_permutation(struct random *random, int32_t *order, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        int32_t other = random_below(random, i + 1);
        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
}
