#include "tests/support/drawing.h"

#include <stdlib.h>
#include <string.h>

#include "server/cpu/cpu.h"
#include "server/plan/targets.h"
#include "server/recipe/random.h"

static void *allocate(struct drawing *drawing, size_t count, size_t size) {
    void *memory = arena_zeroed(&drawing->arena, count + 1, size);
    if (!memory)
        abort();
    return memory;
}

static struct shape shape_of(const struct drawing *drawing, int32_t sample) {
    return drawing->shapes[drawing->shapes[sample].channels ? sample : 0];
}

static node_ref add_input(struct drawing *drawing, struct graph *graph, int32_t index) {
    struct shape shape = shape_of(drawing, index);
    float *box = allocate(drawing, 4, sizeof *box);
    box[0] = (float)(shape.width * index) / (2 * DRAWING_SAMPLES);
    box[2] = (float)shape.width;
    box[3] = (float)shape.height / 2;
    struct augd_sample *sample = allocate(drawing, 1, sizeof *sample);
    sample->boxes = box;
    sample->box_count = 1;
    return graph_annotate(graph, graph_input(graph, index, shape, AUGD_UINT8),
                          &(struct annotations){.sample = sample});
}

static void run_each(struct drawing *drawing, const struct recipe *const *recipes, bool replay) {
    struct graph *graph = graph_create(&drawing->arena);
    struct draw_input inputs[DRAWING_SAMPLES];
    for (int32_t i = 0; i < drawing->count; i++)
        inputs[i] = (struct draw_input){recipes[i],
                                        drawing->missing[i] ? NO_NODE : add_input(drawing, graph, i),
                                        true,
                                        replay,
                                        drawing->first_seed + i,
                                        drawing->region};
    struct draw_request request = {inputs, drawing->count, drawing->frames, true};
    struct augd_error error;
    if (!recipe_draw(&request, graph, &drawing->arena, drawing->samples, &error))
        abort();
}

void drawing_run(struct drawing *drawing, const struct recipe *recipe) {
    const struct recipe *recipes[DRAWING_SAMPLES];
    for (int32_t i = 0; i < DRAWING_SAMPLES; i++)
        recipes[i] = recipe;
    run_each(drawing, recipes, false);
}

void drawing_free(struct drawing *drawing) {
    for (int32_t i = 0; i < drawing->count; i++)
        json_decref(drawing->samples[i].drawn);
    arena_free(&drawing->arena);
}

static struct augd_tensor new_tensor(struct drawing *drawing, struct shape shape, enum augd_type type) {
    struct augd_tensor tensor =
        tensor_packed(NULL, type, shape.height, shape.width, shape.channels, AUGD_HWC);
    tensor.data = allocate(drawing, tensor_bytes(&tensor), 1);
    return tensor;
}

static struct augd_tensor input_window(struct drawing *drawing, struct plan_input input) {
    struct augd_tensor image = new_tensor(drawing, shape_of(drawing, input.sample), AUGD_UINT8);
    struct random random = random_start(input.sample);
    for (size_t i = 0; i < tensor_bytes(&image); i++)
        ((uint8_t *)image.data)[i] = (uint8_t)random_bits(&random);
    return tensor_window(&image, input.window);
}

// Has no data if the image would take long, or cannot be compiled.
static struct augd_tensor render(struct drawing *drawing, node_ref node) {
    enum { MOST_WORK = 50 << 20, MOST_PIXELS = 1 << 19 };
    struct root root = {node, AUGD_FLOAT32};
    struct shape shape = node_shape(node);
    struct estimate estimate;
    struct compiled compiled;
    struct augd_error error;
    if (!plan_estimate(&root, 1, &drawing->arena, &estimate) || estimate.work > MOST_WORK ||
        shape.width * shape.height > MOST_PIXELS ||
        !plan_compile(&(struct unit){.roots = &root, .root_count = 1}, &drawing->arena, &compiled, &error))
        return (struct augd_tensor){0};
    struct augd_tensor output = new_tensor(drawing, shape, AUGD_FLOAT32);
    struct augd_tensor *inputs = allocate(drawing, compiled.input_count, sizeof *inputs);
    for (int32_t i = 0; i < compiled.input_count; i++)
        inputs[i] = input_window(drawing, compiled.inputs[i]);
    struct job job = {&compiled.plan, inputs, &output,
                      allocate(drawing, compiled.plan.angle_count, sizeof(float))};
    struct cpu_engine *engine = cpu_create(cpu_best_level());
    if (!engine || !cpu_run(engine, &job))
        abort();
    cpu_destroy(engine);
    return output;
}

static const char *compare(struct drawing *first, struct drawing *second, int32_t index) {
    const struct drawn_sample *drawn = &first->samples[index], *replayed = &second->samples[index];
    for (int32_t i = 0; i < drawn->source_count; i++)
        if (!first->samples[drawn->sources[i]].roots)
            return NULL; // the server fails this sample too
    if (!replayed->roots)
        return "a replayed sample failed";
    if (!json_equal(drawn->drawn, replayed->drawn))
        return "a drawn recipe drew to another";
    if (drawn->partner != replayed->partner || drawn->lambda != replayed->lambda ||
        drawn->root_count != replayed->root_count)
        return "the partner, lambda or views differ";
    for (int32_t view = 0; view < drawn->root_count; view++) {
        struct augd_tensor a = render(first, drawn->roots[view]), b = render(second, replayed->roots[view]);
        if (tensor_bytes(&a) != tensor_bytes(&b) ||
            (a.data && b.data && memcmp(a.data, b.data, tensor_bytes(&a)) != 0))
            return "the bytes differ";
    }
    return NULL;
}

const char *drawing_replay_fault(struct drawing *drawing) {
    static struct augd_error error;
    struct drawing replay = *drawing;
    replay.arena = (struct arena){0};
    replay.first_seed += DRAWING_SAMPLES;
    struct recipe *recipes[DRAWING_SAMPLES] = {0};
    const char *fault = NULL;
    for (int32_t i = 0; i < drawing->count; i++) {
        char *text = json_dumps(drawing->samples[i].drawn, 0);
        recipes[i] = text ? recipe_from_text(text, strlen(text), &error) : NULL;
        replay.missing[i] = !recipes[i];
        fault = text && !recipes[i] ? error.message : fault;
        free(text);
    }
    run_each(&replay, (const struct recipe *const *)recipes, true);
    for (int32_t i = 0; i < drawing->count; i++) {
        fault = fault || !recipes[i] ? fault : compare(drawing, &replay, i);
        recipe_free(recipes[i]);
    }
    drawing_free(&replay);
    return fault;
}
