// The matrices of shifts, turns and perspectives. They take a position in the result to one in the source.
//
// Ops build them in edge coordinates, where an image spans 0..width, and convert once to pixel indices.
#pragma once

#include "server/plan/matrix.h"

#define LEAST_DETERMINANT 1e-12 // far below that of any matrix that leaves a picture

struct matrix matrix_shift(double x, double y);
// Takes a result that is turned counter-clockwise by `degrees` back to its source, then multiplies by
// `scale`.
struct matrix matrix_turn(double degrees, double scale);
// Applies `linear` to offsets from `from` (in the result), and adds them to `to` (in the source).
struct matrix matrix_about(struct matrix linear, const double from[2], const double to[2]);
struct matrix matrix_in_indices(struct matrix in_edges);
// Takes four points (x, y, x, y, ...) to four others. False if three of either lie on a line.
bool matrix_between(const double from[8], const double to[8], struct matrix *matrix);
