// What the lowerings of several families do to the current image.
#include "server/recipe/draw.h"

bool put(struct draw *draw, node_ref node) {
    if (!node) {
        const struct augd_error *cause = graph_error(draw->graph);
        return draw_fail(draw, cause->status, "%s", cause->message);
    }
    draw->image.node = node;
    draw->image.shape = node_shape(node);
    return true;
}

static bool is_unit(double value) {
    return value >= 0 && value <= 1;
}

bool put_scaled(struct draw *draw, int32_t channels, double gain, double offset) {
    if (gain == 1 && offset == 0)
        return true;
    struct colour gains = {0}, offsets = {0};
    for (int32_t c = 0; c < channels; c++) {
        gains.channel[c] = (float)gain;
        offsets.channel[c] = (float)offset;
    }
    draw->image.in_range &= is_unit(offset) && is_unit(gain + offset);
    return put(draw, graph_scale(draw->graph, draw->image.node, channels, &gains, &offsets));
}

bool put_clamped(struct draw *draw, int32_t channels) {
    draw->image.in_range = draw->input->integer;
    return put(draw, graph_clamp(draw->graph, draw->image.node, channels, 0, 1));
}

bool put_filtered(struct draw *draw, node_ref node, int filter) {
    return put(draw, node) && (filter != FILTER_BICUBIC || !draw->image.in_range ||
                               put_clamped(draw, draw->image.shape.channels));
}

bool put_resized(struct draw *draw, double width, double height, const struct argument *resizing) {
    if (width > LIMIT_SIDE || height > LIMIT_SIDE)
        return draw_fail(draw, AUGD_OVER_LIMIT,
                         "the result would be %.0f wide and %.0f high; the limit on a side is %d", width,
                         height, LIMIT_SIDE);
    int32_t columns = width < 1 ? 1 : (int32_t)width, rows = height < 1 ? 1 : (int32_t)height;
    if (columns == draw->image.shape.width && rows == draw->image.shape.height)
        return true;
    int filter = (int)resizing[0].number;
    return put_filtered(
        draw, graph_resize(draw->graph, draw->image.node, columns, rows, filter, resizing[1].number != 0),
        filter);
}

bool put_window(struct draw *draw, struct rect window, const struct argument *border) {
    struct colour fill = {0};
    if (border && !fill_of(draw, border[0], border[2], &fill))
        return false;
    struct shape shape = draw->image.shape;
    if (!window.x && !window.y && window.width == shape.width && window.height == shape.height)
        return true;
    return put(draw, graph_window(draw->graph, draw->image.node, window,
                                  border ? (int)border[1].number : BORDER_FILL, &fill));
}

bool colour_of(struct draw *draw, const char *name, struct argument values, struct colour *colour) {
    int32_t channels = draw->image.shape.channels;
    *colour = (struct colour){0};
    if (values.count > 1 && values.count != channels)
        return refuse_sample(draw,
                             "%s has %d values but the image has %d channel%s; give one, or one a channel",
                             name, values.count, channels, channels == 1 ? "" : "s");
    for (int32_t c = 0; c < channels; c++) {
        colour->channel[c] = (float)item(values, c);
        draw->image.in_range &= is_unit(item(values, c));
    }
    return true;
}

bool fill_of(struct draw *draw, struct argument fill, struct argument mask_fill, struct colour *colour) {
    bool made = colour_of(draw, "fill", fill, colour);
    colour->label = (int32_t)mask_fill.number;
    return made;
}

int32_t colour_channels(struct draw *draw) {
    int32_t channels = draw->image.shape.channels;
    if (channels > 4)
        return refuse_sample(draw, "colour ops take 1 to 4 channels, and the image has %d", channels);
    return channels < 3 ? channels : 3;
}

bool draw_window(struct draw *draw, struct argument areas, struct argument ratios, int32_t margin,
                 struct rect *window) {
    enum { ATTEMPTS = 10 }; // as in torchvision
    struct shape shape = draw->image.shape;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area = (double)shape.width * shape.height * draw_around(draw, areas, 0);
        double ratio = random_log_uniform(&draw->random, item(ratios, 0), item(ratios, 1));
        double width = rint(sqrt(area * ratio)), height = rint(sqrt(area / ratio));
        if (width < 1 || height < 1 || width > shape.width - margin || height > shape.height - margin)
            continue;
        window->width = (int32_t)width;
        window->height = (int32_t)height;
        window->y = random_below(&draw->random, shape.height - window->height + 1);
        window->x = random_below(&draw->random, shape.width - window->width + 1);
        return true;
    }
    return false;
}

bool region_check(struct draw *draw) {
    const float *region = draw->input->region;
    bool valid = region[0] < region[2] && region[1] < region[3];
    for (int i = 0; i < 4; i++)
        valid &= fabsf(region[i]) <= position_domain.high;
    return valid ||
           refuse_sample(draw,
                         "the region %g, %g, %g, %g is not a box x1, y1, x2, y2 with x1 < x2 and y1 < y2",
                         region[0], region[1], region[2], region[3]);
}
