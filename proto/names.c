#include "proto/names.h"

#include <stdio.h>
#include <string.h>

#include "proto/augd_request.h"

static const char *const TYPES[] = {
    [AUGD_FLOAT32] = "float32", [AUGD_FLOAT16] = "float16", [AUGD_BFLOAT16] = "bfloat16",
    [AUGD_UINT8] = "uint8",     [AUGD_UINT16] = "uint16",   [AUGD_INT32] = "int32",
    [AUGD_FLOAT64] = "float64",
};
static const char *const LAYOUTS[] = {[AUGD_CHW] = "chw", [AUGD_HWC] = "hwc"};
static const char *const DECODES[] = {
    [AUGD_DECODE_RGB] = "rgb",
    [AUGD_DECODE_GREY] = "grey",
    [AUGD_DECODE_RGBA] = "rgba",
    [AUGD_DECODE_UNCHANGED] = "unchanged",
};
static const char *const EXIFS[] = {
    [AUGD_EXIF_AUTO] = "auto", [AUGD_EXIF_APPLY] = "apply", [AUGD_EXIF_IGNORE] = "ignore"};
static const char *const STATUSES[] = {
    [AUGD_OK] = "ok",
    [AUGD_BAD_REQUEST] = "bad_request",
    [AUGD_BAD_RECIPE] = "bad_recipe",
    [AUGD_BAD_SAMPLE] = "bad_sample",
    [AUGD_OVER_LIMIT] = "over_limit",
    [AUGD_NO_MEMORY] = "no_memory",
    [AUGD_TIMED_OUT] = "timed_out",
    [AUGD_CANCELLED] = "cancelled",
    [AUGD_UNAVAILABLE] = "unavailable",
    [AUGD_DENIED] = "denied",
    [AUGD_INTERRUPTED] = "interrupted",
};

const struct names TYPE_NAMES = NAMES(TYPES), LAYOUT_NAMES = NAMES(LAYOUTS), DECODE_NAMES = NAMES(DECODES),
                   EXIF_NAMES = NAMES(EXIFS), STATUS_NAMES = NAMES(STATUSES);

int names_find(const struct names *names, const char *text, size_t size) {
    for (int value = 0; size && value < names->count; value++) {
        const char *name = names->text[value];
        if (name[0] == text[0] && strlen(name) == size && memcmp(name, text, size) == 0)
            return value;
    }
    return -1;
}

void names_list(const struct names *names, char *text, size_t size) {
    size_t used = 0;
    for (int value = 0; value < names->count && used < size; value++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", value ? ", " : "", names->text[value]);
}
