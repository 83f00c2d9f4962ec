// The element-wise operators that older releases lack.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "decompose/shared.h"

namespace trtmend {
namespace {

/// Not the negated opposite, which a NaN would pass.
Values compare_or_equal(Recipe& r) {
    return {(r.subject.is("LessOrEqual") ? r.in(0) < r.in(1) : r.in(0) > r.in(1)) | is_equal(r.in(0), r.in(1))};
}

Values round_to_even(Recipe& r) {
    const Formula low = floor(r.in(0));
    const Formula rest = r.in(0) - low;
    const Formula is_odd = floor(low / 2) * 2 < low;
    const Formula result = where((rest > 0.5) | (is_equal(rest, 0.5) & is_odd), low + 1, low);
    // A zero keeps its sign.
    return {abs(result) * where(r.in(0) < 0, result.like(-1), 1)};
}

Values sign(Recipe& r) {
    const Formula x = r.in(0);
    return {where(x > 0, x.like(1), is_unsigned(x.type()) ? x : where(x < 0, x.like(-1), x))};
}

/// Not `x != x`, which a compiler may take for false.
Values is_nan(Recipe& r) { return {!((r.in(0) < 1) | (r.in(0) > 0))}; }

Values is_infinite(Recipe& r) {
    const auto is = [&](const char* attribute, double value) {
        return r.subject.integer(attribute, 1) != 0 ? is_equal(r.in(0), value) : r.in(0) > infinity;
    };
    return {is("detect_positive", infinity) | is("detect_negative", -infinity)};
}

/// A divisor, and two parts of it that have 13 bits at most, so that a small whole number times each is exact.
struct SplitDivisor {
    Formula whole;
    Formula high;
    Formula low;
};

/// Long division, as `a - floor(a / b) * b` loses as many digits as the quotient has. Each step takes ten bits off the
/// quotient, and none of them rounds, with or without fused multiply-adds.
Formula float_remainder(Recipe& r) {
    constexpr double radix = 1024;
    constexpr double splitter = 4096;
    // A guess that is one too large is put right exactly, and one that is too small is not.
    constexpr double bias = 1.0 / 64;
    const DataType type = r.in(0).type() == DataType::Double ? DataType::Double : DataType::Float;
    const auto magnitudes = [](const Range& range) {
        const double least = range.contains(0) ? 0 : std::min(std::abs(range.lo), std::abs(range.hi));
        return Range::between(std::max<double>(least, std::numeric_limits<float>::min()),
                              std::min<double>(std::max(-range.lo, range.hi), std::numeric_limits<float>::max()));
    };
    const double largest_quotient = magnitudes(r.known(0).range).hi / magnitudes(r.known(1).range).lo;

    const Formula a = r.in(0).to(type);
    const Formula divisor = abs(r.in(1).to(type));
    const Formula shifted = divisor * splitter;
    const Formula high = (shifted + divisor) - shifted;
    std::vector<SplitDivisor> steps{{divisor, high, divisor - high}};
    while (std::pow(radix, steps.size()) < largest_quotient) {
        const SplitDivisor last = steps.back();
        steps.push_back({last.whole * radix, last.high * radix, last.low * radix});
    }
    Formula rest = abs(a);
    for (const SplitDivisor& step : steps | std::views::reverse) {
        const Formula guess = floor(rest / step.whole + bias);
        const Formula next = (rest - guess * step.high) - guess * step.low;
        rest = where(rest < step.whole, rest, where(next < 0, next + step.whole, next));
    }
    return where(a < 0, -rest, rest).to(r.in(0).type());
}

Values modulo(Recipe& r) {
    const Formula a = r.in(0);
    const Formula b = r.in(1);
    if (is_float(a.type())) {
        if (!r.flag("fmod")) Recipe::refuse("it takes floats without fmod");
        return {float_remainder(r)};
    }
    const Formula rest = a - a / b * b;
    if (r.flag("fmod") || is_unsigned(a.type()) || std::min(r.known(0).range.lo, r.known(1).range.lo) >= 0)
        return {rest};
    return {where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)};
}

Values clip(Recipe& r) {
    Formula x = r.in(0);
    if (r.has(1)) x = where(x < r.in(1), r.in(1), x);
    if (r.has(2)) x = where(x > r.in(2), r.in(2), x);
    return {x};
}

/// ONNX defines it by a function only from opset 18.
Values shrink(Recipe& r) {
    const Formula x = r.in(0);
    if (!is_float(x.type())) Recipe::refuse("it shrinks integers");
    const double bias = r.subject.real("bias", 0);
    const double gap = r.subject.real("lambd", 0.5F);
    return {where(x < -gap, x + bias, where(x > gap, x - bias, 0))};
}

Values exponential_linear(Recipe& r) {
    const Formula x = r.in(0);
    // The Min keeps the branch that is not taken within the range of FP16.
    return {where(x < 0, (x.op("Min", {x.like(0)}).op("Exp") - 1) * r.subject.real("alpha", 1), x)};
}

/// Before opset 12 these take no integers.
Values extreme(Recipe& r) {
    Formula best = r.in(0);
    for (size_t i = 1; i < r.subject.inputs().size(); ++i)
        best = where(r.subject.is("Min") ? r.in(i) < best : r.in(i) > best, r.in(i), best);
    return {best};
}

}  // namespace

Formula gelu(const Formula& x, bool approximates) {
    const Formula gate =
        approximates ? ((x + x * x * x * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi)).op("Tanh")
                     : (x / std::numbers::sqrt2).op("Erf");
    return x * (gate + 1) * 0.5;
}

void add_elementwise_recipes(Decompositions& all) {
    all.add({"CastLike"}, [](Recipe& r) -> Values { return {r.in(0).to(r.in(1).type())}; });
    all.add({"Clip"}, clip);
    all.add({"Elu"}, exponential_linear);
    all.add({"GreaterOrEqual", "LessOrEqual"}, compare_or_equal);
    all.add({"IsInf"}, is_infinite);
    all.add({"IsNaN"}, is_nan);
    all.add({"Max", "Min"}, extreme);
    all.add({"Mod"}, modulo);
    all.add({"Round"}, round_to_even);
    all.add({"Shrink"}, shrink);
    all.add({"Sign"}, sign);
    all.add({"Xor"}, [](Recipe& r) -> Values { return {differ(r.in(0), r.in(1))}; });
}

}  // namespace trtmend
