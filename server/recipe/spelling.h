// Users' words in error messages: safe to print, and matched to the nearest valid one.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct printable {
    char text[120];
};
// The start of `text`, with a question mark for each byte that is not printable ASCII.
struct printable printable(const char *text);
// A list of our own names that ends in NULL, with commas between them.
struct printable listed(const char *const *names);

// Whether two names differ only in case and separators.
bool spelt_alike(const char *typed, const char *name);

// Start with only `typed` set, offer each valid name, then read `nearest`.
struct spelling {
    const char *typed, *nearest;
    size_t distance;
};
void spelling_offer(struct spelling *spelling, const char *name);
// Offers every name of a list that ends in NULL, and returns the index of `typed` in it or -1.
int spelling_find(struct spelling *spelling, const char *const *names);
