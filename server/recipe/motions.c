#include "server/recipe/motions.h"

#include <math.h>

#include "server/recipe/exact.h"

struct matrix matrix_shift(double x, double y) {
    return matrix_axes(1, x, 1, y);
}

struct matrix matrix_turn(double degrees, double scale) {
    struct turn turn = exact_turn(degrees);
    double cosine = turn.cosine * scale, sine = turn.sine * scale;
    return (struct matrix){{cosine, -sine, 0, sine, cosine, 0, 0, 0, 1}};
}

struct matrix matrix_about(struct matrix linear, const double from[2], const double to[2]) {
    return matrix_product(matrix_shift(to[0], to[1]),
                          matrix_product(linear, matrix_shift(-from[0], -from[1])));
}

struct matrix matrix_in_indices(struct matrix in_edges) {
    static const double corner[] = {-0.5, -0.5};
    return matrix_about(in_edges, corner, corner);
}

// Takes the three unit vectors and their sum to the four points.
static bool matrix_onto(const double points[8], struct matrix *matrix) {
    struct matrix inverse;
    *matrix = (struct matrix){{points[0], points[2], points[4], points[1], points[3], points[5], 1, 1, 1}};
    if (!matrix_invert(*matrix, LEAST_DETERMINANT, &inverse))
        return false;
    for (int column = 0; column < 3; column++) {
        const double *row = &inverse.at[column * 3];
        double weight = row[0] * points[6] + row[1] * points[7] + row[2];
        if (fabs(weight) < 1e-9) // a rounding error away from a line
            return false;
        for (int i = column; i < 9; i += 3)
            matrix->at[i] *= weight;
    }
    return true;
}

bool matrix_between(const double from[8], const double to[8], struct matrix *matrix) {
    struct matrix onto_from, onto_to, off_from;
    if (!matrix_onto(from, &onto_from) || !matrix_onto(to, &onto_to) ||
        !matrix_invert(onto_from, LEAST_DETERMINANT, &off_from))
        return false;
    *matrix = matrix_product(onto_to, off_from);
    return true;
}
