// Transcendental functions built from correctly rounded arithmetic, because libm's differ between machines.
// Each is good to about 1e-15.
#pragma once

double exact_log(double positive);
double exact_exp(double power);

struct turn {
    double cosine, sine;
};
// Multiples of 90 degrees give exactly 0 and 1.
struct turn exact_turn(double degrees);
// The angle in degrees whose tangent is `slope`.
double exact_slope_angle(double slope);
