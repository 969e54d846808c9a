// Draws a whole request. Samples advance together from one mixing step to the next, so that each finds its
// partner's image as it stands at the same point of the recipe.
#include "server/recipe/draw.h"

static bool crop_to_region(struct draw *draw) {
    if (!region_check(draw))
        return false;
    const float *region = draw->input->region;
    double left = floorf(region[0]), top = floorf(region[1]);
    return APPLY(draw, crop, number(top), number(left), number(ceilf(region[3]) - top),
                 number(ceilf(region[2]) - left));
}

static bool join_clip(struct draw *draw) {
    struct draw *previous = draw->index % draw->batch->frames ? draw - 1 : NULL;
    if (previous && previous->leader)
        draw->leader = previous->leader;
    else if (draw->image.node)
        draw->leader = draw;
    if (!draw->image.node)
        return false;
    struct shape own = draw->image.shape, first = draw->leader->offered.shape;
    if (draw->leader == draw || (own.width == first.width && own.height == first.height))
        return true;
    return refuse_sample(draw,
                         "this frame is %dx%d but its clip's first is %dx%d, so they cannot share a draw%s",
                         own.width, own.height, first.width, first.height,
                         draw->input->region ? "; for regions of differing sizes use region_crop" : "");
}

// Until the first mixing step, `offered` holds the image that the recipe starts from.
static bool start(struct draw *draw, const struct draw_request *request) {
    const struct draw_input *input = draw->input;
    draw->random = random_start(request->inputs[draw->index - draw->index % draw->batch->frames].seed);
    draw->image.in_range = input->integer;
    if (input->image) {
        put(draw, input->image);
        if (request->record && !(draw->record = draw->sample->drawn = json_array()))
            return draw_fail(draw, AUGD_NO_MEMORY, "out of memory for the drawn recipe");
        if (input->region && !input->replay && !input->recipe->root.first[TRAIT_READS_REGION] &&
            !crop_to_region(draw))
            return false;
    }
    draw->offered = draw->image;
    return join_clip(draw);
}

// A mixing step that does not fire still leaves a mark, for replay to offer the image at the same point.
static bool run_mixing_step(struct draw *draw, const struct step *step) {
    size_t position = json_array_size(draw->record);
    draw->mixed = false;
    return run_step(draw, step) && (draw->mixed || record_op(draw, &op_no_mix, NULL, position));
}

// A view is an entry of the views step, followed by the rest of the recipe.
static bool run_view(struct draw *draw, int32_t view, const void *context) {
    const struct step *views = context, *root = &draw->input->recipe->root;
    struct argument counts = views->constants[0];
    int32_t entry = counts.count ? 0 : view;
    for (int32_t rest = view; counts.count && (rest -= (int32_t)item(counts, entry)) >= 0;)
        entry++;
    bool done = run_step(draw, &views->children[entry]);
    for (const struct step *step = views + 1; done && step < root->children + root->child_count; step++)
        done = run_step(draw, step);
    draw->sample->letterboxes[view] = draw->image.letterbox;
    return done;
}

static bool finish(struct draw *draw, const struct step *views) {
    int32_t count = views ? draw->input->recipe->views : 1;
    node_ref *roots = draw_alloc(draw, count * sizeof *roots);
    if (!roots || !(draw->sample->letterboxes = draw_alloc(draw, count * sizeof(const double *))))
        return false;
    struct canvas last = draw->image;
    roots[0] = last.node;
    draw->sample->letterboxes[0] = last.letterbox;
    if (views && !(record_op(draw, &op_views, NULL, json_array_size(draw->record)) &&
                   run_branches(draw, count, run_view, views, roots)))
        return false;
    draw->image = last;
    draw->sample->roots = roots;
    draw->sample->root_count = count;
    draw->sample->sources = last.sources;
    draw->sample->source_count = last.source_count;
    return true;
}

// Runs up to the next mixing step or the end. `resuming` says that it stands before a mixing step.
static bool advance(struct draw *draw, bool resuming) {
    const struct step *root = &draw->input->recipe->root;
    if (resuming && !run_mixing_step(draw, &root->children[draw->next++]))
        return false;
    for (; draw->next < root->child_count; draw->next++) {
        const struct step *step = &root->children[draw->next];
        if (step->first[TRAIT_MIXES])
            return true;
        if (step->op == &op_views)
            return finish(draw, step);
        if (!run_step(draw, step))
            return false;
    }
    return finish(draw, NULL);
}

static void abandon(struct draw *draw) {
    json_decref(draw->sample->drawn);
    draw->sample->drawn = NULL;
    draw->image.node = NO_NODE;
}

static bool is_waiting(const struct draw *draw) {
    return draw->image.node && !draw->sample->roots;
}

static void run_mixing_rounds(const struct batch *batch) {
    for (bool waiting = true; waiting;) {
        waiting = false;
        for (struct draw *draw = batch->draws; draw < batch->draws + batch->count; draw++)
            draw->offered = draw->image;
        for (struct draw *draw = batch->draws; draw < batch->draws + batch->count; draw++) {
            if (is_waiting(draw) && !advance(draw, true))
                abandon(draw);
            waiting |= is_waiting(draw);
        }
    }
}

bool recipe_draw(const struct draw_request *request, struct graph *graph, struct arena *arena,
                 struct drawn_sample *samples, struct augd_error *error) {
    struct draw *draws = arena_alloc(arena, request->count * sizeof *draws);
    if (!draws)
        return fail(error, AUGD_NO_MEMORY, "out of memory for drawing");
    struct batch batch = {graph, arena, draws, request->count,
                          .frames = request->frames > 1 ? request->frames : 1};
    for (int32_t i = 0; i < batch.count; i++) {
        samples[i] = (struct drawn_sample){.partner = i, .lambda = 1};
        draws[i] = (struct draw){
            .batch = &batch, .graph = graph, .input = &request->inputs[i], .sample = &samples[i], .index = i};
        if (!start(&draws[i], request) || !advance(&draws[i], false))
            abandon(&draws[i]);
    }
    run_mixing_rounds(&batch);
    if (batch.effort <= LIMIT_DRAWS)
        return true;
    for (int32_t i = 0; i < batch.count; i++)
        abandon(&draws[i]);
    return fail(error, AUGD_OVER_LIMIT,
                "the request is over the limit of %d draws; send fewer samples at once", LIMIT_DRAWS);
}
