// A JPEG file's structure, found without decoding it. libjpeg reports truncation only if it reads that far.
#pragma once

#include "server/decode/codec.h"

bool jpeg_read_markers(const struct encoded *file, struct header *header, struct augd_error *error);

// Walks a private copy to its end marker; fails a truncated file or one with too many scans.
// `*regular` says that its restart markers are in order and that it has no reserved ones.
bool jpeg_check_scans(const uint8_t *bytes, size_t size, bool *regular, struct augd_error *error);
