#pragma once

#include <map>
#include <optional>

#include "analysis/analysis.h"

namespace trtmend {

using KnownTensors = std::map<const Value*, Tensor>;

/// The tensor that a value holds, if it follows from constants, known sizes and `given`. Declines to compute anything
/// much larger than what it is computed from.
std::optional<Tensor> fold(const Value& value, const Analysis& facts, const KnownTensors& given = {});
/// The same for many values, whose common work is done once. Those that cannot be folded are left out.
KnownTensors fold_all(const Values& values, const Analysis& facts);

}  // namespace trtmend
