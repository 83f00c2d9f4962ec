#pragma once

#include "verify/matchers/dense.h"
#include "verify/matchers/indices.h"

namespace trtmend {

/// Whether it is a stack of images that hold bools, or values from 0 to 1.
bool holds_masks(const Tensor& tensor);
/// Adds the overlap of the entries above one half. Those very near to it are close calls, and do not count.
void measure_overlap(const Tensor& expected, const Tensor& actual, Measurements& measured);

/// Masks that stay in place. They are judged as their values are, and their overlap is measured too.
template <typename Values>
class FixedMasks : public Values {
public:
    using Values::Values;

    void measure(Measurements& measured) const override {
        Values::measure(measured);
        measure_overlap(this->expected(), this->actual(), measured);
    }
};

/// One mask for each detection. It is placed by its box's whole-pixel corners, so rounding may shift all of it, in more
/// ways than a few runs show. Each is therefore judged as a whole, by how far noise has moved it.
class PlacedMasks : public Matcher {
public:
    PlacedMasks(Tensor expected, Tensor actual, const Tolerance& tolerance, size_t count);

    void observe(const Tensor& noisy, float gain) override;
    Match judge() override;
    void measure(Measurements& measured) const override { measure_overlap(expected_, actual_, measured); }

private:
    struct Mask {
        double area = 0;
        /// Sums of absolute differences.
        double error = 0;
        double allowed = 0;
    };

    std::vector<double> sums_of(const std::vector<float>& values) const;

    Tensor expected_;
    Tensor actual_;
    double largest_error_ = 0;
    std::vector<Mask> masks_;
};

}  // namespace trtmend
