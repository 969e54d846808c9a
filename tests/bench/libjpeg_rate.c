// Prints how many windows a second plain libjpeg decodes on one core.
// Each line of standard input names a window of a JPEG file: "LEFT TOP WIDTH HEIGHT PATH".
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h> // after stdio.h

#include "proto/clock.h"

// Returns the nanoseconds that it took.
static int64_t decode(const uint8_t *bytes, size_t size, const JDIMENSION window[4]) {
    int64_t start = clock_ns();
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    JDIMENSION left = window[0], width = window[2];
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, bytes, size);
    jpeg_read_header(&jpeg, TRUE);
    if (jpeg.num_components < 4)
        jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    jpeg_crop_scanline(&jpeg, &left, &width);
    jpeg_skip_scanlines(&jpeg, window[1]);
    JSAMPARRAY row = jpeg.mem->alloc_sarray((j_common_ptr)&jpeg, JPOOL_IMAGE, width * 4, 1);
    for (JDIMENSION y = 0; y < window[3]; y++)
        jpeg_read_scanlines(&jpeg, row, 1);
    jpeg_destroy_decompress(&jpeg);
    return clock_ns() - start;
}

static int64_t decode_line(char *line) {
    JDIMENSION window[4];
    for (int i = 0; i < 4; i++)
        window[i] = (JDIMENSION)strtoul(line, &line, 10);
    const char *path = strtok(line + 1, "\n");
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    uint8_t *bytes = size > 0 ? malloc((size_t)size) : NULL;
    if (!bytes)
        err(EXIT_FAILURE, "%s", path);
    rewind(file);
    int64_t taken = decode(bytes, fread(bytes, 1, (size_t)size, file), window);
    fclose(file);
    free(bytes);
    return taken;
}

int main(void) {
    char line[PATH_MAX + 64];
    int64_t count = 0, taken = 0;
    for (; fgets(line, sizeof line, stdin); count++)
        taken += decode_line(line);
    printf("%f\n", (double)count * 1e9 / (double)taken);
}
