#pragma once

#include <optional>
#include <string>

#include "io/precision.h"
#include "ir/tensor.h"

namespace trtmend {

/// An element passes if |actual - expected| <= atol + rtol * |expected|. Integers and bools must be equal.
struct Tolerance {
    /// By default 1e-3, or 1e-2 in half precision.
    std::optional<double> rtol;
    /// By default it scales with the output, and allows for the model's own rounding noise.
    std::optional<double> atol;
    /// For arithmetic in less than FP32. The default atol is then at least this share of the output's largest value,
    /// and this share of the integers and bools may differ.
    double share = 0;
    /// With a share, detections are compared as sets, and this share of them may lack a partner.
    double unpaired_share = 0.1;
};

constexpr double tf32_share = 0.01;
/// Zero for FP32.
double share_for(const Precision& precision);

struct Difference {
    double largest_error = 0;
    /// Empty if the tensors agree.
    std::string mismatch;
};

/// The tolerance's own, or the default for this output.
double atol_for(const Tensor& expected, const Tensor& again, const Tensor& actual, const Tolerance& tolerance);

/// `again` is the same model's result by another order of operations. It shows how much rounding this model amplifies.
Difference compare(const Tensor& expected, const Tensor& again, const Tensor& actual, const Tolerance& tolerance);

}  // namespace trtmend
