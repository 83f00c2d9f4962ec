#pragma once

#include <string_view>

#include "ir/graph.h"

// Changes made to private copies of the models, for verification only.

namespace trtmend {

/// Replaces random operators by one fixed table of noise, read by position, so that two models get the same noise
/// however their nodes are named, ordered or copied. Returns whether there were any.
bool fix_random_numbers(Model& model);
/// An attribute that gives a random operator a table of its own, so that it cannot be taken for another.
constexpr const char* stream_attribute = "trtmend_stream";
int64_t stream_for(std::string_view name);

/// ONNX Runtime 1.24 takes `Gather(Shape(x), [i])` for a scalar while it loads a model, and then refuses it as a TopK's
/// K. A Reshape hides that. Returns whether one was needed.
bool shield_top_k(Model& model);

/// On a CPU, ONNX Runtime computes FP16 in FP32 without rounding in between, which hides an overflow, and it lacks most
/// of BF16. In a model that `--fp16` has made, and in any with BF16, each such node now computes in FP32 and rounds its
/// results. Returns whether it is such a model.
bool emulate_halves(Model& model);
/// The same for any model.
void emulate_halves(Model& model, DataType half);

/// Takes out each pair of QuantizeLinear and DequantizeLinear. Returns whether there were any.
bool bypass_quantization(Model& model);

constexpr std::string_view visits_output = "trtmend_visits";

/// Adds the output `visits_output`: a float for each graph id, above zero if that graph ran, and a last one
/// that is above zero if a NonMaxSuppression kept a box.
void count_visits(Model& model);

}  // namespace trtmend
