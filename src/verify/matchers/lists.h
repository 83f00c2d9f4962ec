#pragma once

#include "verify/output_traits.h"

namespace trtmend {

constexpr size_t box_width = 4;

/// Outputs that list the same things, one in each row: the boxes, scores, labels and masks of a detector.
struct List {
    /// The first is the one that the list was recognised by.
    std::vector<std::string> members;
    /// The axis of the rows. Those before it count images.
    size_t axis = 0;

    /// Whether these outputs have the shapes of the expected ones, but for the number of rows.
    bool fits(const Tensors& expected, const Tensors& other) const;
    /// In one image.
    size_t length(const Tensors& outputs) const;
    /// In all images.
    size_t rows(const Tensors& outputs) const;
    /// The entries in one row of a member.
    size_t width(const Tensor& member) const;
};

/// Lists are known by their shapes, by their values, and by the node that selects their rows; never by their names.
std::vector<List> find_lists(const std::vector<OutputTraits>& outputs, const Tensors& expected, const Tensors& actual);

/// Whether a column's values never rise within an image.
bool is_falling(const std::vector<double>& column, size_t length);
std::vector<double> column_of(const Tensor& member, size_t width, size_t index);

}  // namespace trtmend
