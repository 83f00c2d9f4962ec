#pragma once

#include <set>
#include <vector>

#include "analysis/analysis.h"

namespace trtmend {

/// Groups the ids of products, which come in the order of the graph, by what TensorRT fuses only in one type. The two
/// products of an attention are such a block. So are the convolutions of a residual block, if they are to be quantized.
std::vector<std::set<size_t>> blocks_of(const std::vector<Node*>& products, const Analysis& facts, bool quantizes);

}  // namespace trtmend
