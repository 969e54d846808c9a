#include "server/plan/geometry.h"
#include "server/recipe/draw.h"

static bool erase(struct draw *draw, const struct argument *in) {
    struct argument value = in[4], seed = in[5];
    struct shape shape = draw->image.shape;
    struct rect window = rect_overlap(window_of(in), rect_of(shape));
    struct colour colour = {0};
    if (!value.word && !colour_of(draw, "the value", value, &colour))
        return false;
    if (rect_empty(window))
        return true;
    node_ref patch;
    if (value.word) {
        // Noise counts by position on the whole canvas.
        patch = graph_noise(draw->graph, graph_fill(draw->graph, shape, &colour), shape.channels, 1,
                            (uint64_t)seed.number);
        patch = graph_window(draw->graph, patch, window, BORDER_FILL, &colour);
        draw->image.in_range = false;
    } else {
        patch = graph_fill(draw->graph, (struct shape){window.width, window.height, shape.channels}, &colour);
    }
    return put(draw, graph_paste(draw->graph, draw->image.node, patch, window.x, window.y, false));
}

static const struct domain value_domain = {.low = -LARGEST_COLOUR,
                                           .high = LARGEST_COLOUR,
                                           .lengths = BARE | ANY_LENGTH,
                                           .words = WORDS("random"),
                                           .form = "a number, one a channel, or \"random\"",
                                           .mend = IN_UNITS};
static const struct domain extent_domain = {.kind = KIND_WHOLE, .high = LIMIT_SIDE};
#define VALUE_DOC "The new colour; random is unclamped normal noise."

static const struct op op_erase = {
    "erase",
    "Paints over a window. Targets stay as they are.",
    .lower = erase,
    .parameters = {{"i", &position_domain, REQUIRED, "First row."},
                   {"j", &position_domain, REQUIRED, "First column."},
                   {"h", &extent_domain, REQUIRED, "Rows."},
                   {"w", &extent_domain, REQUIRED, "Columns."},
                   {"v", &value_domain, "0", VALUE_DOC},
                   {"seed", &seed_domain, OPTIONAL, "Fixes the noise; drawn if left out."}},
};

static bool random_erasing(struct draw *draw, const struct argument *in) {
    struct argument scale = in[0], ratio = in[1], value = in[2];
    struct rect window;
    if (!draw_window(draw, scale, LIST(1 / item(ratio, 1), 1 / item(ratio, 0)), 1, &window))
        return true;
    return APPLY(draw, erase, WINDOW(window), value, number(random_seed(&draw->random)));
}

static const struct op op_random_erasing = {
    "random_erasing",
    "Erases a window of random area and shape.",
    .draw = random_erasing,
    .chance = 0.5,
    .parameters = {{"scale", &areas_domain, "[0.02, 0.33]", "Share of the image's area."},
                   {"ratio", &ratios_domain, "[0.3, 3.3]", "Height over width."},
                   {"value", &value_domain, "0", VALUE_DOC}},
};

static bool cutout(struct draw *draw, const struct argument *in) {
    struct shape shape = draw->image.shape;
    struct rect window = {0, 0, (int32_t)item(in[0], 1), (int32_t)item(in[0], 0)};
    window.y = random_below(&draw->random, shape.height) - window.height / 2;
    window.x = random_below(&draw->random, shape.width) - window.width / 2;
    window = rect_overlap(window, rect_of(shape));
    return APPLY(draw, erase, WINDOW(window), in[1], number(0));
}

static const struct op op_cutout = {
    "cutout",
    "Erases a window about a random pixel, clipped at the edges.",
    .draw = cutout,
    .parameters = {{"size", &size_domain, REQUIRED, "Size of the window."},
                   {"fill", &fill_domain, "0", "The new colour."}},
};

const struct family erase_family = {
    "Erasing", (const struct op *const[]){&op_erase, &op_random_erasing, &op_cutout, NULL}};
