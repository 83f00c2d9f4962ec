#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/padding.h"
#include "verify/compare.h"

// What it takes to compare the outputs of detectors.

namespace trtmend {

/// Cuts the padded outputs down to their counts. Returns how the outputs break the contract, or "".
std::string trim_padding(Tensors& outputs, const std::vector<PaddedAxis>& padding);

/// For an engine, which has no metadata: an output is padded on an axis that is longer than expected, if an added
/// output holds the expected length.
std::vector<PaddedAxis> guess_padding(const Tensors& expected, const Tensors& actual);

/// Outputs that list the same detections: scores in falling order, boxes, and whatever else has their leading axes.
/// They are recognised by their shapes and values, not by their names.
class Detections {
public:
    static std::optional<Detections> find(const Tensors& expected);

    /// Where scores nearly tie, rounding may swap detections. This puts them into the expected order.
    void align(Tensors& actual) const;

    /// A mask or a key point is placed by its box's whole-pixel corners, so rounding moves one now and then. This
    /// replaces up to one in twenty of them by the expected ones, if their boxes differ at all and their sums by less
    /// than a factor of two. Returns how many.
    size_t forgive_jumps(const Tensors& again, Tensors& actual, const Tolerance& tolerance) const;

    struct Pairing {
        /// On the side that has more.
        size_t detections = 0;
        size_t pairs = 0;
        /// Among the pairs, for each output that lists detections.
        std::map<std::string, double> largest_errors;
    };
    /// In less than FP32, detections come and go at each threshold. This pairs those that agree in every output: floats
    /// within `share` of the output's largest value, labels exactly, and masks in half of their sum. Nothing if the
    /// shapes allow no pairing.
    std::optional<Pairing> pair_up(const Tensors& actual, double share) const;

private:
    Detections(const Tensors& expected, std::string scores, std::string boxes)
        : expected_(&expected), scores_(std::move(scores)), boxes_(std::move(boxes)) {}
    /// Whether `actual` has this output in the expected shape, with one row for each detection.
    bool lists_them(const Tensors& actual, const std::string& name) const;

    const Tensors* expected_;
    std::string scores_;
    std::string boxes_;
};

}  // namespace trtmend
