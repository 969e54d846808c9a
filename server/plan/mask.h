#pragma once

#include "server/plan/targets.h"

// Whether a mask of this type can hold the label.
bool label_check(int32_t label, enum augd_type type, struct augd_error *error);
