// The plain twin of the CPU kernels: shaders/records.h carried out one pixel at a time.
#pragma once

#include "server/plan/plan.h"

// `surfaces` has a tensor for each surface that the pass names.
void plain_pass(const struct pass *pass, union word *words, const struct augd_tensor *surfaces);
