#pragma once

#include <functional>
#include <map>

#include "io/inputs.h"
#include "rewrite/emitter.h"

namespace trtmend {

/// Computes a float tensor of a few numbers from a value.
using Gauge = std::function<Value*(Emitter&, Value*)>;
/// By the id of a value.
using Readings = std::map<size_t, std::vector<double>>;
/// How the numbers of all samples become one each.
enum class Fold { Largest, Sum };

/// Runs the model on the samples in ONNX Runtime, with a gauge on each of these values of its top level.
Readings fold_gauges(const Model& model, const Values& values, const Gauge& gauge, const std::vector<Sample>& samples,
                     Fold fold);

/// By id: the largest magnitude in any sample.
std::map<size_t, double> largest_magnitudes(const Model& model, const Values& values,
                                            const std::vector<Sample>& samples);

}  // namespace trtmend
