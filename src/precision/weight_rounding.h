#pragma once

#include "precision/calibration.h"

namespace trtmend {

/// The weights of one product, as a QuantizeLinear gets them.
struct ScaledWeights {
    /// Absent if they are the product's own.
    std::optional<Tensor> changed;
    /// Along which each entry has a scale. Without it, one serves all.
    std::optional<int64_t> axis;
    std::vector<double> scales;
};

/// By the id of a product.
using WeightScales = std::map<size_t, ScaledWeights>;

size_t output_axis(const Node& product);
/// A scale must be a positive, normal float, also for a channel that was pruned.
void keep_positive(std::vector<double>& scales);

/// For int8 or FP8, and for those of the products that have weights.
WeightScales scale_weights(const std::vector<Node*>& products, DataType type, const Calibrations& calibrations);

}  // namespace trtmend
