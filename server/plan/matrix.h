// 3x3 matrices by rows, and points.
#pragma once

#include <math.h>
#include <stdbool.h>

struct matrix {
    double at[9];
};

static inline struct matrix matrix_from(const double at[9]) {
    return (struct matrix){{at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8]}};
}

static inline struct matrix matrix_axes(double per_x, double x, double per_y, double y) {
    return (struct matrix){{per_x, 0, x, 0, per_y, y, 0, 0, 1}};
}

// Applies `inner` first.
static inline struct matrix matrix_product(struct matrix outer, struct matrix inner) {
    struct matrix product;
    for (int row = 0; row < 9; row += 3)
        for (int column = 0; column < 3; column++)
            product.at[row + column] = outer.at[row] * inner.at[column] +
                                       outer.at[row + 1] * inner.at[3 + column] +
                                       outer.at[row + 2] * inner.at[6 + column];
    return product;
}

// False, and all zeros, if the determinant is no larger than `tiny`.
static inline bool matrix_invert(struct matrix matrix, double tiny, struct matrix *inverse) {
    const double *m = matrix.at;
    const double cofactors[] = {
        m[4] * m[8] - m[5] * m[7], m[2] * m[7] - m[1] * m[8], m[1] * m[5] - m[2] * m[4],
        m[5] * m[6] - m[3] * m[8], m[0] * m[8] - m[2] * m[6], m[2] * m[3] - m[0] * m[5],
        m[3] * m[7] - m[4] * m[6], m[1] * m[6] - m[0] * m[7], m[0] * m[4] - m[1] * m[3]};
    double determinant = m[0] * cofactors[0] + m[1] * cofactors[3] + m[2] * cofactors[6];
    bool invertible = fabs(determinant) > tiny;
    for (int i = 0; i < 9; i++)
        inverse->at[i] = invertible ? cofactors[i] / determinant : 0;
    return invertible;
}

struct point {
    double x, y;
};

// False for a point at or beyond the horizon.
static inline bool matrix_apply(const double at[9], struct point point, struct point *result) {
    double depth = at[6] * point.x + at[7] * point.y + at[8];
    if (!(depth > 1e-12))
        return false;
    *result = (struct point){(at[0] * point.x + at[1] * point.y + at[2]) / depth,
                             (at[3] * point.x + at[4] * point.y + at[5]) / depth};
    return true;
}
