#include "server/recipe/exact.h"

#include <math.h>

// The sum of square^k / (2k + 1): times x, it is atanh(x) for square = x * x and atan(x) for -x * x.
// Eleven terms reach double precision while |square| < 0.04.
static double odd_series(double square) {
    static const double factors[] = {1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13, 1.0 / 11,
                                     1.0 / 9,  1.0 / 7,  1.0 / 5,  1.0 / 3,  1};
    double sum = 0;
    for (unsigned k = 0; k < sizeof factors / sizeof *factors; k++)
        sum = sum * square + factors[k];
    return sum;
}

// The sum of square^k / (2k + first)!. Nine terms reach double precision while |square| < 0.62.
static double factorial_series(double square, int first) {
    static const double inverse_factorials[] = {1,
                                                1,
                                                1.0 / 2,
                                                1.0 / 6,
                                                1.0 / 24,
                                                1.0 / 120,
                                                1.0 / 720,
                                                1.0 / 5040,
                                                1.0 / 40320,
                                                1.0 / 362880,
                                                1.0 / 3628800,
                                                1.0 / 39916800,
                                                1.0 / 479001600,
                                                1.0 / 6227020800,
                                                1.0 / 87178291200,
                                                1.0 / 1307674368000,
                                                1.0 / 20922789888000,
                                                1.0 / 355687428096000};
    double sum = 0;
    for (int k = 16 + first; k >= 0; k -= 2)
        sum = sum * square + inverse_factorials[k];
    return sum;
}

double exact_log(double positive) {
    int exponent;
    double fraction = frexp(positive, &exponent);
    if (fraction < M_SQRT1_2) {
        fraction *= 2;
        exponent--;
    }
    double x = (fraction - 1) / (fraction + 1);
    return exponent * M_LN2 + 2 * x * odd_series(x * x);
}

double exact_exp(double power) {
    const double largest = 700; // keeps results normal, so that flushing denormals changes nothing
    if (power < -largest)
        return 0;
    power = power < largest ? power : largest;
    double doublings = floor(power * M_LOG2E + 0.5);
    double x = power - doublings * M_LN2;
    return ldexp(factorial_series(x * x, 0) + x * factorial_series(x * x, 1), (int)doublings);
}

struct turn exact_turn(double degrees) {
    double quarters = floor(degrees / 90 + 0.5);
    double x = (degrees - quarters * 90) * (M_PI / 180);
    double cosine = factorial_series(-x * x, 0), sine = x * factorial_series(-x * x, 1);
    switch ((int)(quarters - 4 * floor(quarters / 4))) {
    case 0: return (struct turn){cosine, sine};
    case 1: return (struct turn){-sine, cosine};
    case 2: return (struct turn){-cosine, -sine};
    default: return (struct turn){sine, -cosine};
    }
}

double exact_slope_angle(double slope) {
    enum { HALVINGS = 3 }; // bring any angle under 11.25 degrees, where the series holds
    for (int i = 0; i < HALVINGS; i++)
        slope /= 1 + sqrt(1 + slope * slope);
    return (1 << HALVINGS) * slope * odd_series(-slope * slope) * (180 / M_PI);
}
