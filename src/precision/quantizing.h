#pragma once

#include <map>
#include <set>

#include "analysis/analysis.h"
#include "precision/weight_rounding.h"
#include "rewrite/emitter.h"

// Quantization as TensorRT wants it, symmetric and before each operand of a product.
//
// - In int8, an activation has one scale, and weights have one for each output channel.
// - In FP8 the same, but the weights of a matrix product have one scale. An attention is quantized too.
// - In int4, only weights are, with a scale for each block of an output channel.

namespace trtmend {

/// Whether it is a product of the top level that TensorRT has a kernel for in this type.
bool can_quantize(const Node& node, const Analysis& facts, DataType type);

/// The operands of these products that need a calibration for this type.
Values activations_of(const std::vector<Node*>& products, DataType type);

/// `products` are ids.
void quantize(Model& model, DataType type, const std::set<size_t>& products, const Calibrations& calibrations,
              const WeightScales& weights);

}  // namespace trtmend
