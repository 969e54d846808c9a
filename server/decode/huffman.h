// Faster Huffman stages for libjpeg, which spends most of a photo's time in its own. They give the same
// coefficients, and store none for blocks outside the region. They need a file whose restart markers are in
// order.
#pragma once

#include <stdio.h> // jpeglib.h needs FILE

#include <jpeglib.h>

#include "proto/tensor.h"

// Takes over a file's only scan, after jpeg_start_decompress().
void huffman_take_sequential(j_decompress_ptr jpeg, struct rect region);
// Takes over every scan, before jpeg_start_decompress().
void huffman_take_progressive(j_decompress_ptr jpeg, struct rect region);
