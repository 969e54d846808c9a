#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "client/cli/cli.h"
#include "proto/bounds.h"
#include "proto/names.h"

struct flag {
    char letter; // commands name their options by it
    const char *name, *value, *help;
};

#define SHORT_LETTERS "rosnh"

static const struct flag FLAGS[] = {
    {'r', "recipe", "RECIPE", "a preset's name, a JSON file (- is standard input) or JSON text"},
    {'o', "output", "PATH", "the folder for run, or the file for preview (preview.png)"},
    {'s', "seed", "N", "repeat an earlier run's draws (fresh ones)"},
    {'n', "copies", "N", "draws of each image (1; 7 for preview)"},
    {'f', "format", "png|npy", "pictures with normalisation undone, or exact tensors (png)"},
    {'z', "size", "HxW", "of the built-in picture, used when no file is given (375x500)"},
    {'d', "dtype", "TYPE", "of tensors: float32, float16, bfloat16 or uint8 (float32)"},
    {'L', "layout", "chw|hwc", "of tensors (chw)"},
    {'c', "decode", "MODE", "rgb, grey, rgba or unchanged (rgb)"},
    {'x', "exif", "MODE", "apply or ignore EXIF orientation (apply; asked for if there are targets)"},
    {'B', "batch", "N", "images in a request, among which ops mix (32; 64 for bench)"},
    {'D', "record", NULL, "also write each drawn recipe, as a .json file"},
    {'O', "overwrite", NULL, "replace earlier outputs; inputs are never replaced"},
    {'m', "mask", "FILE", "a label image for the file before it"},
    {'b', "box", "X1,Y1,X2,Y2", "a box in the file before it; may be repeated"},
    {'k', "keypoint", "X,Y", "a keypoint in the file before it; may be repeated"},
    {'R', "region", "X1,Y1,X2,Y2", "the subject of the file before it"},
    {'I', "in-flight", "N", "requests kept going at once (3)"},
    {'S', "seconds", "S", "the length of each measurement (2)"},
    {'N', "count", "N", "stop after this many screens"},
    {'P', "prefilled", NULL, "send the built-in picture from shared memory, with no copy"},
    {'U', "no-shared-memory", NULL, "send pixels through the socket"},
    {'j', "json", NULL, "print JSON"},
    {'M', "markdown", NULL, "print the reference page"},
    {'a', "address", "ADDRESS", "unix:PATH or tcp:HOST:PORT ($AUGD_ADDRESS, else the system socket)"},
    {'K', "key-file", "PATH", "the server's key, for TLS ($AUGD_KEY_FILE)"},
    {'l', "local", NULL, "start a private daemon for this command"},
    {'E', "engine", "ENGINE", "with --local: auto, cpu or vulkan"},
    {'G', "device", "NAME", "with --local: the GPU, by name or index"},
    {'T', "threads", "N", "with --local: its CPU workers"},
    {'C', "cache", "SIZE", "with --local: its cache of decoded images"},
    {'h', "help", NULL, "show this"},
};
enum { FLAG_COUNT = sizeof FLAGS / sizeof *FLAGS, OPERAND = 1, MOST_IN_FLIGHT = 1024, MOST_SECONDS = 86400 };

static bool takes(const struct command *command, const struct flag *flag) {
    return flag->letter == 'h' || strchr(command->letters, flag->letter);
}

static _Noreturn void show_help(const struct command *command) {
    printf("Usage: augctl %s [OPTION]... %s\n%s.\n\nOptions (and their defaults):\n", command->name,
           command->operands, command->summary);
    for (const struct flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        if (!takes(command, flag))
            continue;
        char form[64];
        snprintf(form, sizeof form, "--%s %s", flag->name, flag->value ? flag->value : "");
        if (strchr(SHORT_LETTERS, flag->letter))
            printf("  -%c, %-22s %s\n", flag->letter, form, flag->help);
        else
            printf("      %-22s %s\n", form, flag->help);
    }
    exit(EXIT_SUCCESS);
}

static uint64_t parse_integer(const struct flag *flag, const char *text, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);
    if (end == text || *end || errno || strchr(text, '-') || value < least || value > most)
        die(EXIT_USAGE, "--%s takes a whole number from %ju to %ju, not '%s'", flag->name, (uintmax_t)least,
            (uintmax_t)most, text);
    return value;
}

static void parse_numbers(const struct flag *flag, const char *text, char separator, float *numbers,
                          int count) {
    const char *at = text;
    for (int i = 0; i < count; i++) {
        char *end;
        numbers[i] = strtof(at, &end);
        if (end == at || !isfinite(numbers[i]) || *end != (i + 1 < count ? separator : '\0'))
            die(EXIT_USAGE, "--%s takes %s, not '%s'", flag->name, flag->value, text);
        at = end + 1;
    }
}

static int parse_name(const struct flag *flag, const char *text, const struct names *names) {
    int value = names_find(names, text, strlen(text));
    char known[128];
    names_list(names, known, sizeof known);
    if (value < 0)
        die(EXIT_USAGE, "--%s takes one of %s, not '%s'", flag->name, known, text);
    return value;
}

static float *append_row(float **rows, int32_t *count, size_t length) {
    *rows = checked(reallocarray(*rows, (size_t)*count + 1, length * sizeof **rows));
    return *rows + (size_t)(*count)++ * length;
}

static void set_target(struct options *options, const struct flag *flag, const char *text) {
    if (!options->operand_count)
        die(EXIT_USAGE, "--%s goes after the file that it belongs to", flag->name);
    struct operand *operand = &options->operands[options->operand_count - 1];
    if (flag->letter == 'm') {
        operand->mask = text;
    } else if (flag->letter == 'b') {
        parse_numbers(flag, text, ',', append_row(&operand->boxes, &operand->box_count, 4), 4);
    } else if (flag->letter == 'k') {
        float *keypoint = append_row(&operand->keypoints, &operand->keypoint_count, 3);
        parse_numbers(flag, text, ',', keypoint, 2);
        keypoint[2] = 1;
    } else {
        parse_numbers(flag, text, ',', operand->region, 4);
        operand->has_region = true;
    }
}

static void set_size(struct options *options, const struct flag *flag, const char *text) {
    char *height = checked(strdup(text)), *width = strchr(height, 'x');
    if (width)
        *width++ = '\0';
    options->height = (int32_t)parse_integer(flag, height, 1, LIMIT_SIDE);
    options->width = (int32_t)parse_integer(flag, width ? width : height, 1, LIMIT_SIDE);
    free(height);
}

static void set_seconds(struct options *options, const struct flag *flag, const char *text) {
    float seconds;
    parse_numbers(flag, text, ',', &seconds, 1);
    if (seconds <= 0 || seconds > MOST_SECONDS)
        die(EXIT_USAGE, "--seconds takes a time above 0 and up to %d, not '%s'", MOST_SECONDS, text);
    options->seconds = seconds;
}

static void pass_to_daemon(struct options *options, const struct flag *flag, const char *text) {
    const char **end = options->daemon_arguments;
    while (*end)
        end++;
    *end = text_of("--%s=%s", flag->name, text);
}

static void set_option(struct options *options, const struct flag *flag, const char *text) {
    static const char *const FORMATS[] = {"png", "npy"};
    struct augd_request *request = &options->request;
    options->has_seed |= flag->letter == 's';
    options->has_tensor_form |= flag->letter == 'd' || flag->letter == 'L';
    switch (flag->letter) {
    case 'r': options->recipe = text; break;
    case 'o': options->output = text; break;
    case 's': options->seed = parse_integer(flag, text, 0, UINT64_MAX); break;
    case 'n': options->copies = (int32_t)parse_integer(flag, text, 1, LIMIT_SAMPLES); break;
    case 'f': options->npy = parse_name(flag, text, &(struct names)NAMES(FORMATS)); break;
    case 'z': set_size(options, flag, text); break;
    case 'd': request->type = parse_name(flag, text, &(struct names){TYPE_NAMES.text, AUGD_UINT8 + 1}); break;
    case 'L': request->layout = parse_name(flag, text, &LAYOUT_NAMES); break;
    case 'c': request->decode = parse_name(flag, text, &DECODE_NAMES); break;
    case 'x': request->exif = parse_name(flag, text, &EXIF_NAMES); break;
    case 'B': options->batch = (int32_t)parse_integer(flag, text, 1, LIMIT_SAMPLES); break;
    case 'D': request->record = true; break;
    case 'O': options->overwrite = true; break;
    case 'm':
    case 'b':
    case 'k':
    case 'R': set_target(options, flag, text); break;
    case 'I': options->in_flight = (int32_t)parse_integer(flag, text, 1, MOST_IN_FLIGHT); break;
    case 'S': set_seconds(options, flag, text); break;
    case 'N': options->count = (int32_t)parse_integer(flag, text, 1, INT32_MAX); break;
    case 'P': options->prefilled = true; break;
    case 'U': options->connection.no_shared_memory = true; break;
    case 'j': options->json = true; break;
    case 'M': options->markdown = true; break;
    case 'a': options->connection.address = text; break;
    case 'K': options->connection.key_file = text; break;
    case 'l': options->local = true; break;
    case 'h': show_help(options->command);
    default: pass_to_daemon(options, flag, text);
    }
}

static void add_operand(struct options *options, const char *text) {
    if (options->operand_count == options->command->most_operands)
        die(EXIT_USAGE, "%s does not expect '%s'", options->command->name, text);
    options->operands[options->operand_count++].text = text;
}

static void read_words(struct options *options, int count, char **words) {
    struct option known[FLAG_COUNT + 1] = {0}, *next = known;
    for (const struct flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++)
        if (takes(options->command, flag))
            *next++ = (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                                      flag->letter};
    // Operands come in order, because targets belong to the file before them.
    for (int letter, at = 1; (letter = getopt_long(count, words, "-:r:o:s:n:h", known, NULL)) != -1;
         at = optind) {
        const struct flag *flag = FLAGS;
        while (flag < FLAGS + FLAG_COUNT && flag->letter != letter)
            flag++;
        if (letter == OPERAND)
            add_operand(options, optarg);
        else if (letter == ':')
            die(EXIT_USAGE, "%s needs a value", words[at]);
        else if (flag < FLAGS + FLAG_COUNT && takes(options->command, flag))
            set_option(options, flag, optarg);
        else
            die(EXIT_USAGE, "%s has no option '%s': see 'augctl %s --help'", options->command->name,
                words[at], options->command->name);
    }
    while (optind < count)
        add_operand(options, words[optind++]);
}

struct options options_parse(const struct command *command, int count, char **words) {
    struct options options = {.command = command};
    options.operands = checked(calloc((size_t)count, sizeof *options.operands));
    options.daemon_arguments = checked(calloc((size_t)count, sizeof *options.daemon_arguments));
    read_words(&options, count, words);
    if (options.local && options.connection.address)
        die(EXIT_USAGE, "give --local or --address, not both");
    if (!options.local && options.daemon_arguments[0])
        die(EXIT_USAGE, "%s sets up a private daemon, so it needs --local", options.daemon_arguments[0]);
    // A fresh seed is printed, so it is kept short enough to type.
    uint32_t fresh;
    if (!options.has_seed && getrandom(&fresh, sizeof fresh, 0) == sizeof fresh)
        options.seed = fresh;
    return options;
}

void options_free(struct options *options) {
    for (size_t i = 0; i < options->operand_count; i++) {
        free(options->operands[i].boxes);
        free(options->operands[i].keypoints);
    }
    for (const char **argument = options->daemon_arguments; *argument; argument++)
        free((char *)*argument);
    free(options->operands);
    free(options->daemon_arguments);
}
