// What the sequential and progressive Huffman stages share: codes, bits, and the place in a scan.
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#include "server/decode/huffman.h"

#include <jpegint.h> // after jpeglib.h

enum {
    INDEX_BITS = 10, // wider tables pair more symbols, but crowd the level 1 cache and take longer to build
    LONGEST_CODE = 16,
    LAST_POSITION = 63,
    LONGEST_RUN = 16,
    ZERO_RUN = 0xF0,
};

// Where each zigzag position lies in a block. Runs that overshoot in a damaged file land on the last
// coefficient, as in libjpeg. Positions past those give 0.
extern const uint8_t huffman_natural_order[256];

struct code {
    uint8_t length, symbol;
};

struct code_table {
    struct code by_prefix[1 << INDEX_BITS]; // length 0: the code is longer than the index
    uint32_t limit[LONGEST_CODE + 1];       // the first code past those of each length
    int32_t offset[LONGEST_CODE + 1];       // from a code of that length to its place in `symbols`
    const uint8_t *symbols;
};

struct bit_reader {
    uint64_t bits; // the next one is the highest
    uint64_t count;
    const uint8_t *next;
};

// A unit is libjpeg's MCU: one block, or in a scan of several components a few of each.
struct scan {
    struct bit_reader reader;
    uint8_t *data, *data_end;    // the current restart interval without its escapes, then zeros
    const uint8_t *unread, *end; // of the scan in the file
    bool idle;                   // the interval has run out of data, or the region needs none of it
    bool wanted;                 // the current unit touches the region
    uint32_t unit, column, left_in_interval;
    uint32_t first_unit, end_unit, first_column, end_column;
    uint32_t predictions[MAX_COMPS_IN_SCAN], empty_blocks; // restarts reset these
};

static inline void *huffman_allocate(j_decompress_ptr jpeg, size_t size) {
    return jpeg->mem->alloc_large((j_common_ptr)jpeg, JPOOL_IMAGE, size);
}

// `source` has been checked by libjpeg: its codes fit their lengths.
void huffman_build_codes(struct code_table *table, const JHUFF_TBL *source);
struct code huffman_long_code(const struct code_table *table, uint64_t bits);
// Sets up for the scan whose header libjpeg has just read, and moves libjpeg on to the marker after it.
// `scan` starts zeroed and may be reused for later scans.
void huffman_start_scan(j_decompress_ptr jpeg, struct scan *scan, struct rect region);
void huffman_start_interval(j_decompress_ptr jpeg, struct scan *scan);

// Moves on a unit; false if there is nothing to read for it.
static inline bool next_unit(j_decompress_ptr jpeg, struct scan *scan) {
    uint32_t unit = scan->unit, column = scan->column;
    if (unit >= scan->end_unit)
        return false;
    if (scan->left_in_interval == 0)
        huffman_start_interval(jpeg, scan);
    scan->left_in_interval--;
    scan->unit++;
    scan->column = column + 1 == jpeg->MCUs_per_row ? 0 : column + 1;
    scan->wanted = unit >= scan->first_unit && column >= scan->first_column && column < scan->end_column;
    return !scan->idle;
}

// Units are read with a local copy of the reader, which stays in registers.
static inline void end_unit(struct scan *scan, struct bit_reader reader) {
    scan->reader = reader;
    scan->idle = (reader.next - scan->data_end) * 8 > (ptrdiff_t)reader.count;
}

// Leaves at least 56 bits. No more than 40 are taken between refills, so an index can be read before the next
// one.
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

static inline uint32_t take_bits(struct bit_reader *reader, uint64_t count) {
    uint32_t value = (uint32_t)(reader->bits >> 1 >> (63 - count));
    consume(reader, count);
    return value;
}

// Refills, so the symbol's magnitude can be taken next.
static inline uint32_t read_symbol(struct bit_reader *reader, const struct code_table *table) {
    struct code code = table->by_prefix[reader->bits >> (64 - INDEX_BITS)];
    refill(reader);
    if (__builtin_expect(code.length == 0, 0))
        code = huffman_long_code(table, reader->bits);
    consume(reader, code.length);
    return code.symbol;
}

static inline bool ends_band(uint32_t symbol) {
    return (symbol & 15) == 0 && symbol != ZERO_RUN;
}

// Magnitudes that start with a zero bit are negative.
static inline int32_t signed_magnitude(uint32_t bits, uint32_t mask) {
    int32_t value = (int32_t)(bits & mask);
    return value - ((int32_t)mask & ((2 * value - (int32_t)mask) >> 31));
}

// Unsigned, because sums and shifts of these may overflow in a damaged file.
static inline uint32_t take_value(struct bit_reader *reader, uint32_t size) {
    return (uint32_t)signed_magnitude(take_bits(reader, size), (1U << size) - 1);
}
