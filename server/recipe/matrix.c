#include "server/recipe/matrix.h"

#include <math.h>

#include "server/recipe/exact.h"

struct matrix matrix_product(struct matrix first, struct matrix second) {
    struct matrix product;
    for (int row = 0; row < 9; row += 3)
        for (int column = 0; column < 3; column++)
            product.at[row + column] = first.at[row] * second.at[column] +
                                       first.at[row + 1] * second.at[column + 3] +
                                       first.at[row + 2] * second.at[column + 6];
    return product;
}

struct matrix matrix_shift(double x, double y) {
    return (struct matrix){{1, 0, x, 0, 1, y, 0, 0, 1}};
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

bool matrix_invert(struct matrix matrix, struct matrix *inverse) {
    const double *m = matrix.at;
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++) {
            int above = (column + 1) % 3 * 3, below = (column + 2) % 3 * 3, left = (row + 1) % 3,
                right = (row + 2) % 3;
            inverse->at[row * 3 + column] =
                m[above + left] * m[below + right] - m[above + right] * m[below + left];
        }
    double determinant = m[0] * inverse->at[0] + m[1] * inverse->at[3] + m[2] * inverse->at[6];
    if (fabs(determinant) < 1e-12) // far below that of any matrix that leaves a picture
        return false;
    for (int i = 0; i < 9; i++)
        inverse->at[i] /= determinant;
    return true;
}

// Takes the three unit vectors and their sum to the four points.
static bool matrix_onto(const double points[8], struct matrix *matrix) {
    struct matrix inverse;
    *matrix = (struct matrix){{points[0], points[2], points[4], points[1], points[3], points[5], 1, 1, 1}};
    if (!matrix_invert(*matrix, &inverse))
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
    if (!matrix_onto(from, &onto_from) || !matrix_onto(to, &onto_to) || !matrix_invert(onto_from, &off_from))
        return false;
    *matrix = matrix_product(onto_to, off_from);
    return true;
}
