// Single points of an elastic displacement, computed on the host for boxes and keypoints.
#pragma once

#include "server/plan/geometry.h"

// How many noise values field_at() draws. Infinite unless the field is made of fills, noise, convolutions and
// scales alone.
double field_work(node_ref field);
// At the nearest pixel of the field's canvas.
struct point field_at(node_ref field, struct point index);
