// Operators that change how elements are arranged.

#include <algorithm>
#include <numeric>

#include "analysis/inference.h"

namespace trtmend {
namespace {

/// The elements stay in order, whatever the new shape.
void keep_elements(Inference& n) {
    n.out().range = n.in(0).range;
    n.out().elements = n.in(0).elements;
}

/// The entries of a vector of sizes, whose length alone may be known.
Shape size_entries(Inference& n, size_t input) {
    if (n.shape(input).size() != 1) n.give_up();
    return n.integers(input);
}

Expr wildcard_size(Inference& n, const Shape& others, size_t axis) {
    if (!n.in(0).shape) return n.unknown_dim(axis);
    // Cancel equal dimensions first: exact_div cannot divide by a sum such as H + 1.
    Shape remaining = n.shape(0);
    Shape divisors;
    for (const Expr& dim : others) {
        if (!proven(less(0, dim))) n.doubt();
        if (const auto same = std::ranges::find(remaining, dim); same != remaining.end()) {
            remaining.erase(same);
        } else {
            divisors.push_back(dim);
        }
    }
    const Expr total = volume(remaining);
    const Expr divisor = volume(divisors);
    if (divisor == 0) n.give_up();
    if (auto quotient = exact_div(total, divisor)) return *quotient;
    const bool may_be_empty = !proven(less(0, volume(n.shape(0))));
    if (total.is_constant() && divisor.is_constant() && !may_be_empty)
        n.fail("the new shape does not divide the number of elements");
    n.doubt();
    if (!proven(less(0, divisor))) return n.named_dim(axis, floor_div(total, max(divisor, 1)));
    return may_be_empty ? n.named_dim(axis, floor_div(total, divisor)) : floor_div(total, divisor);
}

/// Whether an entry of a Reshape's new shape is the size itself, although 0 and -1 have other meanings.
bool is_literal(const Inference& n, const Expr& size, size_t axis) {
    const auto& old = n.in(0).shape;
    const bool has_old = old && axis < old->size();
    if (has_old && (*old)[axis] == size) return true;
    if (!proven(less_equal(0, size))) return false;
    if (n.node.integer("allowzero", 0) != 0 || proven(less(0, size))) return true;
    // A zero copies the old size, which changes nothing if that is then zero too, and fails if there is none.
    return old && (!has_old || (!size.is_constant() && exact_div((*old)[axis], size)));
}

void reshape(Inference& n) {
    keep_elements(n);
    Shape shape = size_entries(n, 1);
    const auto& old = n.in(0).shape;
    std::optional<size_t> wildcard;
    std::vector<size_t> doubtful;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        const Expr size = shape[axis];
        if (size == -1 && !wildcard) {
            wildcard = axis;
        } else if (size == 0 && n.node.integer("allowzero", 0) == 0 && old) {
            shape[axis] = (*old)[n.axis(static_cast<int64_t>(axis), old->size())];
        } else if (!is_literal(n, size, axis)) {
            doubtful.push_back(axis);
            const bool is_size_or_copy = old && proven(less_equal(0, size));
            shape[axis] =
                is_size_or_copy ? n.named_dim(axis, select(equal(size, 0), (*old)[axis], size)) : n.unknown_dim(axis);
        }
    }
    // Whatever a single doubtful entry means, the number of elements settles it.
    if (old && !wildcard && doubtful.size() == 1 &&
        proven(less(0, volume(shape, 0, doubtful[0]) * volume(shape, doubtful[0] + 1)))) {
        n.doubt();
        wildcard = doubtful[0];
    }
    if (wildcard) {
        Shape others = shape;
        others.erase(others.begin() + static_cast<std::ptrdiff_t>(*wildcard));
        shape[*wildcard] = wildcard_size(n, others, *wildcard);
    }
    n.out().shape = shape;
    if (!wildcard || !old) n.unify(volume(n.shape(0)), volume(shape));
}

void flatten(Inference& n) {
    keep_elements(n);
    if (!n.in(0).shape) n.out().shape = {n.unknown_dim(0), n.unknown_dim(1)};
    const Shape& shape = n.shape(0);
    const int64_t given = n.node.integer("axis", 1);
    const size_t axis = given == std::ssize(shape) ? shape.size() : n.axis(given, shape.size());
    n.out().shape = {volume(shape, 0, axis), volume(shape, axis)};
}

void squeeze(Inference& n) {
    keep_elements(n);
    const Shape& shape = n.shape(0);
    const auto axes = n.axes(n.list(1, "axes").value_or(Ints{}), shape.size());
    Shape result;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        const Expr is_one = equal(shape[axis], 1);
        if (axes.empty() && !is_one.is_constant()) n.give_up();
        if (axes.empty() ? refuted(is_one) : std::ranges::count(axes, axis) == 0) {
            result.push_back(shape[axis]);
        } else {
            n.require(is_one, "it removes an axis of length " + shape[axis].text());
        }
    }
    n.out().shape = result;
}

void unsqueeze(Inference& n) {
    keep_elements(n);
    Shape shape = n.shape(0);
    const Ints given = n.need(n.list(1, "axes"));
    auto axes = n.axes(given, shape.size() + given.size());
    std::ranges::sort(axes);
    for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    n.out().shape = shape;
}

void transpose(Inference& n) {
    n.out().range = n.in(0).range;
    const Shape& shape = n.shape(0);
    Shape result(shape.rbegin(), shape.rend());
    if (const auto* order = n.node.find<Ints>("perm")) {
        if (order->size() != shape.size())
            n.fail("its permutation does not fit the rank " + std::to_string(shape.size()));
        std::ranges::transform(n.axes(*order, shape.size()), result.begin(), [&](size_t axis) { return shape[axis]; });
    }
    n.out().shape = result;
    n.move_elements({0});
}

void expand(Inference& n) {
    n.out().range = n.in(0).range;
    const Shape sizes = size_entries(n, 1);
    for (const Expr& size : sizes) {
        if (!proven(less_equal(0, size))) n.doubt();
    }
    n.out().shape = n.broadcast({n.shape(0), sizes});
    n.move_elements({0});
}

void tile(Inference& n) {
    n.out().range = n.in(0).range;
    const Shape repeats = size_entries(n, 1);
    Shape shape = n.shape(0);
    if (repeats.size() != shape.size()) n.fail("its repeats do not fit the rank " + std::to_string(shape.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        n.require(less_equal(0, repeats[axis]), "it repeats a negative number of times");
        shape[axis] = n.as_dim(axis, shape[axis] * max(repeats[axis], 0));
    }
    n.out().shape = shape;
    n.move_elements({0});
}

void concat(Inference& n) {
    std::vector<size_t> operands(n.node.inputs().size());
    std::iota(operands.begin(), operands.end(), 0);
    n.move_elements(operands);
    const size_t axis = n.axis(n.node.integer("axis", 0), n.shape(0).size());
    std::optional<Shape> result;
    Expr length = 0;
    for (const size_t i : operands) {
        const Shape& shape = n.shape(i);
        if (shape.size() != n.shape(0).size()) n.fail("its inputs differ in rank");
        length = length + shape[axis];
        // ONNX Runtime does not compare the other axes of an empty input.
        if (shape[axis] == 0) continue;
        if (!result) result = shape;
        for (size_t other = 0; other < shape.size(); ++other) {
            if (other != axis) (*result)[other] = n.unify((*result)[other], shape[other]);
        }
    }
    Shape shape = result.value_or(n.shape(0));
    shape[axis] = length;
    n.out().shape = shape;
    n.move_elements(operands);
}

void split(Inference& n) {
    Shape shape = n.shape(0);
    const size_t axis = n.axis(n.node.integer("axis", 0), shape.size());
    const Expr total = shape[axis];
    const auto count = static_cast<int64_t>(n.output_count());
    Shape lengths = n.has(1) ? n.integers(1) : to_shape(n.node.integers("split"));
    if (lengths.empty()) {
        if (!exact_div(total, count)) n.doubt();
        lengths.assign(count, ceil_div(total, count));
        lengths.back() = total - lengths[0] * (count - 1);
    }
    if (std::ssize(lengths) != count) n.give_up();
    Expr sum = 0;
    for (size_t i = 0; i < lengths.size(); ++i) {
        n.require(less_equal(0, lengths[i]), "a part has a negative length");
        shape[axis] = lengths[i];
        n.out(i).shape = shape;
        sum = sum + lengths[i];
    }
    n.unify(sum, total);
    n.move_elements({0});
}

}  // namespace

void add_layout_rules(OperatorRules& rules) {
    rules.add({"Identity"}, [](Inference& n) { n.out() = n.in(0); });
    rules.add({"Constant"}, [](Inference& n) { n.out() = Facts::of(n.need(n.node.output()->constant())); });
    rules.add({"Reshape"}, reshape);
    rules.add({"Flatten"}, flatten);
    rules.add({"Squeeze"}, squeeze);
    rules.add({"Unsqueeze"}, unsqueeze);
    rules.add({"Transpose"}, transpose);
    rules.add({"Expand"}, expand);
    rules.add({"Tile"}, tile);
    rules.add({"Concat"}, concat);
    rules.add({"Split"}, split);
}

}  // namespace trtmend
