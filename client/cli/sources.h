// The images that a command works on: the files and folders named, or else built-in pictures.
#pragma once

#include "client/cli/cli.h"

struct source {
    struct augd_sample sample;
    char *path;
    char *name; // the file's own, or its path from the folder that was named
    struct scene *scene;
};

struct sources {
    struct source *items;
    size_t count;
    size_t ignored; // files in folders that are not named as images
};

// Folders are searched in order of name, leaving out hidden entries and the folder of --output.
// With no operands there are `scenes` built-in pictures, with targets if asked. There is at least one source.
struct sources sources_find(const struct options *options, size_t scenes, bool targets);
void sources_free(struct sources *sources);

// Depends on the source's name and not its position, so that adding a file changes no other's draws.
uint64_t source_seed(const struct source *source, uint64_t seed, size_t copy);
