// Operators that turn sizes into values, or values into sizes.

#include <algorithm>

#include "analysis/inference.h"

namespace trtmend {
namespace {

void set_vector(Facts& facts, const std::vector<Expr>& values) {
    facts.shape = Shape{std::ssize(values)};
    auto& elements = facts.elements.emplace();
    for (const Expr& value : values) elements.push_back(Element::of(value));
}

void start_size_query(Inference& n) {
    n.out() = {.type = DataType::Int64, .range = Range::between(0, 0x1p63), .origin = n.in(0).shape_origin()};
}

void shape_of(Inference& n) {
    start_size_query(n);
    n.out().range = Range::of(any_length);
    if (!n.in(0).shape) n.out().shape = Shape{n.unknown_dim(0)};
    const Shape& shape = n.shape(0);
    const auto position = [&](const char* attribute, int64_t fallback) {
        const int64_t given = n.node.integer(attribute, fallback);
        return std::clamp<int64_t>(given < 0 ? given + std::ssize(shape) : given, 0, std::ssize(shape));
    };
    const int64_t start = position("start", 0);
    set_vector(n.out(), {shape.begin() + start, shape.begin() + std::max(start, position("end", std::ssize(shape)))});
}

void size_of(Inference& n) {
    start_size_query(n);
    n.out().shape = Shape{};
    n.out().elements = {Element::of(volume(n.shape(0)))};
}

void constant_of_shape(Inference& n) {
    const auto* given = n.node.find<Tensor>("value");
    const Facts fill = Facts::of(given != nullptr ? *given : Tensor::of_reals(DataType::Float, {1}, {0}));
    n.out().type = fill.type;
    n.out().range = fill.range;
    Shape shape = n.integers(0);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!proven(less_equal(0, shape[axis]))) n.doubt();
        shape[axis] = n.as_dim(axis, max(shape[axis], 0));
    }
    n.out().shape = shape;
    const auto count = volume(shape).constant();
    if (count && *count >= 0 && *count <= most_elements && fill.elements && fill.elements->size() == 1) {
        n.out().elements.emplace(*count, fill.elements->front());
    }
}

void range(Inference& n) {
    n.out().range = hull(n.in(0).range, n.in(1).range);
    const Range steps = (n.in(1).range + -n.in(0).range) / n.in(2).range;
    // One more than the quotient allows for its rounding.
    n.out().shape = Shape{n.unknown_dim(0, {0, (steps + Range::of(2.0)).integers().hi})};
    const Expr start = n.scalar(0);
    const Expr limit = n.scalar(1);
    const int64_t step = n.need(n.scalar(2).constant());
    if (step == 0) n.fail("its step is zero");
    const Expr length = step > 0 ? ceil_div(max(limit - start, 0), step) : ceil_div(max(start - limit, 0), -Expr(step));
    n.out().shape = Shape{n.as_dim(0, length)};
    if (step > 0) n.out().range.hi = std::max(n.in(0).range.hi, n.in(1).range.hi - 1);
    if (!length.is_constant() || length.offset() > most_elements) return;
    std::vector<Expr> values;
    values.reserve(length.offset());
    for (int64_t i = 0; i < length.offset(); ++i) values.push_back(start + Expr(step) * i);
    set_vector(n.out(), values);
}

Range coordinates_in(const Shape& shape) {
    int64_t longest = 1;
    for (const Expr& dim : shape) longest = std::max(longest, dim.bounds().hi);
    return Range::of(Interval{0, longest - 1});
}

/// How many entries are selected is never a shape tensor's business, even if they come from a small input.
Origin origin_of_selection(Inference& n) {
    return n.out().origin >= Origin::InputValues ? Origin::Data : n.out().origin;
}

void non_zero(Inference& n) {
    n.out().type = DataType::Int64;
    n.out().range = Range::of(any_length);
    const auto& shape = n.in(0).shape;
    // ONNX Runtime treats a scalar as a vector of one.
    const Expr rank = shape ? Expr(std::max<int64_t>(std::ssize(*shape), 1)) : n.unknown_dim(0);
    n.out().shape = {rank,
                     n.dim_up_to(1, shape ? std::optional(volume(*shape)) : std::nullopt, origin_of_selection(n))};
    if (shape) n.out().range = coordinates_in(*shape);
}

void non_max_suppression(Inference& n) {
    n.doubt();
    n.out().type = DataType::Int64;
    n.out().range = Range::of(any_length);
    const auto& scores = n.in(1).shape;
    std::optional<Expr> rows;
    if (scores && scores->size() == 3) {
        const int64_t kept = n.has(2) ? std::max<int64_t>(n.in(2).range.integers().hi, 0) : 0;
        rows = volume(*scores, 0, 2) * min(kept, (*scores)[2]);
        n.out().range = coordinates_in(*scores);
    }
    n.out().shape = {n.dim_up_to(0, rows, Origin::Data), 3};
}

/// The operand of Compress or Unique, which is flattened if they have no axis, and the axis that they shorten.
std::pair<Shape, size_t> selection_operand(const Inference& n) {
    if (n.node.attribute("axis") == nullptr) return {{volume(n.shape(0))}, 0};
    return {n.shape(0), n.axis(n.node.integer("axis", 0), n.shape(0).size())};
}

void compress(Inference& n) {
    n.doubt();
    n.out().range = n.in(0).range;
    auto [shape, axis] = selection_operand(n);
    shape[axis] = n.dim_up_to(axis, shape[axis], origin_of_selection(n));
    n.out().shape = shape;
}

void unique(Inference& n) {
    n.doubt();
    n.out().range = n.in(0).range;
    for (size_t i = 1; i < n.output_count(); ++i) n.out(i).type = DataType::Int64;
    auto [shape, axis] = selection_operand(n);
    const Expr length = shape[axis];
    shape[axis] = n.dim_up_to(axis, length, origin_of_selection(n));
    n.out().shape = shape;
    for (size_t i = 1; i < n.output_count(); ++i) {
        n.out(i).shape = Shape{i == 2 ? length : shape[axis]};
        n.out(i).range = Range::of(Interval{0, length.bounds().hi});
    }
}

}  // namespace

void add_size_rules(OperatorRules& rules) {
    rules.add({"Shape"}, shape_of);
    rules.add({"Size"}, size_of);
    rules.add({"ConstantOfShape"}, constant_of_shape);
    rules.add({"Range"}, range);
    rules.add({"Compress"}, compress);
    rules.add({"Unique"}, unique);
    rules.add({"NonZero"}, non_zero);
    rules.add({"NonMaxSuppression"}, non_max_suppression);
}

}  // namespace trtmend
