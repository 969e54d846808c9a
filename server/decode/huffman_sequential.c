// Reads two symbols a look-up, since each look-up has to wait for the one before.
#include "server/decode/huffman_scan.h"

// An advance that ends the block. What it stores lands on the DC coefficient, which is written afterwards.
enum { NOWHERE = 128 };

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

struct block_source {
    const struct code_table *dc;
    const struct ac_table *ac;
    int component;
};

struct sequential {
    struct scan scan;
    struct block_source sources[D_MAX_BLOCKS_IN_MCU];
};

static inline struct step single_step(struct code code) {
    int size = code.symbol & 15;
    return (struct step){.bits = code.length ? code.length + size : 0,
                         .advance = ends_band(code.symbol) ? NOWHERE : (code.symbol >> 4) + 1,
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

static inline __attribute__((always_inline)) void
read_ac(struct bit_reader *reader, const struct ac_table *table, JCOEF *block, bool store) {
    struct step long_step;
    for (size_t position = 0;;) {
        const struct step *step = &table->steps[reader->bits >> (64 - INDEX_BITS)];
        uint64_t bits = step->bits;
        refill(reader);
        if (__builtin_expect(bits == 0, 0)) {
            long_step = single_step(huffman_long_code(&table->codes, reader->bits));
            step = &long_step;
            bits = step->bits;
        }
        size_t first = position + step->first_advance;
        position += step->advance;
        if (store) {
            int16_t first_value = step->first_value;
            block[huffman_natural_order[position]] =
                (JCOEF)signed_magnitude((uint32_t)(reader->bits >> (64 - bits)), step->mask);
            block[huffman_natural_order[first]] = first_value;
        }
        if (position >= LAST_POSITION) {
            // Where the first symbol filled the block, the second was really the next block's DC code.
            consume(reader, first - LAST_POSITION < LONGEST_RUN ? step->first_bits : bits);
            return;
        }
        consume(reader, bits);
    }
}

static inline __attribute__((always_inline)) void read_blocks(struct sequential *state, int count,
                                                              JBLOCKROW *blocks, bool store) {
    struct bit_reader reader = state->scan.reader;
    for (int i = 0; i < count; i++) {
        const struct block_source *source = &state->sources[i];
        uint32_t *dc = &state->scan.predictions[source->component];
        *dc += take_value(&reader, read_symbol(&reader, source->dc));
        read_ac(&reader, source->ac, store ? *blocks[i] : NULL, store);
        if (store)
            (*blocks[i])[0] = (JCOEF)*dc;
    }
    end_unit(&state->scan, reader);
}

// `blocks` are zeroed, or NULL in rows that libjpeg skips.
static boolean read_unit(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    struct sequential *state = jpeg->client_data;
    if (!next_unit(jpeg, &state->scan))
        return TRUE;
    if (blocks && state->scan.wanted)
        read_blocks(state, jpeg->blocks_in_MCU, blocks, true);
    else
        read_blocks(state, jpeg->blocks_in_MCU, NULL, false);
    return TRUE;
}

static void build_tables(j_decompress_ptr jpeg, struct block_source *sources) {
    struct code_table *dc_tables[NUM_HUFF_TBLS] = {0};
    struct ac_table *ac_tables[NUM_HUFF_TBLS] = {0};
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
        int component = jpeg->MCU_membership[i];
        int dc = jpeg->cur_comp_info[component]->dc_tbl_no, ac = jpeg->cur_comp_info[component]->ac_tbl_no;
        if (!dc_tables[dc]) {
            dc_tables[dc] = huffman_allocate(jpeg, sizeof(struct code_table));
            huffman_build_codes(dc_tables[dc], jpeg->dc_huff_tbl_ptrs[dc]);
        }
        if (!ac_tables[ac]) {
            ac_tables[ac] = huffman_allocate(jpeg, sizeof(struct ac_table));
            huffman_build_codes(&ac_tables[ac]->codes, jpeg->ac_huff_tbl_ptrs[ac]);
            build_steps(ac_tables[ac]);
        }
        sources[i] = (struct block_source){dc_tables[dc], ac_tables[ac], component};
    }
}

void huffman_take_sequential(j_decompress_ptr jpeg, struct rect region) {
    struct sequential *state = huffman_allocate(jpeg, sizeof *state);
    state->scan = (struct scan){0};
    huffman_start_scan(jpeg, &state->scan, region);
    build_tables(jpeg, state->sources);
    jpeg->client_data = state;
    jpeg->entropy->decode_mcu = read_unit;
}
