#pragma once

#include "ir/graph.h"

namespace trtmend {

/// About what ONNX Runtime needs to hold the model.
size_t memory_to_run(const Model& model);

/// Cuts from both models the nodes with large weights that are the same in both, down to the last byte. What went into
/// such a node becomes an output, and noise takes the place of its results. Returns how many there were.
size_t cut_shared_weights(Model& original, Model& repaired);

}  // namespace trtmend
