#pragma once

#include <set>

#include "ir/graph.h"

namespace trtmend {

/// For a trial in ONNX Runtime. TensorRT may keep the running sum of an FP16 product in FP16 too, which rounds it again
/// and again. This gives the products with these ids an error of that size.
void emulate_half_sums(Model& model, const std::set<size_t>& products);

}  // namespace trtmend
