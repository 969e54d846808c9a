#include "server/decode/huffman.h"

#include <endian.h>
#include <jpegint.h>
#include <string.h>

enum {
    INDEX_BITS = 11, // the two step tables of a colour photo fill 32 KiB, about a level 1 cache
    LONGEST_CODE = 16,
    LAST_POSITION = 63,
    LONGEST_RUN = 16,
    NOWHERE = 128, // an advance that ends the block and stores nothing
    ZERO_RUN = 0xF0,
};

_Static_assert(COPY_SLACK >= D_MAX_BLOCKS_IN_MCU * DCTSIZE2 * 4 + 16,
               "one unit may be read from past the end");

// Where each zigzag position lies in a block. Runs that overshoot in a damaged file land on the last
// coefficient, as in libjpeg. Positions past those give 0, where the DC coefficient is written afterwards.
static const uint8_t natural_order[256] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33,
    40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36,
    29, 22, 15, 23, 30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54,
    47, 55, 62, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63,
};

struct code {
    uint8_t length, symbol;
};

struct code_table {
    struct code by_prefix[1 << INDEX_BITS]; // length 0: the code is longer than the index
    uint32_t limit[LONGEST_CODE + 1];       // the first code past those of each length
    int32_t offset[LONGEST_CODE + 1];       // from a code of that length to its place in `symbols`
    const uint8_t *symbols;
};

// One or two AC symbols. The first of two has its magnitude inside the index, so its value is known already.
struct step {
    uint8_t bits, advance; // in all; no bits: the code is longer than the index
    uint8_t first_bits, first_advance;
    int16_t first_value;
    uint16_t mask; // of the last symbol's magnitude
};

struct ac_table {
    struct step steps[1 << INDEX_BITS];
    struct code_table codes;
};

struct bit_reader {
    uint64_t bits; // the next one is the highest
    uint64_t count;
    const uint8_t *next;
};

struct block_source {
    const struct code_table *dc;
    const struct ac_table *ac;
    int component;
};

struct scan {
    struct bit_reader reader;
    const uint8_t *data_end; // of the current restart interval
    uint8_t *unread, *file_end;
    bool idle; // the interval has run out of data, or lies above the region
    uint32_t unit, column, left_in_interval;
    uint32_t first_unit, first_column, end_column;
    uint32_t predictions[MAX_COMPS_IN_SCAN];
    struct block_source sources[D_MAX_BLOCKS_IN_MCU];
};

// libjpeg has checked the table by now: its codes fit their lengths.
static void build_codes(struct code_table *table, const JHUFF_TBL *source) {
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

static struct code long_code(const struct code_table *table, uint64_t bits) {
    for (int length = INDEX_BITS + 1; length <= LONGEST_CODE; length++) {
        uint32_t code = (uint32_t)(bits >> (64 - length));
        if (code < table->limit[length])
            return (struct code){length, table->symbols[(int32_t)code + table->offset[length]]};
    }
    return (struct code){LONGEST_CODE + 1, 0}; // no such code: libjpeg reads on in this way
}

static inline int32_t signed_magnitude(uint32_t bits, uint32_t mask) {
    int32_t value = (int32_t)(bits & mask);
    return value - ((int32_t)mask & ((2 * value - (int32_t)mask) >> 31));
}

static inline struct step single_step(struct code code) {
    int size = code.symbol & 15;
    bool ends_block = size == 0 && code.symbol != ZERO_RUN;
    return (struct step){.bits = code.length ? code.length + size : 0,
                         .advance = ends_block ? NOWHERE : (code.symbol >> 4) + 1,
                         .first_advance = NOWHERE,
                         .mask = (1U << size) - 1};
}

static void build_steps(struct ac_table *table) {
    const struct code *codes = table->codes.by_prefix;
    for (uint32_t index = 0; index < 1 << INDEX_BITS;) {
        struct step first = single_step(codes[index]);
        if (first.bits == 0 || first.bits >= INDEX_BITS || first.advance == NOWHERE) {
            table->steps[index++] = first;
            continue;
        }
        int spare = INDEX_BITS - first.bits;
        int32_t value = signed_magnitude(index >> spare, first.mask);
        for (uint32_t rest = 0; rest < 1U << spare; rest++, index++) {
            struct code code = codes[rest << first.bits];
            struct step last = single_step(code);
            struct step both = {first.bits + last.bits,
                                first.advance + last.advance,
                                first.bits,
                                first.advance,
                                (int16_t)value,
                                last.mask};
            table->steps[index] = code.length && code.length <= spare ? both : first;
        }
    }
}

// Leaves at least 56 bits, and a step takes at most 31, so the next index can be read before the next refill.
static inline void refill(struct bit_reader *reader) {
    uint64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->bits |= be64toh(word) >> reader->count;
    reader->next += (63 - reader->count) >> 3;
    reader->count |= 56;
}

static inline void consume(struct bit_reader *reader, uint64_t count) {
    reader->bits <<= count;
    reader->count -= count;
}

static inline int32_t value_ending_at(const struct bit_reader *reader, uint64_t end, uint32_t mask) {
    return signed_magnitude((uint32_t)(reader->bits >> (64 - end)), mask);
}

static inline int32_t read_dc(struct bit_reader *reader, const struct code_table *table) {
    struct code code = table->by_prefix[reader->bits >> (64 - INDEX_BITS)];
    refill(reader);
    if (__builtin_expect(code.length == 0, 0))
        code = long_code(table, reader->bits);
    int32_t difference = value_ending_at(reader, code.length + code.symbol, (1U << code.symbol) - 1);
    consume(reader, code.length + code.symbol);
    return difference;
}

static inline __attribute__((always_inline)) void
read_ac(struct bit_reader *reader, const struct ac_table *table, JCOEF *block, bool store) {
    struct step long_step;
    for (size_t position = 0;;) {
        const struct step *step = &table->steps[reader->bits >> (64 - INDEX_BITS)];
        uint64_t bits = step->bits;
        refill(reader);
        if (__builtin_expect(bits == 0, 0)) {
            long_step = single_step(long_code(&table->codes, reader->bits));
            step = &long_step;
            bits = step->bits;
        }
        size_t first = position + step->first_advance;
        position += step->advance;
        if (store) {
            int16_t first_value = step->first_value;
            block[natural_order[position]] = (JCOEF)value_ending_at(reader, bits, step->mask);
            block[natural_order[first]] = first_value;
        }
        if (position >= LAST_POSITION) {
            // Where the first symbol filled the block, the second was really the next block's DC code.
            consume(reader, first - LAST_POSITION < LONGEST_RUN ? step->first_bits : bits);
            return;
        }
        consume(reader, bits);
    }
}

// Removes the zero after each 0xFF byte, in place, up to the next marker.
static void start_interval(struct scan *scan, uint32_t interval) {
    uint8_t *start = scan->unread, *in = start, *out = start;
    bool more = true;
    while (more) {
        uint8_t *escape = memchr(in, 0xFF, (size_t)(scan->file_end - in));
        size_t length = (size_t)((escape ? escape : scan->file_end) - in);
        memmove(out, in, length);
        out += length;
        for (in += length; in < scan->file_end && *in == 0xFF;)
            in++;
        more = in < scan->file_end && *in == 0;
        if (more)
            *out++ = 0xFF;
        bool restart = in < scan->file_end && (*in & ~7) == JPEG_RST0;
        in = more || restart ? in + 1 : scan->file_end;
    }
    if (in == scan->file_end)
        memset(out, 0, COPY_SLACK);
    scan->unread = in;
    scan->data_end = out;
    scan->reader = (struct bit_reader){.next = start};
    refill(&scan->reader);
    memset(scan->predictions, 0, sizeof scan->predictions);
    scan->left_in_interval = interval ? interval : UINT32_MAX;
    scan->idle = interval && scan->unit + interval <= scan->first_unit;
}

static inline __attribute__((always_inline)) void read_blocks(struct scan *scan, int count, JBLOCKROW *blocks,
                                                              bool store) {
    struct bit_reader reader = scan->reader;
    for (int i = 0; i < count; i++) {
        const struct block_source *source = &scan->sources[i];
        scan->predictions[source->component] += (uint32_t)read_dc(&reader, source->dc);
        read_ac(&reader, source->ac, store ? *blocks[i] : NULL, store);
        if (store)
            (*blocks[i])[0] = (JCOEF)scan->predictions[source->component];
    }
    scan->reader = reader;
    scan->idle = (reader.next - scan->data_end) * 8 > (ptrdiff_t)reader.count;
}

// `blocks` are zeroed, or NULL in rows that libjpeg skips.
static boolean read_unit(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    struct scan *scan = jpeg->client_data;
    if (scan->left_in_interval == 0)
        start_interval(scan, jpeg->restart_interval);
    bool wanted = blocks && scan->column >= scan->first_column && scan->column < scan->end_column;
    if (!scan->idle && wanted)
        read_blocks(scan, jpeg->blocks_in_MCU, blocks, true);
    else if (!scan->idle)
        read_blocks(scan, jpeg->blocks_in_MCU, NULL, false);
    scan->left_in_interval--;
    scan->unit++;
    scan->column = scan->column + 1 == jpeg->MCUs_per_row ? 0 : scan->column + 1;
    return TRUE;
}

static void *allocate(j_decompress_ptr jpeg, size_t size) {
    return jpeg->mem->alloc_large((j_common_ptr)jpeg, JPOOL_IMAGE, size);
}

static void build_tables(j_decompress_ptr jpeg, struct scan *scan) {
    struct code_table *dc_tables[NUM_HUFF_TBLS] = {0};
    struct ac_table *ac_tables[NUM_HUFF_TBLS] = {0};
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
        int component = jpeg->MCU_membership[i];
        int dc = jpeg->cur_comp_info[component]->dc_tbl_no, ac = jpeg->cur_comp_info[component]->ac_tbl_no;
        if (!dc_tables[dc]) {
            dc_tables[dc] = allocate(jpeg, sizeof(struct code_table));
            build_codes(dc_tables[dc], jpeg->dc_huff_tbl_ptrs[dc]);
        }
        if (!ac_tables[ac]) {
            ac_tables[ac] = allocate(jpeg, sizeof(struct ac_table));
            build_codes(&ac_tables[ac]->codes, jpeg->ac_huff_tbl_ptrs[ac]);
            build_steps(ac_tables[ac]);
        }
        scan->sources[i] = (struct block_source){dc_tables[dc], ac_tables[ac], component};
    }
}

void huffman_take_over(j_decompress_ptr jpeg, const struct decode_task *task) {
    bool interleaved = jpeg->comps_in_scan > 1;
    uint32_t unit_width = DCTSIZE * (interleaved ? jpeg->max_h_samp_factor : 1);
    uint32_t unit_height = DCTSIZE * (interleaved ? jpeg->max_v_samp_factor : 1);
    // The row above is needed too: chroma is interpolated from it.
    uint32_t first_row = (uint32_t)(task->region.y > 0 ? task->region.y - 1 : 0) / unit_height;
    struct scan *scan = allocate(jpeg, sizeof *scan);
    *scan = (struct scan){
        .unread = task->bytes + (jpeg->src->next_input_byte - task->bytes),
        .file_end = task->bytes + task->size,
        .first_unit = first_row * jpeg->MCUs_per_row,
        .first_column = (uint32_t)task->region.x / unit_width,
        .end_column = ((uint32_t)(task->region.x + task->region.width) + unit_width - 1) / unit_width,
    };
    memset(scan->file_end, 0, COPY_SLACK); // a damaged interval must not read on into an earlier file
    build_tables(jpeg, scan);
    jpeg->client_data = scan;
    jpeg->entropy->decode_mcu = read_unit;
}
