#include "verify/matchers/lists.h"

#include <algorithm>
#include <utility>

#include "verify/channels.h"

namespace trtmend {
namespace {

constexpr size_t fewest_rows_to_show_an_order = 4;
/// Boxes, a score, a label and an image's number come first in a row that packs them.
constexpr size_t leading_columns = 8;

bool packs_detections(const Tensor& tensor) {
    const auto width = static_cast<size_t>(tensor.dims.back());
    const auto length = static_cast<size_t>(tensor.dims[tensor.dims.size() - 2]);
    if (width <= box_width || length < fewest_rows_to_show_an_order) return false;
    for (size_t i = 0; i < std::min(width, leading_columns); ++i) {
        const std::vector<double> column = column_of(tensor, width, i);
        if (!column.empty() && column.front() != column.back() && is_falling(column, length)) return true;
    }
    return false;
}

/// The axis of the rows, if this output shows that there is a list.
std::optional<size_t> rows_of(const OutputTraits& traits, const Tensor& tensor, bool needs_boxes) {
    const size_t rank = tensor.dims.size();
    if (!needs_boxes) return traits.selected_axis == 0 ? traits.selected_axis : std::nullopt;
    if (!is_float(tensor.type) || rank < 2 || rank > 3) return std::nullopt;
    // The best four of a TopK are no box.
    const bool holds_boxes = std::cmp_equal(tensor.dims.back(), box_width) &&
                             (tensor.size() == 0 || !is_falling(column_of(tensor, 1, 0), box_width));
    const bool is_list = holds_boxes || traits.selected_axis == rank - 2 || packs_detections(tensor);
    return is_list ? std::optional(rank - 2) : std::nullopt;
}

bool has_rows_of(const Tensor& member, const Tensor& first, size_t axis) {
    return is_numeric(member.type) && member.dims.size() > axis && first.dims.size() > axis &&
           std::equal(first.dims.begin(), first.dims.begin() + static_cast<std::ptrdiff_t>(axis) + 1,
                      member.dims.begin());
}

}  // namespace

bool List::fits(const Tensors& expected, const Tensors& other) const {
    return std::ranges::all_of(members, [&](const std::string& name) {
        if (!other.contains(name) || !has_rows_of(other.at(name), other.at(members[0]), axis)) return false;
        Ints dims = other.at(name).dims;
        dims[axis] = expected.at(name).dims[axis];
        return dims == expected.at(name).dims;
    });
}

size_t List::length(const Tensors& outputs) const { return outputs.at(members[0]).dims[axis]; }

size_t List::rows(const Tensors& outputs) const {
    return Axis::of(outputs.at(members[0]).dims, axis).outer * length(outputs);
}

size_t List::width(const Tensor& member) const { return Axis::of(member.dims, axis).inner; }

std::vector<List> find_lists(const std::vector<OutputTraits>& outputs, const Tensors& expected, const Tensors& actual) {
    std::vector<const OutputTraits*> open;
    for (const OutputTraits& output : outputs) {
        if (output.selector > 0 && is_numeric(expected.at(output.name).type)) open.push_back(&output);
    }
    // Each image may have a list of its own. An output belongs to the latest selection before it.
    std::ranges::stable_sort(open, std::greater(), &OutputTraits::selector);
    std::vector<List> lists;
    for (const bool needs_boxes : {true, false}) {
        for (const OutputTraits* first : std::vector(open)) {
            const Tensor& tensor = expected.at(first->name);
            const auto axis = rows_of(*first, tensor, needs_boxes);
            if (!axis || std::ranges::count(open, first) == 0) continue;
            List list{{first->name}, *axis};
            if (tensor.dims.size() <= *axis || !list.fits(expected, actual)) continue;
            std::erase(open, first);
            std::erase_if(open, [&](const OutputTraits* other) {
                const bool belongs =
                    other->selector >= first->selector &&
                    std::ranges::count(other->dynamic_axes, *axis) == std::ranges::count(first->dynamic_axes, *axis) &&
                    has_rows_of(expected.at(other->name), tensor, *axis) &&
                    List{{first->name, other->name}, *axis}.fits(expected, actual);
                if (belongs) list.members.push_back(other->name);
                return belongs;
            });
            lists.push_back(std::move(list));
        }
    }
    return lists;
}

bool is_falling(const std::vector<double>& column, size_t length) {
    for (size_t i = 1; i < column.size(); ++i) {
        if (i % length != 0 && !(column[i] <= column[i - 1])) return false;
    }
    return true;
}

std::vector<double> column_of(const Tensor& member, size_t width, size_t index) {
    std::vector<double> column(member.size() / width);
    for (size_t row = 0; row < column.size(); ++row) column[row] = member.real_at((row * width) + index);
    return column;
}

}  // namespace trtmend
