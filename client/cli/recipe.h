// The recipe that --recipe names.
#pragma once

#include "client/cli/cli.h"

// Its text, which the server has accepted; to be freed. `otherwise` is NULL if the option is required.
char *recipe_load(const struct options *options, augd_client *client, const char *otherwise);
// Whether its values stay in 0..1, so that it may be asked for uint8.
bool recipe_gives_bytes(const char *recipe, augd_client *client);
