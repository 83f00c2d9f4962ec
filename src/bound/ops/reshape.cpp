// Operators that regroup axes. Merging [2, count] into one axis would leave padding in its middle:
//
//     a b . .
//     c d . .    must become  a b c d . . . .

#include <algorithm>

#include "bound/step.h"

namespace trtmend {
namespace {

Shape without_units(Shape shape) {
    std::erase(shape, Expr(1));
    return shape;
}

Sampled sample_with_other_units(Step& e, Value* x, const Shape& result, const Picks& picks) {
    Picks inner;
    size_t next = 0;
    for (const Expr& size : e.shape(x)) {
        while (size != 1 && result[next] == 1) ++next;
        inner.push_back(size == 1 ? Pick{1} : picks[next++]);
    }
    Shape lengths;
    for (size_t axis = 0; axis < result.size(); ++axis)
        lengths.push_back(result[axis] == 1 ? Expr(1) : picks[axis].length);
    Value* sampled = e.sample_fully(x, inner);
    return {e.shape(x) == result ? sampled : e.reshape_to(sampled, lengths),
            std::ranges::equal(lengths, picks, {}, {}, &Pick::length)};
}

/// Whether the valid entries of these axes come first when they are flattened.
bool is_packed(const Step& s, const Shape& sizes) {
    return sizes.empty() ||
           std::none_of(sizes.begin() + 1, sizes.end(), [&](const Expr& size) { return s.is_padded(size); });
}

/// Takes places in a flattened grid with one set of lengths to the same coordinates in another.
Value* regrid(Step& s, Value* places, const Shape& from, const Shape& to) {
    Value* result = s.integer(0);
    for (size_t axis = from.size() - 1; axis > 0; --axis) {
        Value* length = s.compute(max(from[axis], 1));
        result = s.add(result, s.mul(s.remainder(places, length), s.compute(volume(to, axis + 1))));
        places = s.div(places, length);
    }
    return s.add(result, s.mul(places, s.compute(volume(to, 1))));
}

void reshape(Step& s) {
    const Shape& result = s.shape(s.out());
    Shape from = without_units(s.shape(s.in(0)));
    Shape to = without_units(result);
    if (from == to) {
        s.set_lazily(0, [x = s.in(0), result](Step& e, const Picks& picks) {
            return sample_with_other_units(e, x, result, picks);
        });
        return;
    }
    Expr outer = 1;
    Expr inner = 1;
    for (; !from.empty() && !to.empty() && from.front() == to.front(); from.erase(from.begin()), to.erase(to.begin()))
        outer = outer * s.bound(from.front());
    for (; !from.empty() && !to.empty() && from.back() == to.back(); from.pop_back(), to.pop_back())
        inner = inner * s.bound(from.back());

    const Shape lengths{outer, volume(s.bounds(from)), inner};
    Pick middle{volume(s.bounds(to))};
    if (!is_packed(s, to)) middle.positions = regrid(s, s.positions_of(middle), s.bounds(to), to);
    if (!is_packed(s, from)) middle.positions = regrid(s, s.positions_of(middle), from, s.bounds(from));
    const auto is_padded = [&](const Expr& size) { return s.is_padded(size); };
    Value* x = s.padded(s.in(0));
    if (middle.positions != nullptr ||
        (middle.length != lengths[1] && (std::ranges::any_of(from, is_padded) || std::ranges::any_of(to, is_padded))))
        x = s.pick_from(s.reshape_to(x, lengths), lengths, s.type(s.out()), {{outer}, middle, {inner}});
    s.set(0, s.reshape_to(x, s.bounds(result)));
}

void transpose(Step& s) {
    const size_t rank = s.shape(s.in(0)).size();
    Ints reversed;
    for (size_t axis = rank; axis-- > 0;) reversed.push_back(static_cast<int64_t>(axis));
    s.set_lazily(0, [x = s.in(0), order = s.subject.integers("perm", reversed)](Step& e, const Picks& picks) {
        Picks inner(picks.size());
        for (size_t axis = 0; axis < picks.size(); ++axis) inner.at(order[axis]) = picks[axis];
        return Sampled{e.transpose(e.sample_fully(x, inner), order)};
    });
}

}  // namespace

void add_reshape_padding(PaddingRules& rules) {
    rules.add({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}, reshape);
    rules.add({"Transpose"}, transpose);
}

}  // namespace trtmend
