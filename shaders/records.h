// The plan as engines see it; compiles as C and as GLSL. This page defines every engine's bytes.
//
// A pass computes one rectangle of up to four channels ("lanes") of a surface. For each pixel (x, y),
// counted from the rectangle's corner, it reads, runs its steps, feeds its reduction and stores.
// Lanes are floats, and those that the read does not set are 0. Loads and stores never scale: a uint8
// 255 is 255.0, and the plan scales with a step. Tables, constants and accumulators are 32-bit words
// in one block a plan; "at" fields are indices into it.
#ifndef AUGD_RECORDS_H
#define AUGD_RECORDS_H

#ifndef VULKAN
#include <stdint.h>

union word {
    float f;
    int32_t i;
    uint32_t u;
};
#endif

#define LANES 4
#define NO_SURFACE (-1)

// Equal to enum augd_type.
#define TYPE_F32 0
#define TYPE_F16 1
#define TYPE_BF16 2
#define TYPE_U8 3
#define TYPE_U16 4
#define TYPE_I32 5
#define TYPE_F64 6

// Reads. Source positions count from the corner of the pass's source rectangle and never leave it.
//
// Each lane is its `fill`.
#define READ_FILL 0
// Source pixel (columns[x], rows[y]), or `fill` where either is -1. Crops, flips, pads, nearest resizes.
#define READ_GATHER 1
// Separable filter in floats. An axis table for n outputs is start[n], then weight[taps][n];
// start + taps <= the source size. Down first, column = sum over k of row weight k * source(start + k),
// then across those columns in the same way. Sums begin at 0 and add in rising k.
#define READ_RESAMPLE 2
// The same on a uint8 source in integers. Weights are int16 that sum to FIXED_ONE, packed as
// pair[(taps + 1) / 2][n] with the even tap in the low half. Each column sum goes through fixed_column()
// and the sum across through fixed_result(), whose unit is 1 / FIXED_ONE of a level.
#define READ_RESAMPLE_FIXED 3
// Separable kernel: `taps` floats an axis, an odd count. Output (x, y) is centred on source
// (x + origin_x, y + origin_y). Down first and then across, summed as in READ_RESAMPLE; the result is
// that sum + centre_gain * the centre pixel. The border is EDGE, REFLECT or KEEP.
#define READ_CONVOLVE 4
// The 3x3 matrix at `matrix_at` takes (x, y, 1) to a source position; shaders/warp.h has the arithmetic.
// Channels 0 and 1 of `displacement` (a float32 scratch surface), read at (x + origin_x, y + origin_y),
// are added to the position. `sampling` is a FILTER; the border is anything but KEEP.
#define READ_WARP 5
// Lane 0 is peak_angle() of source row y, a histogram in one channel. The rectangle is one pixel wide.
#define READ_PEAK 6
#define READ_KINDS 7

#define FIXED_ONE 16384
#define FIXED_MAX_TAPS 64 // beyond this 14-bit weights are too coarse

#define FILTER_NEAREST 0
#define FILTER_BILINEAR 1
#define FILTER_BICUBIC 2

#define BORDER_FILL 0
#define BORDER_EDGE 1      // a a | a b c
#define BORDER_REFLECT 2   // c b | a b c
#define BORDER_SYMMETRIC 3 // b a | a b c
#define BORDER_KEEP 4      // where the kernel would leave the source, the result is the centre pixel

// Steps. Each is STEP_WORDS words: its kind, how many lanes it changes (from lane 0), and where its
// arguments are. Arguments are floats unless marked; shaders/pixel.h has the arithmetic.
// Those up to STEP_TABLE depend on nothing but their own lane.
#define STEP_WORDS 3
#define STEP_SCALE 0     // gain[4], offset[4]
#define STEP_CLAMP 1     // low, high
#define STEP_FLOOR 2     //
#define STEP_THRESHOLD 3 // threshold; gain and offset below it; gain and offset from it on
#define STEP_POWER 4     // exponent
#define STEP_TABLE 5     // table[lanes][256], indexed by level_of()
#define STEP_MATRIX 6    // rows[3][3]; lanes 0 to 2, as are the next two
#define STEP_HSV 7       // hue in sixths of a turn (0..6), saturation, value
#define STEP_LEVELS 8    // saturation
// sigma; int origin, x step, y step (the pixel's counter is origin + x * x step + y * y step); uint key[4][2]
#define STEP_NOISE 9
// own gain, other gain; int surface (float32 scratch), its x, y and channel for this pass's first pixel and
// lane
#define STEP_BLEND 10
#define STEP_KINDS 11

// Reductions see the first `reduce_lanes` lanes after the steps and add into zeroed words at `totals_at`.
// Before the next stage finish_reduction() (shaders/reduce.h) turns those totals, with the arguments at
// `finish_at`, into words at `result_at`: arguments of a later pass.
#define REDUCE_NONE 0
// Totals: a 64-bit sum a lane, low word first. Arguments: weight[4].
// Result: four copies of the sum of weight * mean over the lanes (the offsets of a STEP_SCALE).
#define REDUCE_MEAN 1
// Totals: for each lane the largest range_key(-value) and the largest range_key(value).
// Result: the arguments of a STEP_SCALE that stretches each lane to 0..1; a flat lane is left as it is.
#define REDUCE_RANGE 2
// Totals: 256 counts a lane. Result: a STEP_TABLE that equalises each lane to 0..1.
#define REDUCE_HISTOGRAM 3
// Lanes 0 and 1 are the gradient rightwards and downwards. Totals: ORIENTATION_BINS 64-bit sums.
// Result: the angle in degrees, counter-clockwise as displayed, then the 3x3 warp matrix that turns a
// canvas about its centre so that this angle becomes 0. Arguments: that centre's x and y.
#define REDUCE_ORIENTATION 4
#define ORIENTATION_BINS 36

struct pass {
    int stage; // passes of one stage are independent; stages run in rising order

    int read, read_lanes;
    int source, source_x, source_y, source_width, source_height, source_channel;
    int columns_at, column_taps, rows_at, row_taps;
    int matrix_at, perspective, sampling, displacement;
    int border, origin_x, origin_y;
    float centre_gain;
    float fill[LANES];

    int steps_at, step_count;

    int reduce, reduce_lanes, totals_at, finish_at, result_at;

    int target; // or NO_SURFACE
    int target_x, target_y, width, height, target_channel, store_lanes;
};

#endif
