// Outputs as pictures to look at.
#pragma once

#include "client/cli/cli.h"

// Makes the request give what picture_of() needs.
void picture_prepare(struct augd_request *request, augd_client *client);
// One view as uint8 HWC, with any normalisation undone. Free its data.
struct augd_tensor picture_of(const struct augd_outcome *outcome, int32_t view);
