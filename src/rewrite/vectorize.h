#pragma once

#include "rewrite/edit.h"

namespace trtmend {

/// For a carried integer to which each iteration adds a term that needs no carried value: computes all terms at once,
/// in front of the Loop, and sums them. `index` counts among the carried values.
Refusal sum_outside(Node& loop, size_t index, const Analysis& facts);

}  // namespace trtmend
