#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace trtmend {

/// Runs one node without subgraphs on the given operands, one for each input that it has.
/// Returns one tensor for each output that it has, or nothing if ONNX Runtime cannot compute them.
std::optional<std::vector<Tensor>> evaluate_node(const Node& node, const std::vector<Tensor>& operands);

}  // namespace trtmend
