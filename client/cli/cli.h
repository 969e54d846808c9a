// What augctl's commands share: their options, the connection, and the terminal.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "client/augd.h"

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 3 };

// A word of the command line that is not an option, with the targets that follow it.
struct operand {
    const char *text, *mask;
    float *boxes, *keypoints;
    int32_t box_count, keypoint_count;
    bool has_region;
    float region[4];
};

struct options {
    const struct command *command;
    struct operand *operands;
    size_t operand_count;

    struct augd_options connection;
    bool local;
    const char **daemon_arguments; // ends with NULL

    const char *recipe, *output;
    struct augd_request request; // its options, without recipe or samples
    bool has_seed, has_tensor_form;
    uint64_t seed;
    int32_t copies, batch, in_flight, count, height, width; // 0 when not given
    double seconds;
    bool npy, overwrite, prefilled, json, markdown;
};

struct command {
    const char *name, *operands, *summary;
    const char *letters; // of the options that it takes, as in options.c
    size_t most_operands;
    int (*run)(const struct options *options);
};

// Ends the program on a mistake, and after --help.
struct options options_parse(const struct command *command, int count, char **words);
void options_free(struct options *options);

int command_run(const struct options *options);
int command_preview(const struct options *options);
int command_explain(const struct options *options);
int command_bench(const struct options *options);
int command_ops(const struct options *options);
int command_presets(const struct options *options);
int command_stats(const struct options *options);
int command_top(const struct options *options);

// Connects, with --local to a new private daemon. main() closes it.
augd_client *cli_connect(const struct options *options);
// Takes over a reply of libaugd's, and ends the program if there is none.
json_t *cli_json(char *text, const struct augd_error *error);

// These write control characters other than line ends as '?': file names and replies must stay text.
void print(FILE *stream, const char *format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
// With real numbers as short as they can be.
void print_json(const json_t *value, size_t flags);
// As a recipe file, a step to a line.
void print_steps(const json_t *steps);

// These end the program when memory runs out.
void *checked(void *memory);
char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline const char *string_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}
