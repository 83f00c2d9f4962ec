#include "precision/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/walk.h"
#include "precision/gauges.h"
#include "verify/channels.h"

namespace trtmend {
namespace {

/// Shares of the largest magnitude at which to clip. Outliers cost every other value its resolution.
constexpr std::array clipping_points{1.0, 0.85, 0.7, 0.55, 0.4, 0.3, 0.2};
/// A channel is an outlier if it is so many times the usual one.
constexpr double outlier = 3;
/// The share of an imbalance that moves into the weights, which have a scale for each output channel to bear it.
constexpr double migration = 0.8;
/// FP8 is as exact for small values as for large ones, so room for inputs that were not tried costs nothing.
constexpr double fp8_headroom = 2;

/// For each channel, the largest weight that multiplies it. Empty unless only such products could be quantized.
std::vector<double> largest_weights(const Value& x) {
    std::vector<double> largest;
    for (const Use& use : x.uses) {
        if (!sums_products(*use.node)) continue;
        const auto weights = weights_of(use.node->input(1));
        if (!use.node->is("MatMul") || !weights || weights->dims.size() != 2) return {};
        largest.resize(weights->dims[0]);
        for (size_t i = 0, count = weights->size(); i < count; ++i) {
            double& own = largest[i / weights->dims[1]];
            own = std::max(own, std::abs(weights->real_at(i)));
        }
    }
    return largest;
}

/// As in SmoothQuant (Xiao and others, 2023). A quiet channel may be louder on other inputs, so it is not raised.
std::vector<double> smoothing_for(const std::vector<double>& channels, std::vector<double> weights) {
    const double usual = median(channels);
    const double usual_weight = median(weights);
    if (!(usual * usual_weight > 0) || std::ranges::max(channels) < outlier * usual) return {};
    for (size_t i = 0; i < weights.size(); ++i)
        weights[i] = std::pow(std::max(channels[i] / usual, 1.0), migration) /
                     std::pow(std::max(weights[i] / usual_weight, 1.0), 1 - migration);
    return weights;
}

/// `x` has the shape of this activation, whose first product tells where the channels are. Null if it does not.
Value* sums_by_channel(Emitter& e, Value* x, const Value& activation) {
    for (const Use& use : activation.uses) {
        const auto weights = sums_products(*use.node) ? weights_of(use.node->input(1)) : std::nullopt;
        if (!weights || weights->dims.size() < 2 || use.index != 0) continue;
        if (use.node->op.starts_with("Conv")) {
            for (size_t axis = weights->dims.size(); axis-- > 2;)
                x = e.reduce("ReduceSum", x, static_cast<int64_t>(axis), false);
        } else if (use.node->is("MatMul") && weights->dims.size() == 2) {
            x = e.reshape(x, {-1, weights->dims[0]});
        } else if (!use.node->is("Gemm") || use.node->integer("transA", 0) != 0) {
            continue;
        }
        return e.reduce("ReduceSum", x, 0, false);
    }
    return nullptr;
}

/// With the scales that clip nothing.
Calibrations by_largest_magnitudes(const Model& model, const Values& activations, DataType type,
                                   const std::vector<Sample>& samples) {
    std::map<size_t, std::vector<double>> weights;
    for (const Value* x : activations) {
        if (type == DataType::Int8 && !weights.contains(x->id)) weights[x->id] = largest_weights(*x);
    }
    const auto largest_by_channel = [&](Emitter& e, Value* x) {
        const int64_t channels = std::max<int64_t>(std::ssize(weights[x->id]), 1);
        return e.reduce("ReduceMax", e.reshape(e.op("Abs", {x}), {-1, channels}), 0, false);
    };
    Calibrations found;
    for (auto [id, channels] : fold_gauges(model, activations, largest_by_channel, samples, Fold::Largest)) {
        Calibration own{.smoothing =
                            channels.size() > 1 ? smoothing_for(channels, weights[id]) : std::vector<double>{}};
        for (size_t i = 0; i < own.smoothing.size(); ++i) channels[i] /= own.smoothing[i];
        own.scale = std::ranges::max(channels) * (type == DataType::Int8 ? 1 : fp8_headroom) / largest_step(type);
        if (std::isnormal(static_cast<float>(own.scale))) found[id] = std::move(own);
    }
    return found;
}

}  // namespace

double largest_step(DataType type) { return type == DataType::Int8 ? 127 : 448; }

Value* rounded_to(DataType type, Emitter& e, Value* x, const Ints& dims, const std::vector<double>& scales,
                  const Attributes& axis) {
    Value* scale = e.constant(Tensor::of_reals(DataType::Float, dims, scales));
    Value* zero = e.constant({type, dims, Bytes::own(std::string(scales.size(), '\0'))});
    return e.op("DequantizeLinear", {e.op("QuantizeLinear", {x, scale, zero}, axis), scale, zero}, axis);
}

Value* smoothed(Emitter& e, Value* x, const std::vector<double>& smoothing) {
    if (smoothing.empty()) return x;
    std::vector<double> inverse = smoothing;
    for (double& factor : inverse) factor = 1 / factor;
    return e.mul(x, e.constant(Tensor::of_reals(DataType::Float, {std::ssize(inverse)}, inverse)));
}

Calibrations calibrate(const Model& model, const Values& activations, DataType type,
                       const std::vector<Sample>& samples) {
    Calibrations found = by_largest_magnitudes(model, activations, type, samples);
    if (type != DataType::Int8) return found;
    Values finite = activations;
    std::erase_if(finite, [&](const Value* x) { return !found.contains(x->id); });
    const auto errors_and_sums = [&](Emitter& e, Value* given) {
        const Calibration& own = found.at(given->id);
        Value* x = smoothed(e, given, own.smoothing);
        Values errors;
        for (const double point : clipping_points) {
            Value* error = e.sub(x, rounded_to(type, e, x, {}, {own.scale * point}));
            errors.push_back(e.reshape(e.op("ReduceSumSquare", {error}), {1}));
        }
        if (Value* sums = sums_by_channel(e, x, *given)) errors.push_back(sums);
        return e.concat(errors);
    };
    for (const auto& [id, sums] : fold_gauges(model, finite, errors_and_sums, samples, Fold::Sum)) {
        const auto errors_end = sums.begin() + clipping_points.size();
        found[id].scale *= clipping_points.at(std::min_element(sums.begin(), errors_end) - sums.begin());
        found[id].means.assign(errors_end, sums.end());
    }
    return found;
}

}  // namespace trtmend
