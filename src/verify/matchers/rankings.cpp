#include "verify/matchers/rankings.h"

#include <algorithm>
#include <cmath>

#include "runtime/noise.h"

namespace trtmend {
namespace {

constexpr size_t best_few = 5;
constexpr size_t fewest_classes_for_best_few = 20;
constexpr size_t fewest_values_for_a_spread = 16;
constexpr double other_kind_factor = 100;
/// A call is close within these parts of the row's lead over its fifth, and of the usual channel's spread.
constexpr double part_of_lead = 0.05;
constexpr double part_of_spread = 0.02;

struct Classes {
    Axis axis;
    std::vector<size_t> members;
    double usual_spread = 0;
    /// How much of the values' variance lies between the channels. Classes differ more than positions do.
    double distinctness = 0;
};

Classes classes_along(const Axis& axis, const std::vector<float>& values) {
    std::vector<Moments> channels(axis.length);
    axis.for_each([&](size_t entry, size_t slice) {
        if (std::isfinite(values[entry])) channels[slice].add(values[entry]);
    });
    Moments means;
    std::vector<double> spreads;
    for (const Moments& channel : channels) {
        means.add(channel.mean());
        spreads.push_back(std::sqrt(channel.variance()));
    }
    const bool shows_spreads = axis.slice_size() >= fewest_values_for_a_spread;
    Classes classes{axis, {}, shows_spreads ? median(spreads) : 0, means.variance()};
    for (size_t i = 0; i < axis.length; ++i) {
        const bool is_other_kind =
            classes.usual_spread > 0 && spreads[i] > 1 && spreads[i] > other_kind_factor * classes.usual_spread;
        if (!is_other_kind) classes.members.push_back(i);
    }
    return classes;
}

/// The entries of a row that hold its largest values, best first.
std::vector<size_t> best_of(std::vector<size_t> row, const std::vector<float>& values, size_t count) {
    const auto key = [&](size_t entry) {
        return std::pair(std::isnan(values[entry]) ? INFINITY : -values[entry], entry);
    };
    std::ranges::partial_sort(row, row.begin() + static_cast<std::ptrdiff_t>(count), {}, key);
    row.resize(count);
    return row;
}

}  // namespace

void measure_rankings(const Ints& dims, const std::vector<size_t>& class_axes, const std::vector<float>& expected,
                      const std::vector<float>& actual, float step, Measurements& measured) {
    std::optional<Classes> classes;
    for (const size_t axis : class_axes) {
        Classes own = classes_along(Axis::of(dims, axis), expected);
        if (!classes || own.distinctness > classes->distinctness) classes = std::move(own);
    }
    if (!classes || classes->members.size() < 2) return;
    const Axis& axis = classes->axis;
    const size_t count = std::clamp<size_t>(classes->members.size() / 2, 2, best_few);
    std::vector<size_t> row(classes->members.size());
    for (size_t place = 0; place < axis.slice_size(); ++place) {
        const size_t first = (place / axis.inner * axis.length * axis.inner) + (place % axis.inner);
        for (size_t i = 0; i < row.size(); ++i) row[i] = first + (classes->members[i] * axis.inner);
        const std::vector<size_t> wanted = best_of(row, expected, count);
        const std::vector<size_t> got = best_of(row, actual, count);
        const double best = expected[wanted.front()];
        const double last = expected[wanted.back()];
        if (!std::isfinite(best)) continue;
        const double close =
            std::max({std::isfinite(last) ? part_of_lead * (best - last) : 0, part_of_spread * classes->usual_spread,
                      4.0 * step * std::abs(best), 2.0 * smallest_fp32_step});
        measured.rates[Measure::Top1].add(1, best - expected[got.front()] > close);
        if (row.size() < fewest_classes_for_best_few) continue;
        for (const size_t entry : got) measured.rates[Measure::BestFew].add(1, last - expected[entry] > close);
    }
}

}  // namespace trtmend
