// Resize. Where a size that it changes is hidden, each result is interpolated from its coordinates, one axis after the
// other, with ONNX Runtime's arithmetic.

#include <algorithm>

#include "base/text.h"
#include "bound/step.h"

namespace trtmend {
namespace {

struct ResizedAxis {
    size_t axis;
    Expr from;
    Expr to;
    /// A float[1].
    Value* scale;
};

Value* as_float(Step& e, const Expr& size) { return e.cast(e.compute(size), DataType::Float); }

/// Where in the input a position of the result lies.
Value* source_coordinate(Step& e, const Node& node, const ResizedAxis& part, Value* positions) {
    const std::string mode = node.text("coordinate_transformation_mode", "half_pixel");
    Value* at = e.cast(positions, DataType::Float);
    if (mode == "asymmetric") return e.div(at, part.scale);
    if (mode == "align_corners") return e.div(e.mul(at, as_float(e, part.from - 1)), as_float(e, max(part.to - 1, 1)));
    Value* centre = e.div(e.add(at, e.real(0.5)), part.scale);
    if (mode == "tf_half_pixel_for_nn") return centre;
    Value* shifted = e.sub(centre, e.real(0.5));
    return mode == "half_pixel" ? shifted : e.where(e.is_less(e.integer(1), e.compute(part.to)), shifted, e.real(0));
}

Value* nearest_position(Step& e, const Node& node, Value* at) {
    const std::string mode = node.text("nearest_mode", "round_prefer_floor");
    if (mode == "floor" || mode == "ceil") return e.op(mode == "floor" ? "Floor" : "Ceil", {at});
    return mode == "round_prefer_ceil" ? e.op("Floor", {e.add(at, e.real(0.5))})
                                       : e.op("Ceil", {e.sub(at, e.real(0.5))});
}

/// The weight of a pixel at this distance, from 0 to 1 or else from 1 to 2.
Value* cubic_weight(Step& e, Value* distance, double a, bool is_near) {
    Value* weight = e.real(is_near ? a + 2 : a);
    for (const double coefficient : is_near ? std::array{-(a + 3), 0.0, 1.0} : std::array{-5 * a, 8 * a, -4 * a})
        weight = e.add(e.mul(weight, distance), e.real(coefficient));
    return weight;
}

/// The input positions that a result is made of, as floats, and their weights. A single one has none.
std::vector<std::pair<Value*, Value*>> taps_at(Step& e, const Node& node, Value* at, Value* last) {
    const std::string mode = node.text("mode", "nearest");
    if (mode == "nearest") return {{nearest_position(e, node, at), nullptr}};
    Value* low = e.op("Floor", {at});
    Value* fraction = e.sub(at, low);
    if (mode == "linear") return {{low, e.sub(e.real(1), fraction)}, {e.add(low, e.real(1)), fraction}};
    std::vector<std::pair<Value*, Value*>> taps;
    Value* total = e.real(0);
    const bool excludes_outside = node.integer("exclude_outside", 0) != 0;
    for (const int offset : {-1, 0, 1, 2}) {
        Value* position = e.add(low, e.real(offset));
        Value* weight = cubic_weight(e, e.op("Abs", {e.sub(fraction, e.real(offset))}),
                                     node.real("cubic_coeff_a", -0.75F), offset == 0 || offset == 1);
        if (excludes_outside)
            weight = e.where(e.either(e.is_less(position, e.real(0)), e.is_less(last, position)), e.real(0), weight);
        total = e.add(total, weight);
        taps.emplace_back(position, weight);
    }
    for (auto& tap : taps) tap.second = excludes_outside ? e.div(tap.second, total) : tap.second;
    return taps;
}

Sampled interpolate(Step& e, const Node& node, const std::vector<ResizedAxis>& parts, const Picks& picks) {
    Value* old = node.input(0);
    Picks inner = picks;
    for (const ResizedAxis& part : parts) inner[part.axis] = {max(e.bound(part.from), 1)};
    Value* x = e.sample_fully(old, inner);
    for (const ResizedAxis& part : parts) {
        Value* positions = e.positions_of(picks[part.axis]);
        Value* at = e.where(e.is_equal(part.scale, e.real(1)), e.cast(positions, DataType::Float),
                            source_coordinate(e, node, part, positions));
        Value* last = as_float(e, max(part.from - 1, 0));
        Value* sum = nullptr;
        for (const auto& [position, weight] : taps_at(e, node, at, last)) {
            // By comparisons, so that the NaN of an empty axis becomes a valid index as well.
            Value* raised = e.where(e.is_less(e.real(0), position), position, e.real(0));
            Value* term = e.gather(x, e.cast(e.op("Min", {raised, last}), DataType::Int64), part.axis);
            if (weight != nullptr) term = e.mul(term, e.along(e.cast(weight, e.type(old)), part.axis, picks.size()));
            sum = sum != nullptr ? e.add(sum, term) : term;
        }
        x = sum;
    }
    return {x};
}

void resize(Step& s) {
    const Node& node = s.subject;
    const Shape& from = s.shape(s.in(0));
    const Shape& to = s.shape(s.out());
    const bool has_sizes = s.in(3) != nullptr && s.facts(s.in(3)).static_shape() != Ints{0};
    const std::string coordinates = node.text("coordinate_transformation_mode", "half_pixel");
    if (node.attribute("axes") != nullptr || node.text("keep_aspect_ratio_policy", "stretch") != "stretch" ||
        is_one_of(coordinates, {"tf_crop_and_resize", "half_pixel_symmetric"}))
        s.refuse("its form has no rule for that");

    std::vector<ResizedAxis> parts;
    for (size_t axis = 0; axis < from.size(); ++axis) {
        const auto& scales = s.facts(s.in(2)).elements;
        if (has_sizes ? from[axis] == to[axis] : scales && scales->at(axis).exact == 1) continue;
        Value* scale = has_sizes ? nullptr : s.gather(s.in(2), s.ints({static_cast<int64_t>(axis)}));
        if (!has_sizes) s.define(to[axis], s.cast(s.mul(as_float(s, from[axis]), scale), DataType::Int64));
        parts.push_back(
            {axis, from[axis], to[axis], has_sizes ? s.div(as_float(s, to[axis]), as_float(s, from[axis])) : scale});
    }
    if (std::ranges::none_of(parts,
                             [&](const ResizedAxis& part) { return s.is_padded(part.from) || s.is_padded(part.to); })) {
        Values operands = node.inputs();
        operands[0] = s.padded(s.in(0));
        if (has_sizes) operands[3] = s.compute(s.bounds(to));
        s.set_all(s.again(operands));
        return;
    }
    if (node.integer("antialias", 0) != 0 || (node.text("mode", "nearest") != "nearest" && !is_float(s.type(s.out()))))
        s.refuse("it interpolates integers, or with antialiasing");
    s.set_lazily(
        0, [&node, parts](Step& e, const Picks& picks) { return interpolate(e, node, parts, picks); },
        Laziness::Costly);
}

}  // namespace

void add_resize_padding(PaddingRules& rules) { rules.add({"Resize"}, resize); }

}  // namespace trtmend
