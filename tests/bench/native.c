// The benchmarks that need C. Each prints one number.
//   native round-trip ADDRESS SECONDS   median microseconds for one decoded window through `basic`
//   native batches ADDRESS SECONDS      decoded windows a second through `basic`, in batches
//   native libjpeg - SECONDS            windows a second that plain libjpeg decodes on one core
// Each line of standard input names a window of a JPEG file: "LEFT TOP WIDTH HEIGHT PATH".
#include <augd.h>
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h> // after stdio.h

#include "proto/clock.h"
#include "proto/tensor.h"

enum { MOST_PHOTOS = 4096, BATCH = 64, IN_FLIGHT = 3, MOST_TRIPS = 100000 };

static struct photo {
    struct rect window;
    uint8_t *bytes;
    size_t size;
    struct augd_tensor pixels;
} photos[MOST_PHOTOS];
static size_t photo_count;

static void *allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory)
        err(EXIT_FAILURE, NULL);
    return memory;
}

static void decode(struct photo *photo) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    JDIMENSION left = photo->window.x, width = photo->window.width;
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, photo->bytes, photo->size);
    jpeg_read_header(&jpeg, TRUE);
    jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    jpeg_crop_scanline(&jpeg, &left, &width);
    jpeg_skip_scanlines(&jpeg, photo->window.y);
    if (!photo->pixels.data) {
        photo->pixels = tensor_packed(NULL, AUGD_UINT8, photo->window.height, (int32_t)width, 3, AUGD_HWC);
        photo->pixels.data = allocate(tensor_bytes(&photo->pixels));
    }
    for (int32_t y = 0; y < photo->window.height; y++)
        jpeg_read_scanlines(&jpeg, (JSAMPROW[]){tensor_at(&photo->pixels, 0, y, 0)}, 1);
    jpeg_destroy_decompress(&jpeg);
}

static void read_photos(void) {
    char line[PATH_MAX + 64];
    while (photo_count < MOST_PHOTOS && fgets(line, sizeof line, stdin)) {
        struct photo *photo = &photos[photo_count++];
        int32_t numbers[4];
        char *rest = line;
        for (int i = 0; i < 4; i++)
            numbers[i] = (int32_t)strtol(rest, &rest, 10);
        photo->window = (struct rect){numbers[0], numbers[1], numbers[2], numbers[3]};
        FILE *file = fopen(strtok(rest + 1, "\n"), "rb");
        long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
        if (size <= 0)
            err(EXIT_FAILURE, "%s", rest + 1);
        rewind(file);
        photo->bytes = allocate((size_t)size);
        photo->size = fread(photo->bytes, 1, (size_t)size, file);
        fclose(file);
        decode(photo);
    }
    if (photo_count == 0)
        errx(EXIT_FAILURE, "no photos on standard input");
}

static double libjpeg_rate(int64_t duration) {
    int64_t start = clock_ns();
    size_t count = 0;
    for (; count % photo_count != 0 || clock_ns() - start < duration; count++)
        decode(&photos[count % photo_count]);
    return (double)count * 1e9 / (double)(clock_ns() - start);
}

static augd_result *submit(augd_client *client, size_t first, size_t count) {
    struct augd_sample samples[BATCH];
    for (size_t i = 0; i < count; i++)
        samples[i] = (struct augd_sample){.image.tensor = photos[(first + i) % photo_count].pixels};
    struct augd_error error;
    augd_result *result = augd_submit(
        client, &(struct augd_request){.samples = samples, .count = count, .recipe = "basic"}, &error);
    if (!result)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

static void finish(augd_result *result) {
    struct augd_error error;
    struct augd_tensor first;
    if (augd_wait(result, -1, &error) != AUGD_FINISHED)
        errx(EXIT_FAILURE, "%s", error.message);
    if (augd_batch(result, 0, false, &first) != augd_count(result))
        errx(EXIT_FAILURE, "a sample failed");
    augd_free(result);
}

static double batch_rate(augd_client *client, int64_t duration) {
    enum { WARM_UP = 4 * IN_FLIGHT };
    augd_result *results[IN_FLIGHT];
    for (size_t i = 0; i < IN_FLIGHT; i++)
        results[i] = submit(client, i * BATCH, BATCH);
    int64_t start = 0;
    size_t done = 0;
    for (; done <= WARM_UP || clock_ns() - start < duration; done++) {
        if (done == WARM_UP)
            start = clock_ns();
        finish(results[done % IN_FLIGHT]);
        results[done % IN_FLIGHT] = submit(client, (done + IN_FLIGHT) * BATCH, BATCH);
    }
    double rate = (double)((done - WARM_UP) * BATCH) * 1e9 / (double)(clock_ns() - start);
    for (size_t i = 0; i < IN_FLIGHT; i++)
        finish(results[i]);
    return rate;
}

static int earlier(const void *a, const void *b) {
    int64_t difference = *(const int64_t *)a - *(const int64_t *)b;
    return (difference > 0) - (difference < 0);
}

static double median_round_trip(augd_client *client, int64_t duration) {
    static int64_t trips[MOST_TRIPS];
    size_t count = 0;
    for (int64_t end = clock_ns() + duration, start; count < MOST_TRIPS && (start = clock_ns()) < end;
         count++) {
        finish(submit(client, count, 1));
        trips[count] = clock_ns() - start;
    }
    qsort(trips, count, sizeof *trips, earlier);
    int64_t median = trips[count / 2];
    return (double)median / 1e3;
}

int main(int argc, char **argv) {
    if (argc != 4)
        errx(EXIT_FAILURE, "usage: native round-trip|batches|libjpeg ADDRESS SECONDS < PHOTOS");
    int64_t duration = (int64_t)(strtod(argv[3], NULL) * 1e9);
    read_photos();
    if (strcmp(argv[1], "libjpeg") == 0)
        return printf("%f\n", libjpeg_rate(duration)) < 0;
    struct augd_error error;
    augd_client *client = augd_connect(&(struct augd_options){.address = argv[2]}, &error);
    if (!client)
        errx(EXIT_FAILURE, "%s", error.message);
    printf("%f\n", strcmp(argv[1], "batches") == 0 ? batch_rate(client, duration)
                                                   : median_round_trip(client, duration));
    augd_close(client);
}
