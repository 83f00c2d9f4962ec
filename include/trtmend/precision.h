#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trtmend/data_type.h"

namespace trtmend {

/// `--fp16` or `--bf16`, and `--int8`, `--fp8` or `--int4`.
struct Precision {
    /// Float16 or BFloat16.
    std::optional<DataType> half;
    bool has_int8 = false;
    bool has_fp8 = false;
    bool has_int4 = false;

    /// One graph gets one such type. Of several, it is the first of FP8, int8 and int4.
    std::optional<DataType> quantized() const;
    Precision with_quantized(std::optional<DataType> type) const;
    /// Whether activations are quantized, whose scales come from samples.
    bool is_calibrated() const { return has_int8 || has_fp8; }
    bool is_reduced() const { return half || quantized(); }
    /// "fp16", "int8", "fp8,bf16"; "fp32" if it is not reduced.
    std::string text() const;
    bool operator==(const Precision&) const = default;
};

/// trtexec's --layerPrecisions, --layerOutputTypes and --precisionConstraints, as typed.
struct LayerFlags {
    std::string precisions;
    std::string output_types;
    std::string constraints;

    bool empty() const { return precisions.empty() && output_types.empty(); }
};

/// A rewrite for speed, and how often it was applied.
struct AppliedSpeedup {
    std::string name;
    size_t places = 0;
};

/// What one type has been given to, and what not.
struct PrecisionChoice {
    struct Kept {
        enum class Reason { Range, WholeNumbers, Error, Untried, Target, Flag };
        std::string name;
        std::string op;
        Reason reason;
    };

    /// Float16, BFloat16, Int8, Float8 or Int4.
    DataType type;
    /// Convolutions and matrix products.
    size_t products = 0;
    std::vector<Kept> kept;
    /// By operator, the other nodes that compute on FP32.
    std::map<std::string, size_t> others;
    /// Those of the products that read and write FP16, but keep their sums in FP32.
    size_t wide_sums = 0;
};

}  // namespace trtmend
