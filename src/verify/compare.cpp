#include "verify/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trtmend {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

bool is_half(DataType type) { return is_float(type) && bits_of(type) == 16; }

double default_atol(const Tensor& expected, const Tensor& again) {
    double scale = 0;
    double noise = 0;
    for (size_t i = 0, count = expected.size(); i < count; ++i) {
        const double value = expected.real_at(i);
        if (!std::isfinite(value)) continue;
        scale = std::max(scale, std::abs(value));
        if (again.dims == expected.dims) noise = std::max(noise, std::abs(again.real_at(i) - value));
    }
    return ((is_half(expected.type) ? 2e-3 : 1e-4) * std::min(scale, 10.0)) + std::min(10 * noise, 0.01 * scale) + 1e-7;
}

/// What comes out exactly, like the -1e9 of a mask, says nothing about the size of the rest.
double largest_inexact(const Tensor& expected, const Tensor& actual) {
    double largest = 0;
    for (size_t i = 0, count = expected.size(); i < count; ++i) {
        const double value = expected.real_at(i);
        if (std::isfinite(value) && value != actual.real_at(i)) largest = std::max(largest, std::abs(value));
    }
    return largest;
}

Ints position_of(size_t flat, const Ints& dims) {
    Ints position(dims.size());
    for (size_t axis = dims.size(); axis-- > 0; flat /= dims[axis])
        position[axis] = static_cast<int64_t>(flat % dims[axis]);
    return position;
}

}  // namespace

double share_for(const Precision& precision) {
    constexpr double fp16 = 0.02;
    constexpr double bf16 = 0.05;
    constexpr double int8 = 0.1;
    if (precision.has_int8) return int8;
    if (!precision.half) return 0;
    return precision.half == DataType::BFloat16 ? bf16 : fp16;
}

double atol_for(const Tensor& expected, const Tensor& again, const Tensor& actual, const Tolerance& tolerance) {
    if (tolerance.atol) return *tolerance.atol;
    const double rounding = tolerance.share > 0 ? tolerance.share * largest_inexact(expected, actual) : 0;
    return std::max(default_atol(expected, again), rounding);
}

Difference compare(const Tensor& expected, const Tensor& again, const Tensor& actual, const Tolerance& tolerance) {
    if (expected.dims != actual.dims)
        return {infinity, fmt::format("has the shape {}, not {}", dims_text(actual.dims), dims_text(expected.dims))};
    // An unsigned type may be carried in the signed one of its width.
    const bool is_same_encoding =
        expected.type == actual.type || (is_unsigned(expected.type) && is_integer(actual.type));
    if (is_same_encoding && expected.bytes.view == actual.bytes.view && expected.strings == actual.strings) return {};
    if (!is_numeric(expected.type) || !is_numeric(actual.type)) return {infinity, "has other contents"};

    const bool is_exact = !is_float(expected.type);
    const double rtol = tolerance.rtol.value_or(is_half(expected.type) ? 1e-2 : 1e-3);
    const double atol = is_exact ? 0 : atol_for(expected, again, actual, tolerance);
    Difference difference;
    size_t wrong = 0;
    size_t first_wrong = 0;
    const size_t count = expected.size();
    for (size_t i = 0; i < count; ++i) {
        const double want = expected.real_at(i);
        const double got = actual.real_at(i);
        const bool is_same = (want == got || (std::isnan(want) && std::isnan(got))) &&
                             (!is_exact || expected.integer_at(i) == actual.integer_at(i));
        if (is_same) continue;
        const bool is_finite = std::isfinite(want) && std::isfinite(got);
        const double error = is_finite ? std::abs(got - want) : infinity;
        difference.largest_error = std::max(difference.largest_error, error);
        if ((is_exact || !is_finite || error > atol + (rtol * std::abs(want))) && wrong++ == 0) first_wrong = i;
    }
    if (static_cast<double>(wrong) > (is_exact ? tolerance.share * static_cast<double>(count) : 0)) {
        difference.mismatch = fmt::format("differs in {} of {} elements: at {} it is {:.8g}, not {:.8g}", wrong, count,
                                          dims_text(position_of(first_wrong, expected.dims)),
                                          actual.real_at(first_wrong), expected.real_at(first_wrong));
    }
    return difference;
}

}  // namespace trtmend
