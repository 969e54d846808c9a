#include "server/options.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/address.h"
#include "proto/error.h"

enum {
    MOST_THREADS = 1024,
    LEAST_MEMORY = 16 << 20, // below this not even one photo fits
    DEFAULT_GPU_MEMORY = 512 << 20,
    DEFAULT_SHARE_OF_RAM = 8,
};

const char OPTIONS_HELP[] =
    "Usage: augd [OPTION]...\n"
    "Serve image augmentation to training processes.\n"
    "\n"
    "Options:\n"
    "  --listen ADDRESS      unix:PATH or tcp:HOST:PORT; may be repeated. The default is\n"
    "                        systemd's sockets, or else " SYSTEM_ADDRESS "\n"
    "  --engine NAME         auto (default): a GPU first, overflowing to the CPU; cpu;\n"
    "                        or vulkan, which also accepts a software device\n"
    "  --device NAME|INDEX   a Vulkan device to use; may be repeated (default: one GPU)\n"
    "  --require-gpu         fail to start without a GPU\n"
    "  --threads N           CPU workers (default: one for each core that may be used)\n"
    "  --memory SIZE         for requests in flight (default: an eighth of RAM, or of\n"
    "                        the cgroup's limit)\n"
    "  --cache SIZE          for decoded images; 0 turns it off (default: as above)\n"
    "  --gpu-memory SIZE     reserved on each device (default: 512M)\n"
    "  --key-file PATH       require TLS with this key from 'augctl keygen' on every TCP\n"
    "                        socket; needed to listen beyond loopback\n"
    "  --metrics HOST:PORT   serve /metrics and /health over HTTP\n"
    "  --parent-fd N         run as a private daemon: write the addresses to this socket\n"
    "                        when ready, and exit when its other end closes\n"
    "  --help                show this text\n"
    "  --version             show the version\n"
    "\n"
    "A SIZE is a number of bytes, or of K, M, G or T (powers of 1024), such as 1.5G.\n";

static const struct option FLAGS[] = {
    {"listen", required_argument, NULL, 'l'},    {"engine", required_argument, NULL, 'e'},
    {"device", required_argument, NULL, 'd'},    {"require-gpu", no_argument, NULL, 'r'},
    {"threads", required_argument, NULL, 't'},   {"memory", required_argument, NULL, 'm'},
    {"cache", required_argument, NULL, 'c'},     {"gpu-memory", required_argument, NULL, 'g'},
    {"key-file", required_argument, NULL, 'k'},  {"metrics", required_argument, NULL, 'M'},
    {"parent-fd", required_argument, NULL, 'p'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},         {0},
};

static bool parse_size(const char *flag, const char *text, size_t *size, struct augd_error *error) {
    static const char UNITS[] = "KMGT";
    char *rest;
    double bytes = strtod(text, &rest);
    bool plain_number = rest > text && rest == text + strspn(text, "0123456789.");
    rest += *rest == ' ';
    const char *unit = *rest ? strchr(UNITS, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        bytes *= (double)(1ull << 10 * (unit - UNITS + 1));
        rest += rest[1] == 'i' ? 2 : 1;
    }
    if (!plain_number || (*rest && strcasecmp(rest, "B") != 0) || bytes > 0x1p60)
        return fail(error, AUGD_BAD_REQUEST, "%s needs a size such as 512M or 4G, not '%s'", flag, text);
    // Whoever writes "--cache 16" does not mean sixteen bytes.
    if (bytes > 0 && bytes < 1 << 16 && !unit)
        return fail(error, AUGD_BAD_REQUEST, "%s %s needs a unit, such as M or G", flag, text);
    *size = (size_t)bytes;
    return true;
}

static bool parse_count(const char *flag, const char *text, int least, int most, int *count,
                        struct augd_error *error) {
    char *rest;
    long number = strtol(text, &rest, 10);
    if (rest == text || *rest || number < least || number > most)
        return fail(error, AUGD_BAD_REQUEST, "%s needs a whole number from %d to %d, not '%s'", flag, least,
                    most, text);
    *count = (int)number;
    return true;
}

static bool parse_engine(const char *text, enum engine_choice *engine, struct augd_error *error) {
    for (*engine = ENGINE_AUTO; *engine <= ENGINE_VULKAN; ++*engine)
        if (strcmp(text, ENGINE_NAMES[*engine]) == 0)
            return true;
    return fail(error, AUGD_BAD_REQUEST, "--engine is auto, cpu or vulkan, not '%s'", text);
}

static bool append(const char *flag, const char *text, const char **list, int *count, int most,
                   struct augd_error *error) {
    if (*count == most)
        return fail(error, AUGD_OVER_LIMIT, "%s may be given at most %d times", flag, most);
    list[(*count)++] = text;
    return true;
}

static bool apply_flag(struct options *options, int flag, const char *word, struct augd_error *error) {
    struct sched_config *sched = &options->sched;
    switch (flag) {
    case 'l':
        return append("--listen", optarg, options->listen, &options->listen_count, MOST_LISTENERS, error);
    case 'd':
        return append("--device", optarg, options->devices, &sched->device_count, MOST_NAMED_DEVICES, error);
    case 'e': return parse_engine(optarg, &sched->engine, error);
    case 't': return parse_count("--threads", optarg, 1, MOST_THREADS, &sched->threads, error);
    case 'p': return parse_count("--parent-fd", optarg, 0, INT_MAX, &options->parent_fd, error);
    case 'm': return parse_size("--memory", optarg, &sched->memory, error);
    case 'c': return parse_size("--cache", optarg, &sched->cache, error);
    case 'g': return parse_size("--gpu-memory", optarg, &sched->gpu_memory, error);
    case 'r': sched->require_gpu = true; return true;
    case 'k': options->key_file = optarg; return true;
    case 'M': options->metrics = optarg; return true;
    case 'h': options->help = true; return true;
    case 'v': options->version = true; return true;
    case ':': return fail(error, AUGD_BAD_REQUEST, "%s needs a value", word);
    default: return fail(error, AUGD_BAD_REQUEST, "unknown option '%s'", word);
    }
}

bool options_parse(struct options *options, int argc, char **argv, const struct machine *machine,
                   struct augd_error *error) {
    size_t share = machine->memory / DEFAULT_SHARE_OF_RAM;
    *options = (struct options){
        .parent_fd = -1,
        .sched = {.devices = options->devices,
                  .threads = machine->cores < MOST_THREADS ? machine->cores : MOST_THREADS,
                  .memory = share > LEAST_MEMORY ? share : LEAST_MEMORY,
                  .cache = share,
                  .gpu_memory = DEFAULT_GPU_MEMORY},
    };
    optind = 0;
    for (int flag, word = 1; (flag = getopt_long(argc, argv, "+:h", FLAGS, NULL)) != -1; word = optind)
        if (!apply_flag(options, flag, argv[word], error))
            return false;

    const struct sched_config *sched = &options->sched;
    if (optind < argc)
        return fail(error, AUGD_BAD_REQUEST, "unexpected argument '%s'", argv[optind]);
    if (sched->memory < LEAST_MEMORY)
        return fail(error, AUGD_BAD_REQUEST, "--memory must be at least %dM", LEAST_MEMORY >> 20);
    if (sched->engine == ENGINE_CPU && (sched->require_gpu || sched->device_count))
        return fail(error, AUGD_BAD_REQUEST, "--engine cpu rules out %s",
                    sched->require_gpu ? "--require-gpu" : "--device");
    return true;
}
