// A refining scan has a bit for each coefficient that is already non-zero. libjpeg finds those by testing all
// 63; here each block has a bit mask of them, which is also all that a block outside the region needs.
#include "server/decode/huffman_scan.h"

enum { LONGEST_TAKE = 23 }; // with a code and a sign, the 40 bits that may be taken between refills

struct progressive {
    struct jpeg_progress_mgr monitor;
    struct scan scan;
    struct rect region;
    int scan_number;
    struct code_table tables[MAX_COMPS_IN_SCAN];
    uint64_t *nonzero[MAX_COMPONENTS]; // for each block, a bit for each zigzag position
    uint64_t *scan_nonzero;
};

static boolean read_first_dc(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    struct progressive *state = jpeg->client_data;
    if (!next_unit(jpeg, &state->scan))
        return TRUE;
    struct bit_reader reader = state->scan.reader;
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
        int component = jpeg->MCU_membership[i];
        uint32_t *dc = &state->scan.predictions[component];
        *dc += take_value(&reader, read_symbol(&reader, &state->tables[component]));
        (*blocks[i])[0] = (JCOEF)(*dc << jpeg->Al);
    }
    end_unit(&state->scan, reader);
    return TRUE;
}

static boolean refine_dc(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    struct progressive *state = jpeg->client_data;
    if (!next_unit(jpeg, &state->scan))
        return TRUE;
    struct bit_reader reader = state->scan.reader;
    refill(&reader);
    for (int i = 0; i < jpeg->blocks_in_MCU; i++)
        (*blocks[i])[0] |= (JCOEF)(take_bits(&reader, 1) << jpeg->Al);
    end_unit(&state->scan, reader);
    return TRUE;
}

// How many blocks, from this one on, have no further new coefficient.
static inline uint32_t take_empty_blocks(struct bit_reader *reader, uint32_t symbol) {
    return (1U << (symbol >> 4)) + take_bits(reader, symbol >> 4);
}

static inline uint64_t position_bit(uint32_t position) {
    return (uint64_t)1 << (position < LAST_POSITION ? position : LAST_POSITION);
}

static boolean read_first_ac(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    struct progressive *state = jpeg->client_data;
    struct scan *scan = &state->scan;
    if (!next_unit(jpeg, scan))
        return TRUE;
    if (scan->empty_blocks > 0) {
        scan->empty_blocks--;
        return TRUE;
    }
    struct bit_reader reader = scan->reader;
    JBLOCK unwanted;
    JCOEF *block = scan->wanted ? *blocks[0] : unwanted;
    uint64_t found = 0;
    for (uint32_t position = jpeg->Ss, last = jpeg->Se, shift = jpeg->Al; position <= last; position++) {
        uint32_t symbol = read_symbol(&reader, state->tables);
        position += symbol >> 4;
        if (symbol & 15) {
            block[huffman_natural_order[position]] = (JCOEF)(take_value(&reader, symbol & 15) << shift);
            found |= position_bit(position);
        } else if (ends_band(symbol)) {
            scan->empty_blocks = take_empty_blocks(&reader, symbol) - 1;
            break;
        }
    }
    state->scan_nonzero[scan->unit - 1] |= found;
    end_unit(scan, reader);
    return TRUE;
}

// One block's way through a refining scan.
struct refinement {
    struct bit_reader reader;
    uint64_t zeros;       // the zero coefficients that are still ahead
    uint64_t corrections; // a bit for each non-zero one passed; the latest is the lowest
    uint32_t position;
};

static inline void take_corrections(struct refinement *state, uint32_t count) {
    for (; __builtin_expect(count > LONGEST_TAKE, 0); count -= LONGEST_TAKE) {
        state->corrections = state->corrections << LONGEST_TAKE | take_bits(&state->reader, LONGEST_TAKE);
        refill(&state->reader);
    }
    state->corrections = state->corrections << count | take_bits(&state->reader, count);
}

// Passes `run` zero coefficients and stops on the next; false if the band ends first.
static inline bool pass_zeros(struct refinement *state, uint32_t run) {
    // Nearly all runs are this short, and a loop's end would be mispredicted.
    uint64_t zeros = state->zeros;
    zeros &= zeros - (run > 0);
    zeros &= zeros - (run > 1);
    zeros &= zeros - (run > 2);
    for (uint32_t i = 3; i < run; i++)
        zeros &= zeros - 1;
    if (zeros == 0)
        return false;
    uint32_t position = (uint32_t)__builtin_ctzll(zeros);
    take_corrections(state, position - state->position - run);
    state->position = position;
    state->zeros = zeros & (zeros - 1);
    return true;
}

static void apply_corrections(JCOEF *block, uint64_t nonzero, uint64_t corrections, int step) {
    for (corrections <<= 64 - __builtin_popcountll(nonzero); corrections;
         corrections <<= 1, nonzero &= nonzero - 1) {
        JCOEF *value = &block[huffman_natural_order[__builtin_ctzll(nonzero)]];
        int change = -(int)(corrections >> 63) & step & ~*value, sign = *value >> 15;
        *value = (JCOEF)(*value + (change ^ sign) - sign);
    }
}

static boolean refine_ac(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    struct progressive *progressive = jpeg->client_data;
    struct scan *scan = &progressive->scan;
    if (!next_unit(jpeg, scan))
        return TRUE;
    uint32_t last = jpeg->Se, empty_blocks = scan->empty_blocks;
    uint64_t band = UINT64_MAX << jpeg->Ss & UINT64_MAX >> (LAST_POSITION - last), found = 0;
    uint64_t nonzero = progressive->scan_nonzero[scan->unit - 1] & band;
    struct refinement state = {.reader = scan->reader, .zeros = band ^ nonzero, .position = jpeg->Ss};
    JBLOCK unwanted;
    JCOEF *block = scan->wanted ? *blocks[0] : unwanted;
    int step = 1 << jpeg->Al;
    for (; empty_blocks == 0 && state.position <= last; state.position++) {
        uint32_t symbol = read_symbol(&state.reader, progressive->tables);
        if (ends_band(symbol)) {
            empty_blocks = take_empty_blocks(&state.reader, symbol);
            break;
        }
        bool is_new = symbol != ZERO_RUN;
        int positive = (int)take_bits(&state.reader, is_new);
        if (!pass_zeros(&state, symbol >> 4))
            break;
        block[huffman_natural_order[state.position]] = (JCOEF)((2 * positive - is_new) * step);
        found |= (uint64_t)is_new << state.position;
    }
    uint64_t ahead = state.position <= last ? nonzero >> state.position : 0;
    if (ahead) {
        refill(&state.reader);
        take_corrections(&state, (uint32_t)__builtin_popcountll(ahead));
    }
    if (scan->wanted && state.corrections)
        apply_corrections(block, nonzero, state.corrections, step);
    progressive->scan_nonzero[scan->unit - 1] |= found;
    scan->empty_blocks = empty_blocks - (empty_blocks > 0);
    end_unit(scan, state.reader);
    return TRUE;
}

// DC scans are read for the whole image, because libjpeg may smooth a block with its neighbours' values.
static void start_dc_scan(j_decompress_ptr jpeg, struct progressive *state) {
    huffman_start_scan(jpeg, &state->scan,
                       (struct rect){0, 0, (int32_t)jpeg->image_width, (int32_t)jpeg->image_height});
    for (int i = 0; jpeg->Ah == 0 && i < jpeg->comps_in_scan; i++)
        huffman_build_codes(&state->tables[i], jpeg->dc_huff_tbl_ptrs[jpeg->cur_comp_info[i]->dc_tbl_no]);
    jpeg->entropy->decode_mcu = jpeg->Ah == 0 ? read_first_dc : refine_dc;
}

static void start_ac_scan(j_decompress_ptr jpeg, struct progressive *state) {
    const jpeg_component_info *component = jpeg->cur_comp_info[0];
    huffman_start_scan(jpeg, &state->scan, state->region);
    huffman_build_codes(state->tables, jpeg->ac_huff_tbl_ptrs[component->ac_tbl_no]);
    state->scan_nonzero = state->nonzero[component->component_index];
    jpeg->entropy->decode_mcu = jpeg->Ah == 0 ? read_first_ac : refine_ac;
}

// libjpeg reports progress between a scan's header and its data, among other times.
static void take_new_scan(j_common_ptr common) {
    j_decompress_ptr jpeg = (j_decompress_ptr)common;
    struct progressive *state = jpeg->client_data;
    if (state->scan_number == jpeg->input_scan_number)
        return;
    state->scan_number = jpeg->input_scan_number;
    (jpeg->Ss == 0 ? start_dc_scan : start_ac_scan)(jpeg, state);
}

void huffman_take_progressive(j_decompress_ptr jpeg, struct rect region) {
    struct progressive *state = huffman_allocate(jpeg, sizeof *state);
    *state = (struct progressive){.monitor.progress_monitor = take_new_scan, .region = region};
    for (int c = 0; c < jpeg->num_components; c++) {
        size_t size =
            sizeof(uint64_t) * jpeg->comp_info[c].width_in_blocks * jpeg->comp_info[c].height_in_blocks;
        state->nonzero[c] = memset(huffman_allocate(jpeg, size), 0, size);
    }
    jpeg->client_data = state;
    jpeg->progress = &state->monitor;
}
