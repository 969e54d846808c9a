// The nodes that find an image's dominant orientation and turn it.
#include <math.h>

#include "server/plan/geometry.h"
#include "server/plan/node.h"
#include "shaders/maths.h"

// Derivatives of a Gaussian, which unlike plain differences favour no direction. Its width grows with the
// image, so that shapes outvote texture and noise.
static node_ref add_gradient(struct graph *graph, node_ref in) {
    enum { WIDEST_SIGMA = 4, SIGMAS = 3, SIDE_PER_SIGMA = 64, MOST_TAPS = 2 * SIGMAS * WIDEST_SIGMA + 1 };
    static const float luma[9] = {0.299f, 0.587f, 0.114f}, first[9] = {1};
    node_ref grey =
        in->shape.channels == 1 ? in : graph_matrix(graph, in, in->shape.channels > 2 ? luma : first, 1);

    double sigma = held((double)smaller(in->shape.width, in->shape.height) / SIDE_PER_SIGMA, 1, WIDEST_SIGMA);
    int32_t radius = (int32_t)ceil(SIGMAS * sigma), taps = 2 * radius + 1;
    float smooth[MOST_TAPS] = {0}, slope[MOST_TAPS], total = 0;
    for (int32_t k = -radius; k <= radius; k++)
        total += smooth[radius + k] = exp_two((float)(-M_LOG2E / 2 * k * k / (sigma * sigma)));
    for (int32_t k = 0; k < taps; k++) {
        smooth[k] /= total;
        slope[k] = (float)((k - radius) / sigma) * smooth[k];
    }
    node_ref rightwards =
        graph_convolve(graph, grey, &(struct convolution){slope, smooth, taps, taps, 0, BORDER_EDGE});
    node_ref downwards =
        graph_convolve(graph, grey, &(struct convolution){smooth, slope, taps, taps, 0, BORDER_EDGE});
    return graph_stack(graph, rightwards, downwards);
}

node_ref graph_orient(struct graph *graph, node_ref in, const struct warp *turn) {
    node_ref gradient = graph_check_colour(graph, in, 1) ? add_gradient(graph, in) : NO_NODE;
    struct node *orient = gradient ? graph_add(graph, NODE_ORIENT, in->shape, in, gradient) : NULL;
    if (!orient)
        return NO_NODE;
    orient->carries |= CARRIES_ANGLES;
    return turn ? graph_turn(graph, orient, orient, turn) : orient;
}

node_ref graph_turn(struct graph *graph, node_ref in, node_ref orient, const struct warp *turn) {
    struct node *node = in ? graph_add(graph, NODE_TURN, in->shape, in, orient) : NULL;
    return node && (node->warp = graph_copy(graph, turn, sizeof *turn)) ? node : NO_NODE;
}
