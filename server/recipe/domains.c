#include "server/recipe/domains.h"

// A position may lie well outside the image, and still leaves room for sums in 32 bits.
#define FARTHEST (4.0 * LIMIT_SIDE)

const struct domain flag_domain = {.kind = KIND_FLAG};
const struct domain unit_domain = {.high = 1};
const struct domain level_domain = {.high = 1, .mend = IN_UNITS};
const struct domain factor_domain = {.high = LARGEST_FACTOR};
const struct domain factors_domain = {
    .low = 1e-3, .high = LARGEST_FACTOR, .lengths = LENGTH(2), .rising = true, .form = "[low, high]"};
const struct domain seed_domain = {.kind = KIND_SEED, .high = 0x1p53 - 1};
const struct domain fill_domain = {.low = -LARGEST_COLOUR,
                                   .high = LARGEST_COLOUR,
                                   .lengths = BARE | ANY_LENGTH,
                                   .form = "a number, or one a channel",
                                   .mend = IN_UNITS};
const struct domain label_domain = {.kind = KIND_WHOLE, .low = -LIMIT_LABEL, .high = LIMIT_LABEL};
const struct domain size_domain = {.kind = KIND_WHOLE,
                                   .low = 1,
                                   .high = LIMIT_SIDE,
                                   .lengths = BARE | LENGTH(1) | LENGTH(2),
                                   .form = "a whole number or [height, width]"};
const struct domain side_domain = {.kind = KIND_WHOLE, .low = 1, .high = LIMIT_SIDE};
const struct domain position_domain = {.kind = KIND_WHOLE, .low = -FARTHEST, .high = FARTHEST};
const struct domain angle_domain = {.low = -3600, .high = 3600};
// In the order of FILTER_* and BORDER_*.
const struct domain filter_domain = {.kind = KIND_WORD,
                                     .words = WORDS("nearest", "bilinear", "bicubic"),
                                     .synonyms =
                                         WORDS("nearest-exact", "nearest", "nearest_exact", "nearest")};
const struct domain border_domain = {.kind = KIND_WORD,
                                     .words = WORDS("constant", "edge", "reflect", "symmetric")};
const struct domain ratios_domain = {
    .low = 1e-3, .high = 1e3, .lengths = LENGTH(2), .rising = true, .form = "[low, high]"};
const struct domain areas_domain = {.high = 1,
                                    .lengths = LENGTH(2),
                                    .rising = true,
                                    .form = "[low, high]",
                                    .mend = "it is a share of the image's area"};
const struct domain concentration_domain = {.low = 1e-3, .high = 1e3};
