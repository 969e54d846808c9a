// Rectangles, and 3x3 matrices by rows.
#pragma once

#include <stdbool.h>

#include "server/plan/graph.h"

static inline int32_t smaller(int32_t a, int32_t b) {
    return a < b ? a : b;
}

static inline int32_t larger(int32_t a, int32_t b) {
    return a > b ? a : b;
}

// Unlike fmin() and fmax(), these need no call.
static inline double least(double a, double b) {
    return a < b ? a : b;
}

static inline double greatest(double a, double b) {
    return a > b ? a : b;
}

static inline double held(double value, double low, double high) {
    return least(greatest(value, low), high);
}

static inline struct rect rect_of(struct shape shape) {
    return (struct rect){0, 0, shape.width, shape.height};
}

static inline bool rect_empty(struct rect rect) {
    return rect.width <= 0 || rect.height <= 0;
}

static inline int64_t rect_area(struct rect rect) {
    return rect_empty(rect) ? 0 : (int64_t)rect.width * rect.height;
}

static inline struct rect rect_moved(struct rect rect, int32_t x, int32_t y) {
    return (struct rect){rect.x + x, rect.y + y, rect.width, rect.height};
}

static inline struct rect rect_flipped(struct rect rect, struct shape canvas, bool horizontal) {
    if (horizontal)
        rect.x = canvas.width - rect.x - rect.width;
    else
        rect.y = canvas.height - rect.y - rect.height;
    return rect;
}

static inline struct rect rect_overlap(struct rect a, struct rect b) {
    int32_t x = larger(a.x, b.x), y = larger(a.y, b.y);
    return (struct rect){x, y, smaller(a.x + a.width, b.x + b.width) - x,
                         smaller(a.y + a.height, b.y + b.height) - y};
}

static inline struct rect rect_hull(struct rect a, struct rect b) {
    if (rect_empty(a) || rect_empty(b))
        return rect_empty(a) ? b : a;
    int32_t x = smaller(a.x, b.x), y = smaller(a.y, b.y);
    return (struct rect){x, y, larger(a.x + a.width, b.x + b.width) - x,
                         larger(a.y + a.height, b.y + b.height) - y};
}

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
