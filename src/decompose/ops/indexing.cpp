// Operators that select, number or accumulate entries along an axis.

#include <numeric>

#include "decompose/shared.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

Values gather_elements(Recipe& r) { return {r.in(0).flatten().gather(flat_element_indices(r))}; }

Values gather_nd(Recipe& r) {
    const auto [spanned, rows] = flat_row_indices(r);
    const Shape& data = r.shape(0);
    return {(spanned == 1 ? r.in(0) : r.in(0).reshape(as_rows(data, spanned, volume(data, 0, spanned)))).gather(rows)};
}

Values cumulative_sum(Recipe& r) {
    const Shape& shape = r.shape(0);
    if (shape.empty()) Recipe::refuse("its input is a scalar");
    const size_t axis = (r.constants(1).at(0) + shape.size()) % shape.size();
    const auto orient = [&](const Formula& x) {
        return r.flag("reverse") ? x.gather(r.size(shape[axis] - 1) - r.count_to(shape[axis]), axis) : x;
    };
    Formula x = orient(r.in(0));
    if (r.flag("exclusive")) {
        Shape first = shape;
        first[axis] = 1;
        x = x.like(0).expand(first).join(x, axis).slice(axis, 0, shape[axis]);
    }
    return {orient(r.of(running_sum(r, x, shape, axis, x.type()), x.type()))};
}

Values eye_like(Recipe& r) {
    const Shape& shape = r.shape(0, 2);
    const Formula rows = r.count_to(shape[0]).unsqueeze({1}) + static_cast<double>(r.subject.integer("k", 0));
    return {is_equal(rows, r.count_to(shape[1])).to(r.facts[r.subject.output()].type)};
}

Values triangle(Recipe& r) {
    const Shape& shape = r.shape(0);
    if (shape.size() < 2) Recipe::refuse("its input is not a matrix");
    Formula diagonal = r.count_to(shape[shape.size() - 2]).unsqueeze({1});
    if (r.has(1)) diagonal = diagonal + r.in(1);
    const Formula column = r.count_to(shape.back());
    const Formula is_cut = r.subject.integer("upper", 1) != 0 ? column < diagonal : column > diagonal;
    return {where(is_cut, r.in(0).like(0), r.in(0))};
}

Values one_hot(Recipe& r) {
    const size_t rank = r.shape(0).size() + 1;
    const size_t axis = axis_of(r.subject, -1, rank);
    const auto known = r.known(1).scalar();
    const Formula depth = known ? r.size(*known) : r.of(r.to_scalar(r.in(1).to(DataType::Int64)));
    const Formula given = r.in(0).to(DataType::Int64).unsqueeze({static_cast<int64_t>(axis)});
    const Formula classes = known ? r.count_to(*known) : r.of(r.iota(depth));
    return {where(is_equal(where(given < 0, given + depth, given), classes.along(axis, rank)), r.in(2).at(1),
                  r.in(2).at(0))};
}

Values hardmax(Recipe& r) {
    const Shape& shape = r.shape(0);
    const bool flattens = r.opset() < 13;
    const size_t axis = r.axis(flattens ? 1 : -1);
    const Shape grid{volume(shape, 0, axis), flattens ? volume(shape, axis) : shape[axis],
                     flattens ? 1 : volume(shape, axis + 1)};
    const Formula x = r.in(0).reshape(grid);
    const Formula place = r.count_to(grid[1], DataType::Float).unsqueeze({1});
    // Not ArgMax, whose ties TensorRT leaves open.
    const Formula first = where(is_equal(x, x.reduce("ReduceMax", 1, true)), place, static_cast<double>(longest_axis))
                              .reduce("ReduceMin", 1, true);
    return {where(is_equal(place, first), x.like(1), 0).reshape(shape)};
}

Values reverse_sequence(Recipe& r) {
    const Shape& shape = r.shape(0);
    if (shape.size() < 2) Recipe::refuse("its input is not a matrix");
    const size_t time = r.subject.integer("time_axis", 0) != 0 ? 1 : 0;
    const Formula step = r.count_to(shape[time]).along(time, 2);
    const Formula length = r.in(1).along(1 - time, 2);
    const Formula source = where(step < length, length - step - 1, step);
    const Formula batch = r.count_to(shape[1 - time]).along(1 - time, 2);
    const Formula rows = time == 0 ? source * r.size(shape[1]) + batch : batch * r.size(shape[1]) + source;
    return {r.in(0).reshape(as_rows(shape, 2, shape[0] * shape[1])).gather(rows)};
}

Values flatten(Recipe& r) {
    const Shape& shape = r.shape(0);
    const int64_t stated = r.subject.integer("axis", 1);
    const size_t axis = stated + (stated < 0 ? std::ssize(shape) : 0);
    return {r.in(0).reshape({volume(shape, 0, axis), volume(shape, axis)})};
}

/// Before opset 15 a Shape has no `start` and `end`.
Values part_of_shape(Recipe& r) {
    return {r.op("Slice", {r.op("Shape", r.subject.inputs()), r.ints({r.subject.integer("start", 0)}),
                           r.ints({r.subject.integer("end", INT32_MAX)})})};
}

/// With `num_outputs`, the length of a part is rounded up, and the last takes what is left.
Values split_unevenly(Recipe& r) {
    if (r.subject.attribute("num_outputs") == nullptr) Recipe::refuse("it has no `num_outputs`");
    const size_t axis = r.axis(0);
    const int64_t count = std::ssize(r.subject.outputs());
    const Expr each = ceil_div(r.shape(0)[axis], count);
    Values parts;
    for (int64_t i = 0; i < count; ++i) parts.push_back(r.slice(r.subject.input(0), axis, each * i, each * (i + 1)));
    return parts;
}

Values compress(Recipe& r) {
    const bool has_axis = r.subject.attribute("axis") != nullptr;
    const size_t axis = has_axis ? r.axis(0) : 0;
    const Formula x = has_axis ? r.in(0) : r.in(0).flatten();
    // ONNX Runtime ignores what a condition holds beyond the axis.
    const bool fits = has_axis && r.known(1).shape == Shape{r.shape(0)[axis]};
    Value* condition = fits ? r.subject.input(1) : r.take_first(r.in(1).flatten(), 0, r.length(x, axis));
    return {x.gather(r.squeeze(r.op("NonZero", {condition}), {0}), axis)};
}

Values pad(Recipe& r) {
    Shape shape = r.shape(0);
    const Shape pads = r.entries(1);
    const std::string mode = r.subject.text("mode", "constant");
    Ints axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (r.has(3)) axes = r.constants(3);
    if (pads.size() != 2 * axes.size()) Recipe::refuse("its pads do not fit its axes");
    Formula x = r.in(0);
    for (size_t i = 0; i < axes.size(); ++i) {
        const size_t axis = (axes[i] + shape.size()) % shape.size();
        const Expr &before = pads[i], &after = pads[i + axes.size()];
        if (before == 0 && after == 0) continue;
        if (std::max(before.origin(), after.origin()) == Origin::Data) Recipe::refuse("its pads depend on data");
        const Expr length = shape[axis];
        const Formula at = r.count_to(length + before + after) - r.size(before);
        if (mode == "constant") {
            Value* fill = r.has(2) ? r.to_scalar(r.in(2)) : r.scalar(x.type(), 0);
            x = r.of(r.append(x, shape, axis, 1, fill), x.type());
            x = x.gather(where((at > -1) & (at < r.size(length)), at, r.size(length)), axis);
        } else if (proven(less_equal(0, min(before, after)))) {
            x = x.gather(source_of_padding(r, at, length, mode), axis);
        } else {
            // It crops first, and pads from what is left.
            const Formula skipped = r.size(max(-before, 0));
            const Expr left = length + min(before, 0) + min(after, 0);
            x = x.gather(r.of(source_of_padding(r, at - skipped, left, mode)) + skipped, axis);
        }
        shape[axis] = length + before + after;
    }
    return {x};
}

}  // namespace

Formula flat_element_indices(Recipe& r) {
    const Shape& data = r.shape(0);
    const Shape& indices = r.shape(1, data.size());
    const size_t axis = r.axis(0);
    Formula flat = r.from_front(r.in(1), 1, data[axis]);
    if (volume(data, axis + 1) != 1) flat = flat * r.size(volume(data, axis + 1));
    for (size_t other = 0; other < data.size(); ++other) {
        if (other == axis || indices[other] == 1) continue;
        flat = flat + (r.count_to(indices[other]) * r.size(volume(data, other + 1))).along(other, data.size());
    }
    return flat;
}

std::pair<size_t, Formula> flat_row_indices(Recipe& r) {
    const Shape& data = r.shape(0);
    const Shape& indices = r.shape(1);
    const size_t batch_rank = r.subject.integer("batch_dims", 0);
    const size_t spanned = batch_rank + (indices.empty() ? 0 : indices.back().constant().value_or(0));
    if (spanned == batch_rank || spanned > data.size()) Recipe::refuse("the length of its index tuples is not known");
    const size_t last = indices.size() - 1;
    Formula flat;
    for (size_t axis = 0; axis < spanned; ++axis) {
        const Formula index =
            axis < batch_rank ? r.count_to(data[axis]).along(axis, last)
                              : r.from_front(r.in(1).at(static_cast<int64_t>(axis - batch_rank), last), 1, data[axis]);
        flat = flat.is_set() ? flat * r.size(data[axis]) + index : index;
    }
    return {spanned, flat};
}

Value* source_of_padding(Emitter& e, Value* at, const Expr& length, const std::string& mode) {
    if (mode == "edge") return e.larger(e.smaller(at, e.compute(length - 1)), e.integer(0));
    Value* period = e.compute(max(mode == "wrap" ? length : length * 2 - 2, 1));
    Value* phase = e.remainder(e.add(e.remainder(at, period), period), period);
    return mode == "wrap" ? phase : e.smaller(phase, e.sub(period, phase));
}

Shape as_rows(const Shape& shape, size_t spanned, const Expr& rows) {
    Shape result{rows};
    result.insert(result.end(), shape.begin() + static_cast<std::ptrdiff_t>(spanned), shape.end());
    return result;
}

Value* running_sum(Emitter& e, Value* x, const Shape& shape, size_t axis, DataType type) {
    Value* own = e.positions(shape[axis]);
    const int64_t farthest = std::min(shape[axis].bounds().hi, longest_axis) - 1;
    return for_powers_of_two(e, farthest, true, x, type, [&](Emitter& turn, Value* sums, Value* step) {
        Value* is_first = turn.is_less(own, step);
        Value* earlier = turn.gather(sums, turn.where(is_first, turn.integer(0), turn.sub(own, step)), axis);
        return turn.where(turn.along(is_first, axis, shape.size()), sums, turn.add(sums, earlier));
    });
}

void add_indexing_recipes(Decompositions& all) {
    all.add({"Compress"}, compress);
    all.add({"CumSum"}, cumulative_sum);
    all.add({"EyeLike"}, eye_like);
    all.add({"Flatten"}, flatten);
    all.add({"GatherElements"}, gather_elements);
    all.add({"GatherND"}, gather_nd);
    all.add({"Hardmax"}, hardmax);
    all.add({"OneHot"}, one_hot);
    all.add({"Pad"}, pad);
    all.add({"ReverseSequence"}, reverse_sequence);
    all.add({"Shape"}, part_of_shape);
    all.add({"Split"}, split_unevenly);
    all.add({"Trilu"}, triangle);
}

}  // namespace trtmend
