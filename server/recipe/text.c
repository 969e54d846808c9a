// Reads a recipe as people save it: JSON text or a preset's name.
#include <string.h>

#include "proto/error.h"
#include "server/recipe/op.h"
#include "server/recipe/spelling.h"

// Advice for the slips of people used to Python, by the token that jansson stopped at.
static const char *syntax_mend(const char *message) {
    static const char *const mends[][2] = {
        {"near '''", "; strings take double quotes"},
        {"near 'True'", "; write true"},
        {"near 'False'", "; write false"},
        {"near 'None'", "; write null"},
        {"near '('", "; lists take square brackets"},
        {"near '/'", "; JSON has no comments or division"},
        {"near '`'", "; remove the Markdown fence"},
        {"near 'NaN'", "; numbers must be finite"},
        {"near 'Infinity'", "; numbers must be finite"},
        {"near '#'", "; JSON has no comments"},
        {"unexpected token near ']'", "; remove the comma before it"},
        {"string or '}' expected near '}'", "; remove the comma before it"},
    };
    for (size_t i = 0; i < sizeof mends / sizeof *mends; i++)
        if (strstr(message, mends[i][0]))
            return mends[i][1];
    return "";
}

static bool starts_with(const char *text, size_t length, const char *start) {
    return length >= strlen(start) && !memcmp(text, start, strlen(start));
}

static bool is_space(char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

struct recipe *recipe_from_text(const char *text, size_t length, struct augd_error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (length > LIMIT_RECIPE_BYTES) {
        fail(error, AUGD_OVER_LIMIT, "the recipe has %zu bytes; the limit is %d", length, LIMIT_RECIPE_BYTES);
        return NULL;
    }
    if (starts_with(text, length, "\xff\xfe") || starts_with(text, length, "\xfe\xff")) {
        fail(error, AUGD_BAD_RECIPE, "the recipe is in UTF-16; save it as UTF-8");
        return NULL;
    }
    size_t start = starts_with(text, length, byte_order_mark) ? strlen(byte_order_mark) : 0, first = start;
    while (length > start && is_space(text[length - 1]))
        length--;
    while (first < length && is_space(text[first]))
        first++;
    if (first == length) {
        fail(error, AUGD_BAD_RECIPE, "the recipe is blank; [] is the recipe with no steps");
        return NULL;
    }
    char name[sizeof(struct printable)] = {0};
    if (length - first < sizeof name && !strchr("[{\"", text[first]) &&
        !memchr(text + first, '\n', length - first))
        return recipe_from_preset(memcpy(name, text + first, length - first), error);

    json_error_t syntax;
    json_t *steps =
        json_loadb(text + start, length - start, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
    if (steps || json_error_code(&syntax) == json_error_out_of_memory)
        return recipe_from_owned(steps, error);
    fail(error, AUGD_BAD_RECIPE, "line %d, column %d: %s%s", syntax.line, syntax.column,
         printable(syntax.text).text, syntax_mend(syntax.text));
    return NULL;
}
