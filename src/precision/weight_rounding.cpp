#include "precision/weight_rounding.h"

#include <algorithm>
#include <cmath>

#include "ir/walk.h"
#include "system/parallel.h"
#include "verify/matchers/matcher.h"

namespace trtmend {
namespace {

/// In steps: how far a weight may be from the midpoint of two steps to be moved across it, and where it then lands. It
/// stays there when FP16 rounds it.
constexpr float furthest_from_midpoint = 0.1F;
constexpr float beyond_midpoint = 0.04F;

/// The weights that make up one output channel.
struct ChannelWeights {
    float* first = nullptr;
    size_t count = 0;
    size_t stride = 1;

    float& operator[](size_t term) const { return first[term * stride]; }
};

/// Rounding errors meet inputs whose mean is far from zero, as behind a ReLU, and so shift the whole channel. A few
/// weights that could as well round the other way take that shift back. `means` has an entry for each weight.
void balance_rounding(const ChannelWeights& weights, float scale, const std::vector<float>& means) {
    const auto error_at = [&](size_t term) { return std::rint(weights[term] / scale) - (weights[term] / scale); };
    std::vector<std::pair<float, size_t>> undecided;
    double shift = 0;
    for (size_t term = 0; term < weights.count; ++term) {
        const float error = error_at(term);
        shift += error * means[term];
        const float gap = 0.5F - std::abs(error);
        if (gap < furthest_from_midpoint && means[term] != 0) undecided.emplace_back(gap / std::abs(means[term]), term);
    }
    std::erase_if(undecided, [&](const auto& one) { return !(error_at(one.second) * means[one.second] * shift > 0); });
    std::ranges::sort(undecided);
    for (const auto& [cost, term] : undecided) {
        const float direction = error_at(term) > 0 ? -1 : 1;
        if (std::abs(shift + (direction * means[term])) >= std::abs(shift)) continue;
        shift += direction * means[term];
        weights[term] = scale * (std::rint(weights[term] / scale) + (direction * (0.5F + beyond_midpoint)));
    }
}

/// Empty if the calibration has none for this product.
std::vector<float> means_by_term(const Node& product, const Ints& dims, size_t channel, const Calibration& input) {
    const size_t groups = product.integer("group", 1);
    const size_t inputs = dims[1 - output_axis(product)];
    if (product.is("ConvTranspose") || product.integer("transA", 0) != 0 || input.means.size() != groups * inputs)
        return {};
    const size_t window = element_count({dims.begin() + 2, dims.end()}).value_or(0);
    const size_t first = channel / (dims[output_axis(product)] / groups) * inputs;
    std::vector<float> means;
    for (size_t i = first; i < first + inputs; ++i)
        means.insert(means.end(), window, static_cast<float>(input.means[i]));
    return means;
}

ScaledWeights scaled_weights_of(const Node& product, DataType type, const Calibration& input) {
    const Tensor given = weights_of(product.input(1)).value();
    std::vector<float> weights = floats_of(given);
    for (size_t i = 0; !input.smoothing.empty() && i < weights.size(); ++i)
        weights[i] *= static_cast<float>(input.smoothing[i / given.dims[1]]);

    // TensorRT-RTX 1.6 forgets a single scale for the FP8 weights of a convolution.
    const size_t axis = output_axis(product);
    const bool is_by_channel = type == DataType::Int8 || product.is("Conv");
    const size_t channels = is_by_channel ? given.dims[axis] : 1;
    const size_t run = volume(to_shape(given.dims), axis + 1).offset();
    ScaledWeights result{.scales = std::vector<double>(channels)};
    if (is_by_channel) result.axis = static_cast<int64_t>(axis);
    for (size_t first = 0, channel = 0; first < weights.size(); first += run, channel = (channel + 1) % channels) {
        float largest = 0;
        for (size_t i = first; i < first + run; ++i) largest = std::max(largest, std::abs(weights[i]));
        result.scales[channel] = std::max(result.scales[channel], largest / largest_step(type));
    }
    keep_positive(result.scales);

    std::vector<float> means;
    for (size_t channel = 0; channel < channels && type == DataType::Int8; ++channel) {
        if (channel == 0 || product.integer("group", 1) > 1) means = means_by_term(product, given.dims, channel, input);
        if (means.empty()) break;
        const ChannelWeights own{&weights[channel * run], means.size(), axis == 0 ? 1 : channels};
        balance_rounding(own, static_cast<float>(result.scales[channel]), means);
    }
    if (means.empty() && input.smoothing.empty()) return result;
    const std::string_view bytes(reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float));
    result.changed = {DataType::Float, given.dims, Bytes::own(std::string(bytes))};
    return result;
}

}  // namespace

size_t output_axis(const Node& product) { return product.is("Conv") || product.integer("transB", 0) != 0 ? 0 : 1; }

void keep_positive(std::vector<double>& scales) {
    const double least = std::max(std::ranges::max(scales) * 1e-6, 1e-20);
    for (double& scale : scales) scale = std::max(scale, least);
}

WeightScales scale_weights(const std::vector<Node*>& products, DataType type, const Calibrations& calibrations) {
    WeightScales all;
    for (const Node* product : products) {
        if (weights_of(product->input(1))) all[product->id];
    }
    in_parallel(products.size(), [&](size_t index) {
        const Node& product = *products[index];
        if (all.contains(product.id))
            all.at(product.id) = scaled_weights_of(product, type, calibrations.at(product.input(0)->id));
    });
    return all;
}

}  // namespace trtmend
