#pragma once

#include "analysis/analysis.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"

// Operators written with plainer ones, which every TensorRT has.

namespace trtmend {

/// Returns the node's one output, computed anew. Throws CannotRewrite, as a rule before it has emitted much.
using Decomposition = Value* (*)(Emitter&, const Node&, const Analysis&);

/// Null if there is none for this node's operator.
Decomposition decomposition_of(const Node& node);

Value* decompose_roi_align(Emitter& e, const Node& node, const Analysis& facts);

/// The inclusive sums along an axis, by doubling steps.
Value* running_sum(Emitter& e, Value* x, const Shape& shape, size_t axis, DataType type);

}  // namespace trtmend
