// The draw phase: from a request's headers and recipes to one graph, before any pixel is read.
#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "server/sched/work.h"

struct drawing {
    struct work *work;
    const struct request *request;
    int32_t count;
    struct graph *graph;
    struct draw_input *inputs;
    const struct recipe *shared; // the request's
    struct recipe **own;         // by sample
    size_t own_bytes;
    bool has_own;
};

static bool is_shared(const struct request *request, int32_t index) {
    return request->recipes[index].bytes == request->recipe.bytes;
}

static const struct recipe *recipe_of(struct drawing *drawing, int32_t index, const struct recipes *recipes,
                                      struct augd_error *error) {
    const struct request *request = drawing->request;
    if (is_shared(request, index)) {
        if (!drawing->shared)
            fail(error, AUGD_BAD_SAMPLE, "it has no drawn recipe, and the request has no recipe");
        return drawing->shared;
    }
    drawing->has_own = true;
    struct recipe *recipe = drawing->own[index] = recipes_parse(recipes, &request->recipes[index], error);
    if (!recipe)
        return NULL;
    drawing->own_bytes += recipe_bytes(recipe);
    return recipe_check_output(recipe, request->asked.type, error) ? recipe : NULL;
}

static struct shape shape_of(const struct image_info *info) {
    return (struct shape){.width = info->width, .height = info->height, .channels = info->channels};
}

static node_ref add_input(struct drawing *drawing, int32_t index) {
    const struct augd_request *asked = &drawing->request->asked;
    const struct image_info *info = drawing->work->samples[index].info;
    struct annotations annotations = {.sample = &asked->samples[index],
                                      .mask_shape = shape_of(&info[PART_MASK]),
                                      .mask_type = info[PART_MASK].type,
                                      .has_mask_fill = asked->has_mask_fill,
                                      .mask_fill = asked->mask_fill};
    node_ref image = graph_input(drawing->graph, index, shape_of(&info[PART_IMAGE]), info[PART_IMAGE].type);
    return graph_annotate(drawing->graph, image, &annotations);
}

static void add_sample(struct drawing *drawing, int32_t index, const struct recipes *recipes) {
    struct work *work = drawing->work;
    const struct augd_request *asked = &drawing->request->asked;
    struct work_sample *sample = &work->samples[index];
    struct draw_input *input = &drawing->inputs[index];
    struct augd_error error;
    *input =
        (struct draw_input){.recipe = recipe_of(drawing, index, recipes, &error),
                            .replay = !is_shared(drawing->request, index),
                            .seed = asked->seeds[index],
                            .region = asked->samples[index].has_region ? asked->samples[index].region : NULL};
    if (!input->recipe || !sample_probe(asked, index, sample, &error)) {
        sample_fail(sample, &error, &work->arena);
        return;
    }
    enum augd_type type = sample->info[PART_IMAGE].type;
    input->integer = type == AUGD_UINT8 || type == AUGD_UINT16;
    input->image = add_input(drawing, index);
    if (!input->image)
        sample_fail(sample, graph_error(drawing->graph), &work->arena);
    sample->clamps = recipe_clamps(input->recipe) || asked->type == AUGD_UINT8;
    work->mixes |= recipe_mixes(input->recipe);
    work->measures |= !input->integer || sample->info[PART_MASK].type == AUGD_INT32;
}

static void keep_record(struct work_sample *sample, const json_t *drawn, struct arena *arena) {
    char *text = json_dumps(drawn, JSON_COMPACT);
    sample->record = text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
    free(text);
    if (!sample->record)
        sample_fail(sample, &OUT_OF_MEMORY, arena);
}

static void add_views(struct drawing *drawing, int32_t index) {
    struct work *work = drawing->work;
    const struct augd_request *asked = &drawing->request->asked;
    const struct drawn_sample *drawn = &work->drawn[index];
    struct work_sample *sample = &work->samples[index];
    sample->views = arena_zeroed(&work->arena, drawn->root_count, sizeof *sample->views);
    sample->masks = arena_alloc(&work->arena, drawn->root_count * sizeof *sample->masks);
    if (!sample->views || !sample->masks)
        sample_fail(sample, &OUT_OF_MEMORY, &work->arena);
    for (int32_t view = 0; view < drawn->root_count && !sample->error; view++) {
        struct augd_output *output = &sample->views[view];
        struct shape shape = node_shape(drawn->roots[view]);
        output->image =
            tensor_packed(NULL, asked->type, shape.height, shape.width, shape.channels, asked->layout);
        struct mask mask;
        if (!graph_mask(drawing->graph, drawn->roots[view], &mask)) {
            sample_fail(sample, graph_error(drawing->graph), &work->arena);
            return;
        }
        sample->masks[view] = mask.node;
        output->mask_kind = mask.kind;
        if (mask.kind != AUGD_NO_MASK)
            output->mask = tensor_packed(NULL, mask.type, mask.shape.height, mask.shape.width,
                                         mask.shape.channels, AUGD_CHW);
    }
}

static void take_draw(struct drawing *drawing, int32_t index) {
    struct work *work = drawing->work;
    struct drawn_sample *drawn = &work->drawn[index];
    struct work_sample *sample = &work->samples[index];
    sample->for_partner = drawn->for_partner;
    if (!drawn->roots)
        sample_fail(sample, drawn->error, &work->arena);
    if (!sample->error && drawn->drawn)
        keep_record(sample, drawn->drawn, &work->arena);
    json_decref(drawn->drawn);
    drawn->drawn = NULL;
    if (!sample->error)
        add_views(drawing, index);
}

static bool draw_samples(struct drawing *drawing, const struct recipes *recipes, size_t largest,
                         struct augd_error *error) {
    struct work *work = drawing->work;
    for (int32_t index = 0; index < drawing->count; index++) {
        add_sample(drawing, index, recipes);
        work->arena.refused |= drawing->own_bytes > work->arena.limit;
        if (work->arena.refused)
            return fail_no_memory(error);
    }
    struct draw_request request = {.inputs = drawing->inputs,
                                   .count = drawing->count,
                                   .frames = drawing->request->asked.frames,
                                   .record =
                                       drawing->request->asked.record || work->asked.kind == ORDER_EXPLAIN};
    if (!recipe_draw(&request, drawing->graph, &work->arena, work->drawn, error))
        return false;
    for (int32_t index = 0; index < drawing->count; index++)
        take_draw(drawing, index);
    return units_build(work, largest, error);
}

static bool allocate(struct drawing *drawing, struct augd_error *error) {
    struct work *work = drawing->work;
    size_t count = (size_t)drawing->count;
    work->samples = arena_zeroed(&work->arena, count, sizeof *work->samples);
    work->drawn = arena_zeroed(&work->arena, count, sizeof *work->drawn);
    drawing->inputs = arena_alloc(&work->arena, count * sizeof *drawing->inputs);
    drawing->own = arena_zeroed(&work->arena, count, sizeof *drawing->own);
    drawing->graph = graph_create(&work->arena);
    return (work->samples && work->drawn && drawing->inputs && drawing->own && drawing->graph) ||
           fail_no_memory(error);
}

bool draw_request(struct work *work, struct tools *tools, size_t largest, struct augd_error *error) {
    const struct request *request = work->asked.request;
    if (work->asked.kind == ORDER_EXPLAIN && request->asked.count > LIMIT_EXPLAINED)
        return fail(error, AUGD_OVER_LIMIT, "explain takes at most %d samples, not %zu", LIMIT_EXPLAINED,
                    request->asked.count);
    struct drawing drawing = {.work = work, .request = request, .count = (int32_t)request->asked.count};
    struct recipe *parsed = NULL;
    if (request->recipe.bytes) {
        drawing.shared = recipes_find(&tools->recipes, &request->recipe);
        if (!drawing.shared)
            drawing.shared = parsed = recipes_parse(&tools->recipes, &request->recipe, error);
        if (!drawing.shared)
            return false;
    }
    bool drawn = (!drawing.shared || recipe_check_output(drawing.shared, request->asked.type, error)) &&
                 allocate(&drawing, error) && draw_samples(&drawing, &tools->recipes, largest, error);
    for (int32_t index = 0; drawing.has_own && index < drawing.count; index++)
        if (drawing.own[index])
            recipe_free(drawing.own[index]);
    if (parsed)
        recipes_keep(&tools->recipes, &request->recipe, parsed);
    return drawn;
}
