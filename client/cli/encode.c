#include "client/cli/encode.h"

#include <spng.h>
#include <stdlib.h>
#include <string.h>

#include "proto/tensor.h"

struct bytes encode_png(const struct augd_tensor *picture, bool small) {
    static const uint8_t COLOUR_TYPES[] = {SPNG_COLOR_TYPE_GRAYSCALE, SPNG_COLOR_TYPE_GRAYSCALE_ALPHA,
                                           SPNG_COLOR_TYPE_TRUECOLOR, SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};
    struct spng_ihdr header = {.width = (uint32_t)picture->width,
                               .height = (uint32_t)picture->height,
                               .bit_depth = 8,
                               .color_type = COLOUR_TYPES[picture->channels - 1]};
    spng_ctx *encoder = checked(spng_ctx_new(SPNG_CTX_ENCODER));
    spng_set_option(encoder, SPNG_ENCODE_TO_BUFFER, 1);
    if (!small) {
        spng_set_option(encoder, SPNG_IMG_COMPRESSION_LEVEL, 1);
        spng_set_option(encoder, SPNG_FILTER_CHOICE, SPNG_FILTER_CHOICE_UP);
    }
    struct bytes png = {0};
    int status = spng_set_ihdr(encoder, &header);
    if (!status)
        status = spng_encode_image(encoder, picture->data, tensor_bytes(picture), SPNG_FMT_PNG,
                                   SPNG_ENCODE_FINALIZE);
    if (!status)
        png.data = spng_get_png_buffer(encoder, &png.size, &status);
    if (status)
        die(EXIT_FAILURE, "cannot encode a PNG: %s", spng_strerror(status));
    spng_ctx_free(encoder);
    return png;
}

struct bytes encode_npy(const struct augd_tensor *tensor, enum augd_layout layout) {
    // NumPy has no bfloat16, so its bits go as uint16.
    static const char *const TYPES[] = {
        [AUGD_FLOAT32] = "<f4", [AUGD_FLOAT16] = "<f2", [AUGD_BFLOAT16] = "<u2", [AUGD_UINT8] = "|u1"};
    enum { HEADER_BYTES = 128, MAGIC_BYTES = 10, TEXT_BYTES = HEADER_BYTES - MAGIC_BYTES };
    bool chw = layout == AUGD_CHW;
    char *form = text_of("{'descr': '%s', 'fortran_order': False, 'shape': (%d, %d, %d)}",
                         TYPES[tensor->type], chw ? tensor->channels : tensor->height,
                         chw ? tensor->height : tensor->width, chw ? tensor->width : tensor->channels);
    size_t size = HEADER_BYTES + tensor_bytes(tensor);
    char *npy = checked(malloc(size + 1));
    snprintf(npy, HEADER_BYTES + 1, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, TEXT_BYTES, 0, TEXT_BYTES - 1, form);
    memcpy(npy + HEADER_BYTES, tensor->data, tensor_bytes(tensor));
    free(form);
    return (struct bytes){npy, size};
}
