// Any text is refused with a printable message, or draws to recipes that replay exactly.
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/drawing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct augd_error error = {0};
    struct recipe *recipe = recipe_from_text((const char *)data, size, &error);
    if (!recipe) {
        if (error.status == AUGD_OK || !error.message[0])
            abort();
        for (const char *letter = error.message; *letter; letter++)
            if (*letter < ' ' || *letter > '~')
                abort();
        return 0;
    }
    struct shape shape = {1 + (int32_t)(size % 13), 1 + (int32_t)(size % 11), 1 + (int32_t)(size % 5)};
    struct drawing drawing = {.count = 2, .shapes = {shape}, .first_seed = size};
    drawing_run(&drawing, recipe);
    const char *fault = drawing_replay_fault(&drawing);
    if (fault) {
        fprintf(stderr, "%s\n", fault);
        abort();
    }
    drawing_free(&drawing);
    recipe_free(recipe);
    return 0;
}
