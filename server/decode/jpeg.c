#include <setjmp.h>
#include <string.h>

#include "proto/error.h"
#include "server/decode/huffman.h"
#include "server/decode/jpeg_markers.h"

#include <jerror.h> // after jpeglib.h

enum {
    ROWS_A_CALL = 16,
    SMALL_SCAN = 4096, // bytes; below this, building the faster stage's tables costs more than it saves
};

struct escape {
    struct jpeg_error_mgr manager;
    jmp_buf target;
};

static void escape_on_error(j_common_ptr jpeg) {
    longjmp(((struct escape *)jpeg->err)->target, 1);
}

// Warnings never fail a file: a window above the damage would not see them, and a whole decode would.
static void ignore_message(j_common_ptr jpeg, int level) {
    (void)jpeg;
    (void)level;
}

static J_COLOR_SPACE output_space(const struct header *header) {
    if (header->cmyk)
        return JCS_CMYK;
    return header->channels == 1 ? JCS_GRAYSCALE : header->channels == 3 ? JCS_RGB : JCS_EXT_RGBA;
}

// libjpeg smooths a progressive file whose first coefficients never reach full precision, using neighbouring
// blocks that it does not look for outside a crop.
static bool smooths_blocks(j_decompress_ptr jpeg) {
    enum { SMOOTHED_COEFFICIENTS = 10 };
    for (int c = 0; jpeg->coef_bits && c < jpeg->num_components; c++)
        for (int i = 0; i < SMOOTHED_COEFFICIENTS; i++)
            if (jpeg->coef_bits[c][i] != 0)
                return true;
    return false;
}

static void read_region(j_decompress_ptr jpeg, const struct decode_task *task) {
    JDIMENSION top = (JDIMENSION)task->region.y, bottom = top + (JDIMENSION)task->region.height;
    size_t stride = (size_t)task->region.width * (size_t)task->header->channels;
    if (top > 0)
        jpeg_skip_scanlines(jpeg, top);
    while (jpeg->output_scanline < bottom) {
        JSAMPROW rows[ROWS_A_CALL];
        JDIMENSION count = 0;
        for (JDIMENSION y = jpeg->output_scanline; y < bottom && count < ROWS_A_CALL; y++)
            rows[count++] = task->pixels + (y - top) * stride;
        jpeg_read_scanlines(jpeg, rows, count);
    }
}

static void read_region_of_whole_rows(j_decompress_ptr jpeg, const struct decode_task *task) {
    size_t channels = (size_t)task->header->channels, stride = (size_t)task->region.width * channels;
    JSAMPARRAY row =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * channels, 1);
    for (int32_t y = -task->region.y; y < task->region.height; y++) {
        jpeg_read_scanlines(jpeg, row, 1);
        if (y >= 0)
            memcpy(task->pixels + y * stride, *row + task->region.x * channels, stride);
    }
}

static void decompress(j_decompress_ptr jpeg, const struct decode_task *task, bool regular) {
    const struct header *header = task->header;
    jpeg_create_decompress(jpeg);
    jpeg->mem->max_memory_to_use = (long)header->working_bytes;
    jpeg_mem_src(jpeg, task->bytes, task->size);
    jpeg_read_header(jpeg, TRUE);
    jpeg->out_color_space = output_space(header);
    if (jpeg->image_width != (JDIMENSION)header->width || jpeg->image_height != (JDIMENSION)header->height)
        ERREXIT(jpeg, JERR_SOF_DUPLICATE);
    bool faster = regular && !jpeg->arith_code && jpeg->src->bytes_in_buffer >= SMALL_SCAN;
    if (faster && jpeg->progressive_mode)
        huffman_take_progressive(jpeg, task->region);
    jpeg_start_decompress(jpeg);
    if (faster && !jpeg_has_multiple_scans(jpeg))
        huffman_take_sequential(jpeg, task->region);
    if (smooths_blocks(jpeg)) {
        read_region_of_whole_rows(jpeg, task);
        return;
    }
    JDIMENSION x = (JDIMENSION)task->region.x, width = (JDIMENSION)task->region.width;
    jpeg_crop_scanline(jpeg, &x, &width);
    if (width != (JDIMENSION)task->region.width)
        ERREXIT(jpeg, JERR_BAD_CROP_SPEC);
    read_region(jpeg, task);
}

static bool try_decompress(j_decompress_ptr jpeg, const struct decode_task *task, bool regular) {
    if (setjmp(((struct escape *)jpeg->err)->target))
        return false;
    decompress(jpeg, task, regular);
    return true;
}

static bool decode_jpeg(const struct decode_task *task, struct augd_error *error) {
    bool regular;
    if (!jpeg_check_scans(task->bytes, task->size, &regular, error))
        return false;
    // A new decompressor each time: a reused one lends the last file's tables to a file that lacks its own.
    struct escape escape;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&escape.manager)};
    escape.manager.error_exit = escape_on_error;
    escape.manager.emit_message = ignore_message;
    bool done = try_decompress(&jpeg, task, regular);
    if (!done) {
        char cause[JMSG_LENGTH_MAX];
        escape.manager.format_message((j_common_ptr)&jpeg, cause);
        fail(error, escape.manager.msg_code == JERR_OUT_OF_MEMORY ? AUGD_NO_MEMORY : AUGD_BAD_SAMPLE,
             "the JPEG file cannot be decoded: %s", cause);
    }
    jpeg_destroy_decompress(&jpeg);
    return done;
}

const struct codec jpeg_codec = {jpeg_read_markers, decode_jpeg};
