#pragma once

#include "analysis/analysis.h"
#include "rewrite/edit.h"

namespace trtmend {

/// TensorRT's TopK returns no more entries than this.
constexpr int64_t largest_k = 3840;

/// Rewrites a TopK into ones whose K is a constant of at most `largest_k`. Ties stay in the order of their indices.
Refusal use_small_constant_k(Node& top_k, const Analysis& facts);

/// Lowers K to the number of entries that are ever read, if that is at most `largest_k`, and repeats the last of them.
/// Returns whether it did.
bool sort_only_what_is_read(Node& top_k, const Analysis& facts);

}  // namespace trtmend
