// augctl ops and presets.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/cli.h"

static void print_whole(const json_t *value) {
    print_json(value, JSON_INDENT(2));
    putchar('\n');
}

static void print_values(const json_t *parameter) {
    const json_t *choices = json_object_get(parameter, "choices"),
                 *minimum = json_object_get(parameter, "minimum");
    print(stdout, "%s", string_at(parameter, "type"));
    for (size_t i = 0; i < json_array_size(choices); i++) {
        fputs(i ? ", " : ": ", stdout);
        print_json(json_array_get(choices, i), 0);
    }
    if (minimum)
        printf(", %.10g to %.10g", json_number_value(minimum), number_at(parameter, "maximum"));
}

static void print_default(const json_t *parameter, const char *quote) {
    const json_t *value = json_object_get(parameter, "default");
    if (!value || json_is_null(value)) {
        fputs(json_is_true(json_object_get(parameter, "required")) ? "required" : "optional", stdout);
        return;
    }
    fputs(quote, stdout);
    print_json(value, 0);
    fputs(quote, stdout);
}

static void describe_op(const json_t *op) {
    const json_t *parameters = json_object_get(op, "parameters");
    print(stdout, "%s: %s\n\n  p (%g)\n      The chance that the step runs.\n", string_at(op, "name"),
          string_at(op, "doc"), number_at(op, "p"));
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = json_array_get(parameters, i);
        print(stdout, "  %s (", string_at(parameter, "name"));
        print_default(parameter, "");
        fputs("): ", stdout);
        print_values(parameter);
        print(stdout, "\n      %s\n", string_at(parameter, "doc"));
    }
}

static void describe_op_in_markdown(const json_t *op) {
    const json_t *parameters = json_object_get(op, "parameters");
    print(stdout, "\n### `%s`\n\n%s", string_at(op, "name"), string_at(op, "doc"));
    if (number_at(op, "p") != 1)
        printf(" `p` defaults to %g.", number_at(op, "p"));
    putchar('\n');
    if (json_array_size(parameters))
        puts("\n| Parameter | Default | Values | Meaning |\n|---|---|---|---|");
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = json_array_get(parameters, i);
        print(stdout, "| `%s` | ", string_at(parameter, "name"));
        print_default(parameter, "`");
        fputs(" | ", stdout);
        print_values(parameter);
        print(stdout, " | %s |\n", string_at(parameter, "doc"));
    }
}

static void list_ops(const json_t *ops, bool markdown) {
    if (markdown)
        puts("# Ops\n\n`augctl ops --markdown` writes this page from the server's op table. "
             "[Recipes](recipes.md) explains "
             "steps, `p` and\ndistributions. Colours are in 0..1, sizes are `[height, width]` and angles are "
             "degrees.");
    const char *family = "";
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        if (strcmp(family, string_at(op, "family")) != 0 && *(family = string_at(op, "family")))
            print(stdout, "%s%c%s\n",
                  markdown ? "\n## "
                  : i      ? "\n"
                           : "",
                  toupper((unsigned char)*family), family + 1);
        if (markdown)
            describe_op_in_markdown(op);
        else
            print(stdout, "  %-28s %s\n", string_at(op, "name"), string_at(op, "doc"));
    }
}

// The server's complaint about an unknown name gives the nearest one.
static _Noreturn void die_of_unknown(augd_client *client, const char *recipe) {
    struct augd_error error = {.message = "that is not a name"};
    augd_free(augd_augment(client, &(struct augd_request){.recipe = recipe}, &error));
    die(EXIT_FAILURE, "%s", error.message);
}

int command_ops(const struct options *options) {
    struct augd_error error;
    augd_client *client = cli_connect(options);
    json_t *ops = cli_json(augd_ops(client, &error), &error);
    const char *name = options->operand_count ? options->operands[0].text : NULL;
    const json_t *op = NULL;
    for (size_t i = 0; name && i < json_array_size(ops); i++)
        if (strcmp(name, string_at(json_array_get(ops, i), "name")) == 0)
            op = json_array_get(ops, i);
    if (name && !op)
        die_of_unknown(client, text_of("[{\"op\": \"%s\"}]", name));
    if (options->json)
        print_whole(op ? op : ops);
    else if (!op)
        list_ops(ops, options->markdown);
    else if (options->markdown)
        describe_op_in_markdown(op);
    else
        describe_op(op);
    json_decref(ops);
    return EXIT_SUCCESS;
}

int command_presets(const struct options *options) {
    struct augd_error error;
    augd_client *client = cli_connect(options);
    json_t *presets = cli_json(augd_presets(client, &error), &error), *preset;
    const char *name = options->operand_count ? options->operands[0].text : NULL;
    if (name) {
        if (!(preset = json_object_get(presets, name)))
            die_of_unknown(client, name);
        print_steps(json_object_get(preset, "recipe"));
    } else if (options->json) {
        print_whole(presets);
    } else {
        json_object_foreach(presets, name, preset) {
            print(stdout, "%-24s %s\n", name, string_at(preset, "doc"));
        }
    }
    json_decref(presets);
    return EXIT_SUCCESS;
}
