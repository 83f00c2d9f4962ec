#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace trtmend {

using Point = std::vector<double>;

constexpr size_t unpaired = SIZE_MAX;

/// The largest difference in any coordinate.
double distance_between(const Point& a, const Point& b);

/// For each point of `a`, its partner in `b`: a point that is within `radius` in every coordinate, and nobody else's.
/// Near pairs are made first, and equal points pair up in their order. A k-d tree keeps this to n log n.
std::vector<size_t> pair_up(const std::vector<Point>& a, const std::vector<Point>& b, double radius);

}  // namespace trtmend
