#pragma once

#include "analysis/analysis.h"

namespace trtmend {

/// Makes the model fail, in ONNX Runtime and in TensorRT alike, whenever its inputs break the assumptions.
///
/// One output is reshaped to its own shape plus the amount by which the inputs miss. Within the profile that changes
/// nothing; outside, the number of elements no longer fits. An output is the one place that no optimizer can prune.
/// Returns false if no output is a tensor.
bool add_guard(Model& model, const Assumptions& assumptions, const Analysis& unconditional);

}  // namespace trtmend
