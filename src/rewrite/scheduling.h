#pragma once

#include "analysis/analysis.h"

// Rewrites that change no value, but steer what TensorRT fuses and in which order it computes.

namespace trtmend {

/// A Loop, a Scan or a recurrent layer, each of which TensorRT runs as a loop.
bool runs_as_loop(const Node& node);
/// For each value whose entries are computed from those of such a node, that node.
std::map<const Value*, const Node*> loops_behind(const Graph& graph);

/// Keeps the node's float results from being computed in one kernel with their readers. Returns whether it has any.
bool add_fusion_barrier(Node& node, const Analysis& facts);

/// Makes the first size that depends on data, and that the node has nothing to do with, wait for the node's result.
/// Returns whether there is such a size.
bool compute_before_data_dependent_size(Node& node, const Analysis& facts);

}  // namespace trtmend
