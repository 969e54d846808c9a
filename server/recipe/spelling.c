#include "server/recipe/spelling.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 40 }; // no valid name is longer, so the rest of a word cannot matter

struct printable printable(const char *text) {
    struct printable safe = {{0}};
    for (size_t i = 0; text[i] && i + 1 < sizeof safe.text; i++)
        safe.text[i] = text[i] >= ' ' && text[i] <= '~' ? text[i] : '?';
    return safe;
}

struct printable listed(const char *const *names) {
    struct printable list = {{0}};
    for (size_t end = 0; *names; names++, end = strlen(list.text))
        snprintf(list.text + end, sizeof list.text - end, "%s%s", end ? ", " : "", *names);
    return list;
}

// Drops case and separators, so that RandomResizedCrop finds random_resized_crop.
static size_t letters_of(const char *text, char letters[LONGEST_NAME + 1]) {
    size_t count = 0;
    for (size_t i = 0; i < LONGEST_NAME && text[i]; i++)
        if (!strchr("_- ", text[i]))
            letters[count++] = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
    letters[count] = 0;
    return count;
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

// Insertions, deletions, replacements and swaps of neighbours.
static size_t edits_between(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t edits[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i && j)
                best = least(least(edits[i - 1][j], edits[i][j - 1]) + 1,
                             edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = least(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    return edits[a_length][b_length];
}

void spelling_offer(struct spelling *spelling, const char *name) {
    char typed[LONGEST_NAME + 1], valid[LONGEST_NAME + 1];
    size_t typed_length = letters_of(spelling->typed, typed), valid_length = letters_of(name, valid);
    size_t edits = edits_between(typed, typed_length, valid, valid_length);
    // A whole word within the other ("blur" in gaussian_blur) ranks between one slip and two.
    bool within = least(typed_length, valid_length) >= 3 && (strstr(valid, typed) || strstr(typed, valid));
    size_t distance = least(edits * LONGEST_NAME, within ? LONGEST_NAME + edits : (size_t)-1);
    if (!spelling->nearest || distance < spelling->distance) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}

bool spelt_alike(const char *typed, const char *name) {
    struct spelling spelling = {.typed = typed};
    spelling_offer(&spelling, name);
    return spelling.distance == 0;
}

int spelling_find(struct spelling *spelling, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (!strcmp(names[i], spelling->typed))
            return i;
    for (int i = 0; names[i]; i++)
        spelling_offer(spelling, names[i]);
    return -1;
}
