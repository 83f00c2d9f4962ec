#include "verify/matchers/pooling.h"

#include <bit>
#include <cmath>

#include "verify/channels.h"

namespace trtmend {
namespace {

constexpr double fewest_moved = 8;
/// Shorter rows are often records, such as a box with its score, and longer ones the features of one token.
constexpr int64_t shortest_row = 64;
constexpr double unsteady_factor = 8;
/// The variance of the binary logarithm that chance alone gives the larger of two draws.
constexpr double variance_by_chance = 1.2;

/// A float's bits are its logarithm, to within a tenth.
double rough_log2(float value) { return (std::bit_cast<uint32_t>(value) * 0x1p-23) - 127; }

struct Pool {
    float noise = 0;
    float variance = INFINITY;

    /// In logarithms, a jump hardly counts. Where loud and quiet entries mix, this leans to the quiet ones.
    static Pool of(const Moments& logarithms) {
        if (logarithms.count < fewest_moved) return {};
        const double excess = std::sqrt(std::max(0.0, logarithms.variance() - variance_by_chance));
        return {static_cast<float>(std::exp2(logarithms.mean() - (1.5 * excess))),
                static_cast<float>(logarithms.variance() * (1 + (2 / std::sqrt(logarithms.count))))};
    }
};

/// A token on the edge between two states moves far and as a whole. The few runs move it in nearly one direction, so an
/// entry that they leave in place may well move with other rounding.
void raise_unsteady_rows(size_t length, const std::vector<float>& noise, std::vector<float>& pooled) {
    std::vector<double> rows;
    for (auto first = noise.begin(); first != noise.end(); first += static_cast<std::ptrdiff_t>(length))
        rows.push_back(median({first, first + static_cast<std::ptrdiff_t>(length)}));
    std::vector<double> moved = rows;
    std::erase(moved, 0.0);
    const double usual = median(std::move(moved));
    for (size_t i = 0; i < noise.size(); ++i) {
        const double own = rows[i / length];
        if (own > unsteady_factor * usual) pooled[i] = std::max(pooled[i], static_cast<float>(own / 2));
    }
}

}  // namespace

std::vector<float> pooled_noise(const Ints& dims, const std::vector<float>& noise) {
    std::vector<Axis> views{{.inner = noise.size()}};
    for (size_t axis = 0; axis < dims.size(); ++axis) {
        const Axis view = Axis::of(dims, axis);
        if (view.length > 1 && static_cast<double>(view.slice_size()) >= fewest_moved) views.push_back(view);
    }
    std::vector<float> pooled(noise.size());
    std::vector<float> variances(noise.size(), INFINITY);
    for (const Axis& view : views) {
        std::vector<Moments> logarithms(view.length);
        view.for_each([&](size_t entry, size_t slice) {
            if (noise[entry] > 0) logarithms[slice].add(rough_log2(noise[entry]));
        });
        std::vector<Pool> pools;
        pools.reserve(view.length);
        for (const Moments& one : logarithms) pools.push_back(Pool::of(one));
        view.for_each([&](size_t entry, size_t slice) {
            if (!(pools[slice].variance < variances[entry])) return;
            variances[entry] = pools[slice].variance;
            pooled[entry] = pools[slice].noise;
        });
    }
    if (dims.size() > 1 && dims.back() >= shortest_row) raise_unsteady_rows(dims.back(), noise, pooled);
    return pooled;
}

}  // namespace trtmend
