#pragma once

#include <optional>

#include "analysis/analysis.h"

namespace trtmend {

/// The tensor that a value always holds, if it follows from constants and known sizes. Declines to compute anything
/// much larger than what it is computed from.
std::optional<Tensor> fold(const Value& value, const Analysis& facts);

}  // namespace trtmend
