// Gathers and scatters. An index outside its axis is an error, so a padded read goes to entry 0, and a padded write to
// a spare entry that is cut off again.

#include <algorithm>

#include "bound/step.h"

namespace trtmend {
namespace {

/// Indices into axes of these sizes, as int64 and counted from the front. With several sizes, the last axis of the
/// indices goes through them.
Value* from_front(Step& s, const Value* old, Value* indices, const Shape& sizes) {
    if (s.type(old) != DataType::Int64) indices = s.cast(indices, DataType::Int64);
    const auto as_operand = [&](const Shape& exprs) {
        return exprs.size() == 1 ? s.squeeze(s.compute(exprs), {0}) : s.compute(exprs);
    };
    if (s.facts(old).range.lo < 0)
        indices = s.where(s.is_less(indices, s.integer(0)), s.add(indices, as_operand(sizes)), indices);
    if (!s.lowering.assumes_bounds()) return indices;
    // After an overflow the results mean nothing, but the model must still get as far as saying so.
    Shape last = s.bounds(sizes);
    for (Expr& length : last) length = max(length - 1, 0);
    return s.larger(s.smaller(indices, as_operand(last)), s.integer(0));
}

/// The indices at their bounds, with `spare` in their padding.
Value* safe_indices(Step& s, const Shape& sizes, Value* spare) {
    Value* old = s.in(1);
    Value* indices = from_front(s, old, s.padded(old), sizes);
    Value* valid = s.validity(s.shape(old), s.all_axes(old));
    return valid != nullptr ? s.where(valid, indices, spare) : indices;
}

/// The data with at least one entry along the indexed axes.
Picks readable(const Step& s, size_t first, size_t end) {
    Picks picks = s.whole(s.shape(s.in(0)));
    for (size_t axis = first; axis < end && s.is_padded(s.in(1)); ++axis)
        picks[axis].length = s.lowering.never_empty(picks[axis].length);
    return picks;
}

void gather(Step& s) {
    Value* x = s.in(0);
    const size_t axis = axis_of(s.subject, 0, s.shape(x).size());
    const size_t rank = s.shape(s.in(1)).size();
    if (!s.is_costly(x) || rank > 1) {
        Value* data = s.sample_fully(x, readable(s, axis, axis + 1));
        const bool is_untouched = !s.is_padded(s.shape(x)[axis]) && !s.is_padded(s.in(1));
        s.set(0, s.gather(data, is_untouched ? s.in(1) : safe_indices(s, {s.shape(x)[axis]}, s.integer(0)), axis));
        return;
    }
    s.set_lazily(0, [x, axis, rank, old = s.in(1)](Step& e, Picks picks) {
        Value* indices = rank == 0 ? e.unsqueeze(old, {0}) : e.sample_fully(old, {picks[axis]});
        if (rank == 0) picks.insert(picks.begin() + static_cast<std::ptrdiff_t>(axis), Pick{1});
        if (e.type(old) != DataType::Int64) indices = e.cast(indices, DataType::Int64);
        picks[axis].positions =
            e.where(e.is_less(indices, e.integer(0)), e.add(indices, e.compute(e.shape(x)[axis])), indices);
        Value* picked = e.sample_fully(x, picks);
        return Sampled{rank == 0 ? e.squeeze(picked, {static_cast<int64_t>(axis)}) : picked};
    });
}

/// The data's other axes must be at least as long as those of the indices.
Picks covering_indices(const Step& s, size_t axis) {
    Picks picks = readable(s, axis, axis + 1);
    for (size_t other = 0; other < picks.size(); ++other) {
        const Expr& size = s.shape(s.in(1)).at(other);
        if (other != axis && s.is_padded(size)) picks[other].length = max(picks[other].length, s.bound(size));
    }
    return picks;
}

void gather_elements(Step& s) {
    const size_t axis = axis_of(s.subject, 0, s.shape(s.in(0)).size());
    s.set_all(s.again(
        {s.sample_fully(s.in(0), covering_indices(s, axis)), safe_indices(s, {s.shape(s.in(0))[axis]}, s.integer(0))}));
}

/// The sizes of the axes that the tuples of a GatherND or a ScatterND index.
Shape indexed_sizes(const Step& s, size_t batch_rank) {
    const Shape& data = s.shape(s.in(0));
    const Shape& indices = s.shape(s.in(1));
    const int64_t count = indices.empty() ? 0 : indices.back().constant().value_or(0);
    if (count < 1 || batch_rank + count > data.size()) s.refuse("the length of its index tuples is not known");
    const auto first = data.begin() + static_cast<std::ptrdiff_t>(batch_rank);
    return {first, first + count};
}

void gather_nd(Step& s) {
    const size_t batch_rank = s.subject.integer("batch_dims", 0);
    const Shape sizes = indexed_sizes(s, batch_rank);
    Picks picks = readable(s, batch_rank, batch_rank + sizes.size());
    for (size_t axis = 0; axis < batch_rank; ++axis) picks[axis].length = s.bound(s.shape(s.in(1))[axis]);
    Value* data = s.sample_fully(s.in(0), picks);
    Value* indices = safe_indices(s, sizes, s.integer(0));
    if (batch_rank == 0 && sizes.size() == 1) {
        s.set(0, s.gather(data, s.squeeze(indices, {std::ssize(s.shape(s.in(1))) - 1})));
    } else {
        s.set_all(s.again({data, indices}));
    }
}

Shape lengths_of(const Picks& picks) {
    Shape lengths;
    for (const Pick& pick : picks) lengths.push_back(pick.length);
    return lengths;
}

void scatter_nd(Step& s) {
    const Shape sizes = indexed_sizes(s, 0);
    const Shape& data = s.shape(s.in(0));
    Shape update_sizes = s.shape(s.in(1));
    update_sizes.pop_back();
    update_sizes.insert(update_sizes.end(), data.begin() + std::ssize(sizes), data.end());
    if (update_sizes.size() != s.shape(s.in(2)).size()) s.refuse("its updates do not fit its indices");
    Picks picks = readable(s, 1, sizes.size());
    Shape spare(sizes.size());
    spare[0] = picks[0].length;
    if (s.is_padded(s.in(1))) picks[0].length = picks[0].length + 1;
    const Node& made = s.again(
        {s.sample_fully(s.in(0), picks), safe_indices(s, sizes, s.compute(spare)), s.fitted(s.in(2), update_sizes)});
    s.set(0, made.output(), lengths_of(picks));
}

/// PyTorch writes `x[rows] = y` with the rows expanded to the shape of y. Moving whole rows is far cheaper.
bool scatter_rows(Step& s, size_t axis) {
    const Node* maker = s.in(1)->producer;
    const Shape& data = s.shape(s.in(0));
    Shape sizes = s.shape(s.in(1));
    if (maker == nullptr || !maker->is("Expand") || s.subject.text("reduction", "none") != "none") return false;
    Value* old = maker->input(0);
    Shape column(sizes.size(), 1);
    column[axis] = sizes[axis];
    Shape whole_rows = data;
    whole_rows[axis] = sizes[axis];
    if (s.facts(old).shape != column || sizes != whole_rows) return false;

    const Expr rows = s.bound(data[axis]);
    const Expr updates = s.bound(sizes[axis]);
    Value* numbers = s.add(s.positions(updates), s.compute(rows));
    Value* targets =
        s.where(s.is_valid(sizes[axis]), from_front(s, old, s.reshape(s.padded(old), {-1}), {data[axis]}), numbers);
    Value* sources = s.slice(s.op("ScatterElements", {s.positions(rows + updates), targets, numbers}), 0, 0, rows);
    s.set(0,
          s.gather(s.concat({s.padded(s.in(0)), s.fitted(s.in(2), sizes)}, static_cast<int64_t>(axis)), sources, axis));
    return true;
}

void scatter_elements(Step& s) {
    const size_t axis = axis_of(s.subject, 0, s.shape(s.in(0)).size());
    if (scatter_rows(s, axis)) return;
    const Shape& sizes = s.shape(s.in(1));
    Picks picks = covering_indices(s, axis);
    const Expr spare = s.bound(s.shape(s.in(0))[axis]);
    // TensorRT takes no more indices along an axis than the data has entries.
    picks[axis].length = max(spare + 1, s.bound(sizes[axis]));
    Value* indices = safe_indices(s, {s.shape(s.in(0))[axis]}, s.compute(spare));
    s.set(0, s.again({s.sample_fully(s.in(0), picks), indices, s.fitted(s.in(2), sizes)}).output(), lengths_of(picks));
}

void one_hot(Step& s) {
    if (s.is_padded(s.facts(s.in(1)).scalar().value_or(0))) s.refuse("its depth depends on data");
    s.set_all(s.again({s.masked(s.in(0), s.all_axes(s.in(0)), s.scalar(s.type(s.in(0)), 0)), s.in(1), s.in(2)}));
}

}  // namespace

void add_indexing_padding(PaddingRules& rules) {
    rules.add({"Gather"}, gather);
    rules.add({"GatherElements"}, gather_elements);
    rules.add({"GatherND"}, gather_nd);
    rules.add({"ScatterND"}, scatter_nd);
    rules.add({"ScatterElements"}, scatter_elements);
    rules.add({"OneHot"}, one_hot);
}

}  // namespace trtmend
