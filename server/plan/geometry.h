// Rectangles.
#pragma once

#include <stdbool.h>

#include "server/plan/graph.h"
#include "server/plan/matrix.h"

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
