#include "rewrite/decompositions.h"

#include <map>

#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

constexpr int64_t most_numbered_rows = 1 << 24;
constexpr int64_t most_comparisons = 1 << 26;

/// Indices as int64, with the negative ones counted from the front.
Value* from_front(Emitter& e, Value* indices, const Facts& facts, const Expr& length) {
    if (facts.type != DataType::Int64) indices = e.cast(indices, DataType::Int64);
    if (facts.range.lo >= 0) return indices;
    return e.where(e.is_less(indices, e.integer(0)), e.add(indices, e.squeeze(e.compute(length), {0})), indices);
}

/// For the indices of GatherElements or ScatterElements, the places in the flattened data.
Value* flat_element_indices(Emitter& e, const Node& node, const Analysis& facts) {
    const Shape& data = known_shape(facts, node.input(0));
    const Shape& indices = known_shape(facts, node.input(1));
    const size_t axis = axis_of(node, 0, data.size());
    Value* flat = from_front(e, node.input(1), facts[node.input(1)], data[axis]);
    if (volume(data, axis + 1) != 1) flat = e.mul(flat, e.compute(volume(data, axis + 1)));
    for (size_t other = 0; other < data.size(); ++other) {
        if (other == axis || indices[other] == 1) continue;
        Value* offsets = e.mul(e.positions(indices[other]), e.compute(volume(data, other + 1)));
        flat = e.add(flat, e.along(offsets, other, data.size()));
    }
    return flat;
}

/// For the indices of GatherND or ScatterND: how many axes they span, and the rows when those are flattened.
std::pair<size_t, Value*> flat_row_indices(Emitter& e, const Node& node, const Analysis& facts) {
    const Shape& data = known_shape(facts, node.input(0));
    const Shape& indices = known_shape(facts, node.input(1));
    const size_t batch_rank = node.integer("batch_dims", 0);
    const size_t spanned = batch_rank + (indices.empty() ? 0 : indices.back().constant().value_or(0));
    if (spanned == batch_rank || spanned > data.size())
        throw CannotRewrite("the length of its index tuples is not known");
    const size_t last = indices.size() - 1;
    Value* flat = nullptr;
    for (size_t axis = 0; axis < spanned; ++axis) {
        Value* index =
            axis < batch_rank
                ? e.along(e.positions(data[axis]), axis, last)
                : from_front(e, e.gather(node.input(1), e.integer(static_cast<int64_t>(axis - batch_rank)), last),
                             facts[node.input(1)], data[axis]);
        flat = flat != nullptr ? e.add(e.mul(flat, e.squeeze(e.compute(data[axis]), {0})), index) : index;
    }
    return {spanned, flat};
}

Shape as_rows(const Shape& shape, size_t spanned, const Expr& rows) {
    Shape result{rows};
    result.insert(result.end(), shape.begin() + static_cast<std::ptrdiff_t>(spanned), shape.end());
    return result;
}

Value* gather_elements(Emitter& e, const Node& node, const Analysis& facts) {
    return e.gather(e.reshape(node.input(0), {-1}), flat_element_indices(e, node, facts));
}

Value* gather_nd(Emitter& e, const Node& node, const Analysis& facts) {
    const auto [spanned, rows] = flat_row_indices(e, node, facts);
    const Shape& data = known_shape(facts, node.input(0));
    return e.gather(
        spanned == 1 ? node.input(0) : e.reshape_to(node.input(0), as_rows(data, spanned, volume(data, 0, spanned))),
        rows);
}

/// Each row of the data looks for the last update that is meant for it.
Value* scatter(Emitter& e, const Node& node, const Analysis& facts) {
    if (node.text("reduction", "none") != "none") throw CannotRewrite("it has a reduction");
    const Shape& data = known_shape(facts, node.input(0));
    const Shape& indices = known_shape(facts, node.input(1));
    const bool takes_rows = node.is("ScatterND");
    const auto [spanned, targets] =
        takes_rows ? flat_row_indices(e, node, facts) : std::pair(data.size(), flat_element_indices(e, node, facts));
    const Expr rows = volume(data, 0, spanned);
    const Expr updates = volume(indices, 0, indices.size() - (takes_rows ? 1 : 0));
    if ((rows * updates).bounds().hi > most_comparisons || (rows + updates).bounds().hi > most_numbered_rows)
        throw CannotRewrite("comparing each of its places with each of its indices would take too much memory");

    // The updates follow the rows in one table, so the highest number wins. Floats, since reductions take them exactly.
    Value* own = e.unsqueeze(e.positions(rows), {1});
    Value* numbers = e.cast(e.add(e.positions(updates), e.compute(rows)), DataType::Float);
    Value* offers = e.where(e.is_equal(own, e.reshape(targets, {-1})), numbers, e.real(0));
    Value* source = e.reduce("ReduceMax", e.concat({e.cast(own, DataType::Float), offers}, 1), 1, false);
    Value* table = e.concat({e.reshape_to(node.input(0), as_rows(data, spanned, rows)),
                             e.reshape_to(node.input(2), as_rows(data, spanned, updates))});
    return e.reshape_to(e.gather(table, e.cast(source, DataType::Int64)), data);
}

Value* cumulative_sum(Emitter& e, const Node& node, const Analysis& facts) {
    const Shape& shape = known_shape(facts, node.input(0));
    const auto given = facts[node.input(1)].scalar();
    if (!given || !given->is_constant() || shape.empty()) throw CannotRewrite("its axis is not a constant");
    const size_t axis = (given->offset() + shape.size()) % shape.size();
    const DataType type = facts[node.input(0)].type;
    const auto orient = [&](Value* x) {
        if (node.integer("reverse", 0) == 0) return x;
        return e.gather(x, e.sub(e.compute(shape[axis] - 1), e.positions(shape[axis])), axis);
    };
    Value* x = orient(node.input(0));
    if (node.integer("exclusive", 0) != 0) {
        Shape first = shape;
        first[axis] = 1;
        x = e.slice(e.concat({e.expand_to(e.scalar(type, 0), first), x}, static_cast<int64_t>(axis)), axis, 0,
                    shape[axis]);
    }
    return orient(running_sum(e, x, shape, axis, type));
}

Value* eye_like(Emitter& e, const Node& node, const Analysis& facts) {
    const Shape& shape = known_shape(facts, node.input(0));
    if (shape.size() != 2) throw CannotRewrite("its input is not a matrix");
    Value* rows = e.unsqueeze(e.add(e.positions(shape[0]), e.integer(node.integer("k", 0))), {1});
    return e.cast(e.is_equal(rows, e.positions(shape[1])), facts[node.output()].type);
}

/// Not the negated opposite, which a NaN would pass.
Value* compare_or_equal(Emitter& e, const Node& node, const Analysis& /*facts*/) {
    return e.either(e.op(node.is("LessOrEqual") ? "Less" : "Greater", node.inputs()), e.op("Equal", node.inputs()));
}

Value* compress(Emitter& e, const Node& node, const Analysis& facts) {
    const bool has_axis = node.attribute("axis") != nullptr;
    const size_t axis = has_axis ? axis_of(node, 0, known_shape(facts, node.input(0)).size()) : 0;
    Value* x = has_axis ? node.input(0) : e.reshape(node.input(0), {-1});
    // ONNX Runtime ignores what a condition holds beyond the axis.
    Value* condition = e.take_first(e.reshape(node.input(1), {-1}), 0, e.length(x, axis));
    const auto& shape = facts[node.input(0)].shape;
    if (has_axis && facts[node.input(1)].shape == Shape{shape.value()[axis]}) condition = node.input(1);
    return e.gather(x, e.squeeze(e.op("NonZero", {condition}), {0}), axis);
}

}  // namespace

Value* running_sum(Emitter& e, Value* x, const Shape& shape, size_t axis, DataType type) {
    Value* own = e.positions(shape[axis]);
    const int64_t farthest = std::min(shape[axis].bounds().hi, longest_axis) - 1;
    return for_powers_of_two(e, farthest, true, x, type, [&](Emitter& turn, Value* sums, Value* step) {
        Value* is_first = turn.is_less(own, step);
        Value* earlier = turn.gather(sums, turn.where(is_first, turn.integer(0), turn.sub(own, step)), axis);
        return turn.where(turn.along(is_first, axis, shape.size()), sums, turn.add(sums, earlier));
    });
}

Decomposition decomposition_of(const Node& node) {
    static const std::map<std::string_view, Decomposition> all{
        {"Compress", compress},
        {"CumSum", cumulative_sum},
        {"EyeLike", eye_like},
        {"GatherElements", gather_elements},
        {"GatherND", gather_nd},
        {"GreaterOrEqual", compare_or_equal},
        {"LessOrEqual", compare_or_equal},
        {"RoiAlign", decompose_roi_align},
        {"ScatterElements", scatter},
        {"ScatterND", scatter},
    };
    const auto found = all.find(node.op);
    return found != all.end() && node.domain.empty() && node.graph->model->opset() >= 11 ? found->second : nullptr;
}

}  // namespace trtmend
