#pragma once

#include "analysis/analysis.h"

namespace trtmend {

/// How many leading entries of this axis can reach an output. The others may hold any value of the tensor's range.
/// It follows only static shapes, as they are after a lowering to bounds.
int64_t entries_in_demand(const Value& value, size_t axis, const Analysis& facts);

}  // namespace trtmend
