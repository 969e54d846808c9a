// A plan as text, for people.
#include "server/plan/compile.h"

#include "proto/names.h"
#include "server/plan/node.h"

static const char *const read_names[READ_KINDS] = {"fill",     "gather", "resample", "resample-fixed",
                                                   "convolve", "warp",   "peak"};
static const char *const step_names[STEP_KINDS] = {"scale",  "clamp", "floor",  "threshold", "power", "table",
                                                   "matrix", "hsv",   "levels", "noise",     "blend"};
static const char *const reduce_names[] = {"none", "mean", "range", "histogram", "orientation"};
static const char *const filter_names[] = {"nearest", "bilinear", "bicubic"};
static const char *const border_names[] = {"fill", "edge", "reflect", "symmetric", "keep"};

static void print_surface(const struct compiled *compiled, int32_t index, FILE *out) {
    const struct surface *surface = &compiled->plan.surfaces[index];
    fprintf(out, "s%d: %dx%dx%d %s, ", index, surface->height, surface->width, surface->channels,
            TYPE_NAMES.text[surface->type]);
    if (surface->role == SURFACE_INPUT) {
        const struct plan_input *input = &compiled->inputs[surface->index];
        fprintf(out, "%s of sample %d from x %d, y %d\n", input->mask ? "mask" : "image", input->sample,
                input->window.x, input->window.y);
    } else if (surface->role == SURFACE_OUTPUT) {
        fprintf(out, "output %d\n", surface->index);
    } else {
        fputs("scratch\n", out);
    }
}

// As a NumPy slice of rows, columns and channels.
static void print_slice(int32_t surface, struct rect area, int32_t channel, int32_t channels, FILE *out) {
    fprintf(out, " s%d[%d:%d, %d:%d, %d:%d]", surface, area.y, area.y + area.height, area.x,
            area.x + area.width, channel, channel + channels);
}

static void print_floats(const union word *words, int32_t count, FILE *out) {
    for (int32_t i = 0; i < count; i++)
        fprintf(out, " %g", words[i].f);
}

static void print_read(const struct pass *pass, FILE *out) {
    fprintf(out, "stage %d: %s", pass->stage, read_names[pass->read]);
    if (pass->read == READ_FILL) {
        for (int32_t lane = 0; lane < pass->read_lanes; lane++)
            fprintf(out, " %g", pass->fill[lane]);
    } else {
        print_slice(pass->source,
                    (struct rect){pass->source_x, pass->source_y, pass->source_width, pass->source_height},
                    pass->source_channel, pass->read_lanes, out);
    }
    if (pass->row_taps)
        fprintf(out, ", %dx%d taps", pass->row_taps, pass->column_taps);
    if (pass->read == READ_WARP)
        fprintf(out, ", %s, %s", pass->perspective ? "perspective" : "affine", filter_names[pass->sampling]);
    if (pass->read == READ_WARP || pass->read == READ_CONVOLVE)
        fprintf(out, ", border %s", border_names[pass->border]);
    if (pass->displacement != NO_SURFACE)
        fprintf(out, ", displaced by s%d", pass->displacement);
    fputc('\n', out);
}

static bool comes_from_reduction(const struct plan *plan, int32_t at) {
    for (const struct pass *pass = plan->passes; pass < plan->passes + plan->pass_count; pass++)
        if (pass->reduce && pass->result_at == at + (pass->reduce == REDUCE_MEAN ? LANES : 0))
            return true;
    return false;
}

static void print_step(const struct plan *plan, const union word *step, FILE *out) {
    int kind = step[0].i;
    int32_t lanes = step[1].i;
    const union word *arguments = plan->words + step[2].i;
    fprintf(out, "    %s", step_names[kind]);
    if ((kind == STEP_SCALE || kind == STEP_TABLE) && comes_from_reduction(plan, step[2].i)) {
        fputs(" from the reduction", out);
    } else if (kind == STEP_SCALE) {
        print_floats(arguments, lanes, out);
        fputs(", plus", out);
        print_floats(arguments + LANES, lanes, out);
    } else if (kind == STEP_BLEND) {
        fprintf(out, " %g, plus %g of s%d", arguments[0].f, arguments[1].f, arguments[2].i);
    } else {
        print_floats(arguments, kind == STEP_NOISE ? 1 : step_argument_count(kind), out);
    }
    fputc('\n', out);
}

void plan_print(const struct compiled *compiled, FILE *out) {
    const struct plan *plan = &compiled->plan;
    for (int32_t i = 0; i < plan->surface_count; i++)
        print_surface(compiled, i, out);
    for (const struct pass *pass = plan->passes; pass < plan->passes + plan->pass_count; pass++) {
        print_read(pass, out);
        for (int32_t i = 0; i < pass->step_count; i++)
            print_step(plan, plan->words + pass->steps_at + i * STEP_WORDS, out);
        if (pass->reduce)
            fprintf(out, "    reduce %s\n", reduce_names[pass->reduce]);
        if (pass->target != NO_SURFACE) {
            fputs("    store", out);
            print_slice(pass->target,
                        (struct rect){pass->target_x, pass->target_y, pass->width, pass->height},
                        pass->target_channel, pass->store_lanes, out);
            fputc('\n', out);
        }
    }
}
