// Operators that combine or order the entries along an axis.

#include <algorithm>

#include "analysis/inference.h"
#include "base/text.h"

namespace trtmend {
namespace {

constexpr size_t longest_followed_reduction = 8;

Shape reduced_shape(const Inference& n, const std::vector<size_t>& axes) {
    Shape result;
    for (size_t axis = 0; axis < n.shape(0).size(); ++axis) {
        const bool is_reduced = std::ranges::count(axes, axis) > 0;
        if (!is_reduced || n.node.integer("keepdims", 1) != 0)
            result.push_back(is_reduced ? Expr(1) : n.shape(0)[axis]);
    }
    return result;
}

Range sum_range(const Inference& n, const Expr& count) {
    // Rounding errors pile up in a sum of floats.
    if (is_float(n.in(0).type)) return {};
    return (n.in(0).range * Range::of(Interval{0, count.bounds().hi})).stored_as(n.in(0).type);
}

/// Constants are left to ONNX Runtime, and floats would round on the way.
std::optional<std::vector<Expr>> symbolic_integers(const Inference& n) {
    auto values = is_integer(n.in(0).type) ? n.in(0).integers() : std::nullopt;
    return values && !constants_of(*values) ? values : std::nullopt;
}

Element stored(const Inference& n, const Expr& result) { return Element{result}.stored_as(n.in(0).type); }

void reduce_all_elements(Inference& n) {
    const auto values = symbolic_integers(n);
    const std::string& op = n.node.op;
    // A long sum of data would only be thrown away as too heavy.
    if (!values || values->size() > longest_followed_reduction ||
        !is_one_of(op, {"ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax"}))
        return;
    Expr result = values->front();
    for (size_t i = 1; i < values->size(); ++i) {
        const Expr& next = (*values)[i];
        if (op == "ReduceSum") result = result + next;
        if (op == "ReduceProd") result = result * next;
        if (op == "ReduceMin") result = min(result, next);
        if (op == "ReduceMax") result = max(result, next);
    }
    n.out().elements = {stored(n, result)};
}

void reduce(Inference& n) {
    const Ints given = n.list(1, "axes").value_or(Ints{});
    if (given.empty() && n.node.integer("noop_with_empty_axes", 0) != 0) {
        n.out().shape = n.shape(0);
        return;
    }
    if (given.empty() && n.node.integer("keepdims", 1) == 0) n.out().shape = Shape{};
    const Shape& shape = n.shape(0);
    auto axes = n.axes(given, shape.size());
    for (size_t axis = 0; given.empty() && axis < shape.size(); ++axis) axes.push_back(axis);
    n.out().shape = reduced_shape(n, axes);

    Expr count = 1;
    for (const size_t axis : axes) count = count * shape[axis];
    const bool has_entries = proven(less(0, count));
    if (!has_entries) n.doubt();
    if (has_entries && is_one_of(n.node.op, {"ReduceMin", "ReduceMax"})) n.out().range = n.in(0).range;
    if (n.node.op == "ReduceSum") n.out().range = sum_range(n, count);
    if (count == volume(shape)) reduce_all_elements(n);
}

/// Positions along an axis of this length.
void set_positions(Inference& n, size_t output, const Expr& length) {
    Facts& facts = n.out(output);
    const Interval bounds{0, std::max<int64_t>(length.bounds().hi - 1, 0)};
    facts.range = Range::of(bounds);
    const auto count = volume(n.need(facts.shape)).constant();
    if (!count || *count > most_elements || n.node.output(output) == nullptr) return;
    auto& elements = facts.elements.emplace();
    for (int64_t i = 0; i < *count; ++i) {
        const Origin origin = std::max(facts.origin, Origin::InputDims);
        elements.push_back(Element::of(
            Expr(Symbol{n.node.output(output), Symbol::Part::Element, elements.size(), bounds, origin, length - 1})));
    }
}

void arg_extreme(Inference& n) {
    n.out().type = DataType::Int64;
    n.out().range = Range::of(any_length);
    const size_t axis = n.axis(n.node.integer("axis", 0), n.shape(0).size());
    const Expr length = n.shape(0)[axis];
    if (!proven(less(0, length))) n.doubt();
    n.out().shape = reduced_shape(n, {axis});
    set_positions(n, 0, length);
}

void top_k(Inference& n) {
    n.out(0).range = n.in(0).range;
    n.out(1).type = DataType::Int64;
    n.out(1).range = Range::of(any_length);
    Shape shape = n.shape(0);
    const size_t axis = n.axis(n.node.integer("axis", -1), shape.size());
    const Expr length = shape[axis];
    const auto k = n.has(1) ? n.in(1).scalar() : Expr(n.node.integer("k", 0));
    shape[axis] = k ? *k : n.unknown_dim(axis, {0, length.bounds().hi});
    // Any other K fails.
    if (k && k->origin() >= Origin::InputValues) shape[axis] = min(max(*k, 0), length);
    if (k) shape[axis] = n.as_dim(axis, shape[axis]);
    n.out(0).shape = n.out(1).shape = shape;
    n.require(min(less_equal(0, n.need(k)), less_equal(n.need(k), length)), "its K is larger than the axis");
    set_positions(n, 1, length);
}

void cumulative_sum(Inference& n) {
    n.out().shape = n.shape(0);
    const Ints axis = n.constants(1);
    if (axis.size() != 1) n.give_up();
    n.out().range = sum_range(n, n.shape(0)[n.axis(axis[0], n.shape(0).size())]);
    const auto values = symbolic_integers(n);
    if (!values || values->size() > longest_followed_reduction || n.shape(0).size() != 1) return;
    std::vector<Element> sums(values->size());
    Expr sum = 0;
    for (size_t step = 0; step < sums.size(); ++step) {
        const size_t i = n.node.integer("reverse", 0) != 0 ? sums.size() - 1 - step : step;
        sums[i] = stored(n, n.node.integer("exclusive", 0) != 0 ? sum : sum + (*values)[i]);
        sum = sum + (*values)[i];
    }
    n.out().elements = sums;
}

void softmax(Inference& n) {
    n.out().shape = n.shape(0);
    const int64_t axis = n.node.integer("axis", n.opset() < 13 ? 1 : -1);
    if (axis >= std::ssize(n.shape(0)) && n.opset() < 13) n.give_up();
    n.axis(axis, n.shape(0).size());
}

}  // namespace

void add_reduction_rules(OperatorRules& rules) {
    rules.add({"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
               "ReduceProd", "ReduceSum", "ReduceSumSquare"},
              reduce);
    rules.add({"ArgMax", "ArgMin"}, arg_extreme);
    rules.add({"TopK"}, top_k);
    rules.add({"CumSum"}, cumulative_sum);
    rules.add({"Softmax", "LogSoftmax", "Hardmax"}, softmax);
}

}  // namespace trtmend
