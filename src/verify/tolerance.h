#pragma once

#include <optional>
#include <string>

#include "analysis/analysis.h"
#include "io/precision.h"
#include "runtime/noise.h"

namespace trtmend {

/// What a candidate may compute in. By default, FP32.
struct Arithmetic {
    Precision precision;
    bool has_tf32 = false;
    /// A GPU may keep the running sum of an FP16 product in FP16, and cuts off the last bit of one in FP32.
    bool is_on_gpu = false;
    /// Its int8 scales are calibrated, and so cut off rare values.
    bool has_clipping = false;

    /// "fp32", "tf32", "fp16", "int8,fp16,tf32".
    std::string text() const;
    /// The relative error of storing a result of this type.
    float step_for(DataType type) const;
    /// For the run with this number. Runs come in pairs, and the later ones are louder, to bring out ties.
    NoiseSettings noise(size_t run) const;
};

constexpr float loudest_gain = 4;

/// How far reduced precision may move the results. verify/budget.cpp has the limits.
struct Budget {
    enum class Level { Fp16, Bf16, Int8 };
    Level level = Level::Fp16;
    /// The part of each limit that may be used.
    double part = 1;

    static Budget of(const Precision& asked);
};

struct Tolerance {
    /// The user's. With `atol`, a float passes if |actual - expected| <= atol + rtol * |expected|, and nothing is
    /// measured for it. `rtol` alone is allowed on top of what is measured.
    std::optional<double> rtol;
    std::optional<double> atol;
    Arithmetic arithmetic;
    /// Absent in FP32.
    std::optional<Budget> budget;

    /// For a candidate that computes in `used`. The budget follows `asked` alone, so no model can choose its own.
    Tolerance for_arithmetic(const Arithmetic& used, const Precision& asked) const;
};

/// Whatever either has.
Precision together(const Precision& a, const Precision& b);
Precision in_both(const Precision& a, const Precision& b);
/// The halves that a graph computes in, and whether it quantizes.
Precision precision_in(const Model& model, const Analysis& facts);

}  // namespace trtmend
