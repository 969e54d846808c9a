#include "client/cli/recipe.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "proto/bounds.h"

// Takes over `text`. Windows' shell and editors save UTF-16 with a byte-order mark.
static char *from_utf16(char *text, size_t *size, const char *path) {
    size_t room = 2 * *size, left = *size;
    char *converted = checked(calloc(room + 1, 1)), *from = text, *to = converted;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1 || iconv(converter, &from, &left, &to, &room) == (size_t)-1)
        die(EXIT_FAILURE, "%s: cannot be read as UTF-16; save it as UTF-8", path);
    iconv_close(converter);
    free(text);
    *size = (size_t)(to - converted);
    return converted;
}

static char *read_file(const char *path) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    char *text = checked(calloc(LIMIT_RECIPE_BYTES + 2, 1));
    size_t size = file ? fread(text, 1, LIMIT_RECIPE_BYTES + 1, file) : 0;
    if (!file || ferror(file))
        die(EXIT_FAILURE, "cannot read the recipe %s: %s", path, strerror(errno));
    fclose(file);
    if (size > LIMIT_RECIPE_BYTES)
        die(EXIT_FAILURE, "%s: over the limit of %d bytes for a recipe", path, LIMIT_RECIPE_BYTES);
    if (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0)
        text = from_utf16(text, &size, path);
    if (strlen(text) != size)
        die(EXIT_FAILURE, "%s: has zero bytes, so it is not JSON text in UTF-8", path);
    return text;
}

// A request with no samples has its recipe checked, and nothing else.
static bool is_accepted(const char *recipe, enum augd_type type, augd_client *client,
                        struct augd_error *error) {
    augd_result *result = augd_augment(client, &(struct augd_request){.recipe = recipe, .type = type}, error);
    bool accepted = result != NULL;
    augd_free(result);
    return accepted;
}

char *recipe_load(const struct options *options, augd_client *client, const char *otherwise) {
    const char *given = options->recipe ? options->recipe : otherwise;
    if (!given)
        die(EXIT_USAGE, "%s needs --recipe: a JSON file, or a name from 'augctl presets'",
            options->command->name);
    char first = given[strspn(given, " \t\r\n")];
    bool is_file = first != '[' && first != '{' && (strpbrk(given, "./") || strcmp(given, "-") == 0);
    char *recipe = is_file ? read_file(given) : checked(strdup(given));
    struct augd_error error;
    if (!is_accepted(recipe, options->request.type, client, &error))
        die(EXIT_FAILURE, "%s%s%s", is_file ? given : "", is_file ? ": " : "", error.message);
    return recipe;
}

bool recipe_gives_bytes(const char *recipe, augd_client *client) {
    struct augd_error error;
    return is_accepted(recipe, AUGD_UINT8, client, &error);
}
