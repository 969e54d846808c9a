#include "client/cli/sources.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/cli/scene.h"
#include "proto/splitmix.h"

enum { SCENE_HEIGHT = 375, SCENE_WIDTH = 500 }; // ImageNet's commonest size

// Takes over `name`.
static struct source *add(struct sources *sources, const char *path, char *name) {
    if ((sources->count & (sources->count - 1)) == 0)
        sources->items =
            checked(reallocarray(sources->items, 2 * sources->count + 1, sizeof *sources->items));
    struct source *source = &sources->items[sources->count++];
    *source = (struct source){.path = checked(strdup(path))};
    source->name = name;
    source->sample.image.path = source->path;
    return source;
}

static void add_file(struct sources *sources, const struct operand *operand) {
    struct augd_sample *sample =
        &add(sources, operand->text, checked(strdup(basename(operand->text))))->sample;
    sample->mask_kind = operand->mask ? AUGD_SEMANTIC_MASK : AUGD_NO_MASK;
    sample->mask.path = operand->mask;
    sample->boxes = operand->boxes;
    sample->box_count = operand->box_count;
    sample->keypoints = operand->keypoints;
    sample->keypoint_sets = operand->keypoints != NULL;
    sample->keypoints_per_set = operand->keypoint_count;
    sample->has_region = operand->has_region;
    memcpy(sample->region, operand->region, sizeof sample->region);
}

static bool is_image_name(const char *name) {
    static const char *const ENDINGS[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < sizeof ENDINGS / sizeof *ENDINGS; i++)
        if (strcasecmp(ending, ENDINGS[i]) == 0)
            return true;
    return false;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

// Among several operands, a folder's files keep its name, so that cats/1.jpg and dogs/1.jpg stay apart.
static char *folder_prefix(const struct options *options, const char *folder) {
    char *real = options->operand_count > 1 ? realpath(folder, NULL) : NULL;
    char *prefix = real && real[1] ? text_of("%s/", basename(real)) : checked(strdup(""));
    free(real);
    return prefix;
}

static void add_folder(struct sources *sources, const struct options *options, const char *folder) {
    struct stat output = {0};
    bool has_output = options->output && stat(options->output, &output) == 0;
    char *prefix = folder_prefix(options, folder);
    FTS *walk = checked(fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name));
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool is_output = has_output && entry->fts_info == FTS_D &&
                         entry->fts_statp->st_ino == output.st_ino &&
                         entry->fts_statp->st_dev == output.st_dev;
        const char *inside = entry->fts_path + strlen(folder);
        if (is_output && !entry->fts_level)
            die(EXIT_USAGE, "%s is an input, so --output must be another folder", folder);
        if (is_output || (entry->fts_level && entry->fts_name[0] == '.'))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
            die(EXIT_FAILURE, "cannot read the folder %s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP || entry->fts_info == FTS_DC)
            continue;
        else if (is_image_name(entry->fts_name))
            add(sources, entry->fts_path, text_of("%s%s", prefix, inside + strspn(inside, "/")));
        else
            sources->ignored++;
    }
    fts_close(walk);
    free(prefix);
}

static void add_scene(struct sources *sources, const struct options *options, bool targets) {
    size_t index = sources->count;
    struct source *source = add(sources, "the built-in picture", text_of("scene %zu", index));
    source->scene = scene_paint(index, options->height ? options->height : SCENE_HEIGHT,
                                options->width ? options->width : SCENE_WIDTH);
    source->sample = scene_sample(source->scene, targets);
}

struct sources sources_find(const struct options *options, size_t scenes, bool targets) {
    struct sources sources = {0};
    if (options->operand_count && (options->height || options->prefilled))
        die(EXIT_USAGE, "--%s is for the built-in picture, not for files",
            options->height ? "size" : "prefilled");
    for (size_t i = 0; i < options->operand_count; i++) {
        const struct operand *operand = &options->operands[i];
        struct stat status;
        if (stat(operand->text, &status) != 0)
            die(EXIT_FAILURE, "cannot read %s: %s", operand->text, strerror(errno));
        if (!S_ISDIR(status.st_mode))
            add_file(&sources, operand);
        else if (operand->mask || operand->boxes || operand->keypoints || operand->has_region)
            die(EXIT_USAGE, "targets belong to one file, but %s is a folder", operand->text);
        else
            add_folder(&sources, options, operand->text);
    }
    while (!options->operand_count && sources.count < scenes)
        add_scene(&sources, options, targets);
    if (!sources.count && options->operand_count)
        die(EXIT_FAILURE, "found no files named as JPEG, PNG or WebP");
    if (!sources.count)
        die(EXIT_USAGE, "%s needs files or folders", options->command->name);
    return sources;
}

void sources_free(struct sources *sources) {
    for (size_t i = 0; i < sources->count; i++) {
        free(sources->items[i].path);
        free(sources->items[i].name);
        free(sources->items[i].scene);
    }
    free(sources->items);
}

// Users' stored seeds depend on this and on source_seed().
static uint64_t mix(uint64_t value) {
    return scrambled(value + SPLITMIX_STRIDE);
}

uint64_t source_seed(const struct source *source, uint64_t seed, size_t copy) {
    uint64_t state = mix(mix(seed) ^ copy);
    for (const char *letter = source->name; *letter; letter++)
        state = mix(state ^ (unsigned char)*letter);
    return state;
}
