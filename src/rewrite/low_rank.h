#pragma once

#include "rewrite/edit.h"

namespace trtmend {

constexpr size_t highest_rank = 8;

/// Computes what follows from this tensor of a higher rank with its axes merged, up to where it is reshaped to a lower
/// one.
Refusal avoid_high_rank(const Value& first, const Analysis& facts);

}  // namespace trtmend
