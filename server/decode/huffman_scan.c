#include "server/decode/huffman_scan.h"

// The most that one block can take, with room for the reader's look-ahead.
enum { BLOCK_BYTES = DCTSIZE2 * 4 + 16 };

const uint8_t huffman_natural_order[256] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33,
    40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36,
    29, 22, 15, 23, 30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54,
    47, 55, 62, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63,
};

void huffman_build_codes(struct code_table *table, const JHUFF_TBL *source) {
    uint32_t code = 0, filled = 0;
    int32_t index = 0;
    table->symbols = source->huffval;
    for (int length = 1; length <= LONGEST_CODE; length++, code <<= 1) {
        table->offset[length] = index - (int32_t)code;
        for (int i = 0; i < source->bits[length]; i++, code++, index++)
            if (length <= INDEX_BITS)
                while (filled < (code + 1) << (INDEX_BITS - length))
                    table->by_prefix[filled++] = (struct code){length, source->huffval[index]};
        table->limit[length] = code;
    }
    memset(table->by_prefix + filled, 0, sizeof table->by_prefix - filled * sizeof(struct code));
}

struct code huffman_long_code(const struct code_table *table, uint64_t bits) {
    for (int length = INDEX_BITS + 1; length <= LONGEST_CODE; length++) {
        uint32_t code = (uint32_t)(bits >> (64 - length));
        if (code < table->limit[length])
            return (struct code){length, table->symbols[(int32_t)code + table->offset[length]]};
    }
    return (struct code){LONGEST_CODE + 1, 0}; // no such code: libjpeg reads on in this way
}

// Copies up to the next marker, without the zero after each 0xFF byte. Returns the marker's code, or `end`.
static const uint8_t *copy_data(const uint8_t *in, const uint8_t *end, uint8_t **out) {
    for (const uint8_t *escape; (escape = memchr(in, 0xFF, (size_t)(end - in))); in++) {
        *out = mempcpy(*out, in, (size_t)(escape - in));
        for (in = escape; in < end && *in == 0xFF;)
            in++;
        if (in == end || *in != 0)
            return in;
        *(*out)++ = 0xFF;
    }
    *out = mempcpy(*out, in, (size_t)(end - in));
    return end;
}

void huffman_start_interval(j_decompress_ptr jpeg, struct scan *scan) {
    uint32_t interval = jpeg->restart_interval;
    scan->left_in_interval = interval ? interval : UINT32_MAX;
    scan->idle = true;
    if (!scan->unread)
        return;
    scan->data_end = scan->data;
    const uint8_t *marker = copy_data(scan->unread, scan->end, &scan->data_end);
    scan->unread = marker < scan->end ? marker + 1 : NULL;
    // Like libjpeg, finish a unit that runs out of data with zeros.
    memset(scan->data_end, 0, (size_t)jpeg->blocks_in_MCU * BLOCK_BYTES);
    scan->reader = (struct bit_reader){.next = scan->data};
    refill(&scan->reader);
    memset(scan->predictions, 0, sizeof scan->predictions);
    scan->empty_blocks = 0;
    // A later progressive scan may have longer intervals, and needs to know these blocks to get past them.
    scan->idle = interval && !jpeg->progressive_mode && scan->unit + interval <= scan->first_unit;
}

// The first marker that is not a restart.
static const uint8_t *find_scan_end(const uint8_t *at, const uint8_t *end) {
    while ((at = memchr(at, 0xFF, (size_t)(end - at))) && at + 1 < end) {
        if (at[1] != 0 && at[1] != 0xFF && (at[1] & ~7) != JPEG_RST0)
            return at;
        at++;
    }
    return end;
}

static void find_wanted_units(j_decompress_ptr jpeg, struct scan *scan, struct rect region) {
    bool interleaved = jpeg->comps_in_scan > 1;
    uint32_t width = DCTSIZE * jpeg->max_h_samp_factor, height = DCTSIZE * jpeg->max_v_samp_factor;
    uint32_t across = interleaved ? 1 : jpeg->cur_comp_info[0]->h_samp_factor;
    uint32_t below = (interleaved ? 1 : jpeg->cur_comp_info[0]->v_samp_factor) * jpeg->MCUs_per_row;
    scan->first_column = (uint32_t)region.x / width * across;
    scan->end_column = ((uint32_t)(region.x + region.width - 1) / width + 1) * across;
    // The rows above and below are needed too: chroma is interpolated from them.
    scan->first_unit = (uint32_t)(region.y > 0 ? region.y - 1 : 0) / height * below;
    scan->end_unit = ((uint32_t)(region.y + region.height) / height + 1) * below;
}

void huffman_start_scan(j_decompress_ptr jpeg, struct scan *scan, struct rect region) {
    struct jpeg_source_mgr *source = jpeg->src;
    const uint8_t *start = source->next_input_byte, *end = start + source->bytes_in_buffer;
    uint8_t *data = scan->data;
    if (!data)
        data = huffman_allocate(jpeg, source->bytes_in_buffer + D_MAX_BLOCKS_IN_MCU * BLOCK_BYTES);
    *scan = (struct scan){.data = data, .unread = start, .end = find_scan_end(start, end)};
    source->next_input_byte = scan->end;
    source->bytes_in_buffer = (size_t)(end - scan->end);
    find_wanted_units(jpeg, scan, region);
}
