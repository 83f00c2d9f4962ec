// NonZero and Unique. Compress is a Gather at a NonZero by the time it gets here.

#include "bound/compaction.h"
#include "bound/step.h"

namespace trtmend {
namespace {

constexpr int64_t most_unique_entries = 8192;

/// A tensor with no empty axis, so that junk may point into it.
struct Solid {
    Shape lengths;
    Value* values;
    /// Null if all are valid.
    Value* valid = nullptr;

    Solid(Step& s, Value* old) : lengths(s.bounds(s.shape(old))) {
        Picks picks;
        for (size_t axis = 0; axis < lengths.size(); ++axis) {
            const Expr& size = s.shape(old)[axis];
            lengths[axis] = s.lowering.never_empty(lengths[axis]);
            picks.push_back({lengths[axis]});
            if (lengths[axis] == size) continue;
            Value* count = s.known_length(old, s.shape(old), axis);
            valid = s.both(valid, s.along(s.is_less(s.positions(lengths[axis]), count), axis, lengths.size()));
        }
        values = s.sample_fully(old, picks);
    }
};

void non_zero(Step& s) {
    const Solid x(s, s.in(0));
    const Expr& size = s.shape(s.out())[1];
    Value* mask = s.both(s.type(s.in(0)) == DataType::Bool ? x.values : s.cast(x.values, DataType::Bool), x.valid);
    // As floats, since TensorRT 8 reshapes bools only inside a fused region.
    if (x.lengths.size() != 1)
        mask = s.is_less(s.real(0), s.reshape_to(s.cast(mask, DataType::Float), {volume(x.lengths)}));
    const Compaction found = compact(s, s.lowering.target, mask, volume(x.lengths), s.bound(size));
    s.define(size, found.count);
    Values coordinates(std::max<size_t>(x.lengths.size(), 1));
    Value* rest = s.unsqueeze(found.positions, {0});
    for (size_t axis = coordinates.size() - 1; axis > 0; --axis) {
        coordinates[axis] = s.remainder(rest, s.compute(x.lengths[axis]));
        rest = s.div(rest, s.compute(x.lengths[axis]));
    }
    coordinates[0] = rest;
    s.set(0, s.concat(coordinates));
}

/// Compares every entry with every other, which needs no sort and so is exact for any integer.
void unique(Step& s) {
    const Shape& sizes = s.shape(s.in(0));
    if (sizes.size() != 1 && s.subject.attribute("axis") != nullptr) s.refuse("it compares whole slices");
    // Otherwise flattening would leave padding between the valid entries.
    s.require_plain(s.in(0), 1);
    const Expr flat = volume(s.bounds(sizes));
    const Expr length = max(flat, 1);
    if (length.bounds().hi > most_unique_entries) s.refuse("it may get more than 8192 entries");
    const Expr& size = s.shape(s.out())[0];
    s.note_scratch({size}, length * length, DataType::Float);
    const auto count_in_rows = [&](Value* matrix) {
        return s.cast(s.reduce("ReduceSum", s.cast(matrix, DataType::Float), 1, false), DataType::Int64);
    };
    const auto first_in_rows = [&](Value* matrix) {
        Value* numbers = s.cast(s.positions(length), DataType::Float);
        Value* last = s.cast(s.compute(length - 1), DataType::Float);
        return s.cast(s.reduce("ReduceMin", s.where(matrix, numbers, last), 1, false), DataType::Int64);
    };
    const auto column = [&](Value* vector) { return s.unsqueeze(vector, {1}); };

    Value* values = s.pick_from(s.reshape(s.padded(s.in(0)), {-1}), {flat}, s.type(s.in(0)), {{length}});
    Value* own = s.positions(length);
    Value* valid = s.is_less(own, s.compute(volume(sizes)));
    Value* first = first_in_rows(s.both(s.is_equal(column(values), values), valid));
    Value* is_first = s.both(s.is_equal(first, own), valid);
    Value* comes_before =
        s.subject.integer("sorted", 1) != 0 ? s.is_less(values, column(values)) : s.is_less(own, column(first));
    Value* slot = count_in_rows(s.both(comes_before, is_first));
    Value* members = s.both(s.is_equal(column(s.positions(s.bound(size))), slot), valid);
    Value* source = first_in_rows(members);
    s.define(size, count_in_rows(s.unsqueeze(is_first, {0})));
    s.set(0, s.gather(values, source));
    s.set(1, source);
    s.set(2, slot, {length});
    s.set(3, count_in_rows(members));
}

}  // namespace

void add_selection_padding(PaddingRules& rules) {
    rules.add({"NonZero"}, non_zero);
    rules.add({"Unique"}, unique);
}

}  // namespace trtmend
