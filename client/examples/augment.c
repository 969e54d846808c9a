// Augments image files into one training batch, on the server at $AUGD_ADDRESS or the system socket.
//   cc augment.c $(pkg-config --cflags --libs augd) -o augment && ./augment a.jpg b.png
#include <augd.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s IMAGE...\n", argv[0]);
        return 2;
    }
    size_t count = (size_t)argc - 1;
    struct augd_sample *samples = calloc(count, sizeof *samples);
    if (!samples)
        return 1;
    for (size_t i = 0; i < count; i++)
        samples[i].image.path = argv[i + 1];

    struct augd_error error;
    struct augd_request request = {.samples = samples, .count = count, .recipe = "basic"};
    augd_client *client = augd_connect(NULL, &error);
    augd_result *result = client ? augd_augment(client, &request, &error) : NULL;
    augd_close(client);
    free(samples);
    if (!result) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    for (size_t i = 0; i < count; i++)
        if (augd_outcome(result, i)->status != AUGD_OK)
            fprintf(stderr, "skipped %s\n", augd_outcome(result, i)->cause);
    struct augd_tensor first;
    size_t good = augd_batch(result, 0, false, &first);
    if (good)
        printf("%zu x %d x %d x %d floats, the first being %g\n", good, first.channels, first.height,
               first.width, *(const float *)first.data);
    augd_free(result);
    return good ? 0 : 1;
}
