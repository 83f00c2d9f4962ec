#pragma once

#include <map>

#include "analysis/analysis.h"
#include "io/inputs.h"
#include "rewrite/emitter.h"

namespace trtmend {

/// How one activation is quantized.
struct Calibration {
    double scale = 1;
    /// Where a few channels are far larger than the rest, each is divided by its factor, and the weights that read it
    /// are multiplied by that. Empty otherwise.
    std::vector<double> smoothing;
    /// In int8, the mean of each channel after the smoothing, times some factor.
    std::vector<double> means;
};

/// By the id of an activation.
using Calibrations = std::map<size_t, Calibration>;

/// Of int8 or FP8.
double largest_step(DataType type);
/// With a QuantizeLinear and a DequantizeLinear, whose scales have these dimensions.
Value* rounded_to(DataType type, Emitter& e, Value* x, const Ints& dims, const std::vector<double>& scales,
                  const Attributes& axis = {});
Value* smoothed(Emitter& e, Value* x, const std::vector<double>& smoothing);

/// In int8 it takes, of a few scales, the one with the least squared error on the samples. An activation that is always
/// zero, or not finite, gets no entry. It runs one sample at a time, and keeps only sums and maxima.
Calibrations calibrate(const Model& model, const Values& activations, DataType type,
                       const std::vector<Sample>& samples);

}  // namespace trtmend
