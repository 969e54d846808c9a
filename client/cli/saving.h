// Writes output files, and never over an input.
#pragma once

#include "client/cli/encode.h"
#include "client/cli/sources.h"

struct saver {
    bool overwrite;
    struct file_id *inputs; // sorted
    size_t input_count;
};

struct saver saver_create(const struct sources *sources, bool overwrite);
void saver_free(struct saver *saver);
// From any thread. Makes the folders on the way, and ends the program on failure.
void saver_write(const struct saver *saver, const char *path, struct bytes bytes);
