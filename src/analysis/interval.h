#pragma once

#include <cstdint>

namespace trtmend {

/// The integers from lo to hi. Arithmetic saturates, and the ends of int64 stand for "unbounded".
struct Interval {
    int64_t lo = INT64_MIN;
    int64_t hi = INT64_MAX;

    bool is_point() const { return lo == hi; }
    bool is_bounded() const { return lo != INT64_MIN && hi != INT64_MAX; }
    bool contains(int64_t value) const { return lo <= value && value <= hi; }
    bool operator==(const Interval&) const = default;
};

/// The one assumption about all models: no axis is longer than this. TensorRT assumes the same.
constexpr int64_t longest_axis = INT32_MAX;
constexpr Interval any_length{0, longest_axis};

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
Interval hull(Interval a, Interval b);
/// The divisor must be positive.
int64_t floor_div(int64_t dividend, int64_t divisor);
Interval floor_div(Interval dividend, Interval divisor);

}  // namespace trtmend
