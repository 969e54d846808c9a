// Outputs as pictures to look at, and as files.
#pragma once

#include "client/cli/cli.h"

// Makes the request give what picture_of() needs.
void picture_prepare(struct augd_request *request, augd_client *client);
// One view as uint8 HWC, with any normalisation undone. Free its data.
struct augd_tensor picture_of(const struct augd_outcome *outcome, int32_t view);

struct bytes {
    void *data;
    size_t size;
};

// Of uint8 HWC with one to four channels. Free the data.
struct bytes encode_png(const struct augd_tensor *picture, bool small);
struct bytes encode_npy(const struct augd_tensor *tensor, enum augd_layout layout);
