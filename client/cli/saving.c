#include "client/cli/saving.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Two paths may lead to one file.
struct file_id {
    uint64_t device, inode;
};

static int compare_ids(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct file_id));
}

static bool identify(const char *path, struct file_id *id) {
    struct stat status;
    if (!path || stat(path, &status) != 0)
        return false;
    *id = (struct file_id){status.st_dev, status.st_ino};
    return true;
}

struct saver saver_create(const struct sources *sources, bool overwrite) {
    struct saver saver = {overwrite, checked(calloc(2 * sources->count, sizeof *saver.inputs)), 0};
    for (size_t i = 0; i < sources->count; i++) {
        const struct augd_sample *sample = &sources->items[i].sample;
        saver.input_count += identify(sample->image.path, &saver.inputs[saver.input_count]);
        saver.input_count += identify(sample->mask.path, &saver.inputs[saver.input_count]);
    }
    qsort(saver.inputs, saver.input_count, sizeof *saver.inputs, compare_ids);
    return saver;
}

void saver_free(struct saver *saver) {
    free(saver->inputs);
}

// A folder that cannot be made shows when the file is opened.
static void make_folders(const char *path) {
    char *folder = checked(strdup(path));
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
    free(folder);
}

static void clear_the_way(const struct saver *saver, const char *path) {
    struct file_id id;
    struct stat status;
    if (identify(path, &id) && bsearch(&id, saver->inputs, saver->input_count, sizeof id, compare_ids))
        die(EXIT_FAILURE, "%s is an input, so it is not replaced: choose another --output", path);
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        die(EXIT_FAILURE, "%s is not a regular file: choose another --output", path);
    if (!saver->overwrite)
        die(EXIT_FAILURE, "%s exists: choose another --output, or add --overwrite", path);
    unlink(path);
}

void saver_write(const struct saver *saver, const char *path, struct bytes bytes) {
    FILE *file = fopen(path, "wxe");
    if (!file) {
        if (errno == EEXIST)
            clear_the_way(saver, path);
        else
            make_folders(path);
        file = fopen(path, "wxe");
    }
    if (!file)
        die(EXIT_FAILURE, "cannot create %s: %s", path, strerror(errno));
    bool written = fwrite(bytes.data, 1, bytes.size, file) == bytes.size;
    if (fclose(file) == 0 && written)
        return;
    int cause = errno;
    unlink(path);
    die(EXIT_FAILURE, "cannot write %s: %s", path, strerror(cause));
}
