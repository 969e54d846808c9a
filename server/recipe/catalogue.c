// Looks ops up, and describes them and the presets as JSON.
#include <string.h>

#include "server/recipe/op.h"
#include "server/recipe/spelling.h"

static const struct family *const families[] = {
    &resize_family, &crop_family,    &warp_family,  &colour_family, &tone_family,
    &filter_family, &darknet_family, &erase_family, &policy_family, &mix_family,
    &box_family,    &nesting_family, NULL,
};

const struct op *op_find(const char *name) {
    for (const struct family *const *family = families; *family; family++)
        for (const struct op *const *op = (*family)->ops; *op; op++)
            if (!strcmp((*op)->name, name))
                return *op;
    return NULL;
}

// What torchvision and Albumentations call things whose names here are not spelt alike.
static const char *const foreign_names[][2] = {
    {"compose", "sequence"},
    {"random_apply", "sequence"},
    {"random_choice", "one_of"},
    {"grayscale_to_rgb", "rgb"},
    {"to_gray", "random_grayscale"},
    {"channel_shuffle", "random_channel_permutation"},
    {"random_brightness_contrast", "color_jitter"},
    {"hue_saturation_value", "adjust_hsv"},
    {"random_gamma", "adjust_gamma"},
    {"sharpen", "adjust_sharpness"},
    {"shift_scale_rotate", "random_affine"},
    {"coarse_dropout", "cutout"},
    {"pad_if_needed", "pad_to"},
    {"longest_max_size", "resize"},
    {"smallest_max_size", "resize"},
    {"to_tensor", NULL},
    {"to_tensor_v2", NULL},
    {"pil_to_tensor", NULL},
    {"to_image", NULL},
    {"to_dtype", NULL},
    {"to_float", NULL},
    {"convert_image_dtype", NULL},
};

const char *op_nearest(const char *name) {
    for (size_t i = 0; i < sizeof foreign_names / sizeof *foreign_names; i++)
        if (spelt_alike(name, foreign_names[i][0]))
            return foreign_names[i][1];
    struct spelling spelling = {.typed = name};
    for (const struct family *const *family = families; *family; family++)
        for (const struct op *const *op = (*family)->ops; *op; op++)
            spelling_offer(&spelling, (*op)->name);
    return spelling.nearest;
}

int32_t op_parameter_count(const struct op *op) {
    int32_t count = 0;
    while (count < MAX_PARAMETERS && op->parameters[count].name)
        count++;
    return count;
}

// Takes over both references; after any failure the result is NULL.
static json_t *append(json_t *array, json_t *entry) {
    if (!json_array_append_new(array, entry))
        return array;
    json_decref(array);
    return NULL;
}

static json_t *describe_parameter(const struct parameter *parameter) {
    const struct domain *domain = parameter->domain;
    bool numeric = domain->kind < KIND_FLAG;
    json_t *choices = domain->words ? json_array() : NULL;
    for (const char *const *word = domain->words; word && *word; word++)
        choices = append(choices, json_string(*word));
    struct argument low = number(domain->low), high = number(domain->high);
    return json_pack("{ss ss ss so* so* so* so* so*}", "name", parameter->name, "type", domain_form(domain),
                     "doc", parameter->doc, "required", parameter->fallback ? NULL : json_true(), "default",
                     parameter->fallback ? json_loads(parameter->fallback, JSON_DECODE_ANY, NULL) : NULL,
                     "minimum", numeric ? argument_to_json(low, domain) : NULL, "maximum",
                     numeric ? argument_to_json(high, domain) : NULL, "choices", choices);
}

static json_t *describe_op(const struct op *row, const char *family) {
    const struct op *op = row->same_as ? row->same_as : row;
    json_t *parameters = json_array();
    if (op->nesting)
        parameters =
            append(parameters,
                   json_pack("{ss ss ss sb}", "name", "steps", "type", "a list of steps", "doc",
                             "Each entry is a step, or a list of steps to run in order.", "required", true));
    for (int32_t i = 0; i < op_parameter_count(op); i++)
        parameters = append(parameters, describe_parameter(&op->parameters[i]));
    return json_pack("{ss ss ss sf ss* so}", "name", row->name, "family", family, "doc", row->doc, "p",
                     row->chance ? row->chance : 1, "same_as", row->same_as ? op->name : NULL, "parameters",
                     parameters);
}

json_t *recipe_catalogue(void) {
    json_t *ops = json_array(), *described = json_array();
    for (const struct family *const *family = families; *family; family++)
        for (const struct op *const *op = (*family)->ops; *op; op++)
            ops = append(ops, describe_op(*op, (*family)->name));
    for (const struct preset *preset = presets; preset->name; preset++)
        described = append(described, json_pack("{ss ss so}", "name", preset->name, "doc", preset->doc,
                                                "steps", preset_steps(preset)));
    return json_pack("{so so}", "ops", ops, "presets", described);
}
