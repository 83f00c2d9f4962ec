#pragma once

#include <map>
#include <set>

#include "analysis/analysis.h"

// FP16 and BF16. Products compute in it, and so does the light work that lies between two of them and reads no other
// data, such as activations, residual sums and layer norms. A norm that is spelt out keeps its statistics in FP32, and
// the work around it goes on in half precision. Whatever comes before the first product or after the last stays FP32,
// such as the arithmetic on boxes and indices.

namespace trtmend {

/// The nodes that could compute in this type. With `has_half_scales`, so can those that read a DequantizeLinear.
std::vector<Node*> half_candidates(const Model& model, const Analysis& facts, DataType type, bool has_half_scales);
/// The float operands that follow the node's type, and its results.
Values half_values(const Node& node, const Analysis& facts);
/// Whether FP16 holds a tensor with this largest magnitude, with room for inputs that were not tried.
bool fits_fp16(double largest);

/// By id.
struct HalfNodes {
    std::set<size_t> products;
    /// Of these, the ones that lie between the products are rewritten.
    std::set<size_t> light;
    /// Those of the products that read and write halves, but add up in FP32. TensorRT takes a product between two
    /// Casts for that, and keeps the speed of its half kernels.
    std::set<size_t> with_wide_sums;
};

void compute_in_half(Model& model, DataType type, const HalfNodes& nodes);

}  // namespace trtmend
