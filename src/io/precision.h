#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/graph.h"

// How a repaired file says that it computes in less than FP32. docs/formats.md has the keys.

namespace trtmend {

/// `--fp16` or `--bf16`, and `--int8`.
struct Precision {
    /// Float16 or BFloat16.
    std::optional<DataType> half;
    bool has_int8 = false;

    bool is_reduced() const { return half || has_int8; }
    /// "fp16", "int8", "int8,bf16"; "fp32" if it is not reduced.
    std::string text() const;
    bool operator==(const Precision&) const = default;
};

/// The lowest and the highest value of each input, by name.
using ValueRanges = std::map<std::string, std::pair<double, double>>;

Precision read_precision(const Model& model);
void write_precision(Model& model, const Precision& precision);

/// What an int8 model was calibrated on; empty for any other.
ValueRanges read_calibration(const Model& model);
void write_calibration(Model& model, const ValueRanges& ranges);
/// Widens the ranges by the finite values of these tensors.
void widen_ranges(ValueRanges& ranges, const Tensors& tensors);

}  // namespace trtmend
