#include "analysis/interval.h"

#include <algorithm>

namespace trtmend {
namespace {

bool is_infinite(int64_t value) { return value == INT64_MIN || value == INT64_MAX; }

int64_t add(int64_t a, int64_t b, int64_t outward) {
    if (a == outward || b == outward) return outward;
    int64_t sum = 0;
    if (!__builtin_add_overflow(a, b, &sum)) return sum;
    return a < 0 ? INT64_MIN : INT64_MAX;
}

int64_t multiply(int64_t a, int64_t b) {
    if (a == 0 || b == 0) return 0;
    int64_t product = 0;
    if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

}  // namespace

Interval operator+(Interval a, Interval b) { return {add(a.lo, b.lo, INT64_MIN), add(a.hi, b.hi, INT64_MAX)}; }

Interval operator*(Interval a, Interval b) {
    const auto [lo, hi] =
        std::minmax({multiply(a.lo, b.lo), multiply(a.lo, b.hi), multiply(a.hi, b.lo), multiply(a.hi, b.hi)});
    return {lo, hi};
}

Interval hull(Interval a, Interval b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

int64_t floor_div(int64_t dividend, int64_t divisor) { return (dividend / divisor) - (dividend % divisor < 0 ? 1 : 0); }

Interval floor_div(Interval dividend, Interval divisor) {
    const int64_t smallest = std::max<int64_t>(divisor.lo, 1);
    const int64_t largest = std::max(divisor.hi, smallest);
    return {dividend.lo == INT64_MIN ? INT64_MIN : floor_div(dividend.lo, dividend.lo < 0 ? smallest : largest),
            dividend.hi == INT64_MAX ? INT64_MAX : floor_div(dividend.hi, dividend.hi < 0 ? largest : smallest)};
}

}  // namespace trtmend
