// A faster Huffman stage for libjpeg's sequential scans, which is most of the time that a photo takes. It
// reads two symbols a look-up and stores nothing for blocks outside the region. The coefficients are the same
// as libjpeg's.
#pragma once

#include <stdio.h> // jpeglib.h needs FILE

#include <jpeglib.h>

#include "server/decode/codec.h"

// Takes over the file's only scan, which must be regular, after jpeg_start_decompress() and any cropping.
// Rewrites the task's bytes as it goes.
void huffman_take_over(j_decompress_ptr jpeg, const struct decode_task *task);
