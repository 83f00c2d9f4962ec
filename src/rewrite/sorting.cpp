#include "rewrite/sorting.h"

#include <bit>

#include "analysis/inference.h"
#include "rewrite/demand.h"
#include "rewrite/emitter.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

constexpr int64_t longest_sorted_axis = 1 << 24;

/// Rows that are each in falling order, and where each entry came from.
struct Runs {
    Value* keys;
    Value* indices;
    Expr count;
    int64_t length;
};

/// Merges each pair of neighbouring runs, and keeps the first `kept` of it. For every place in the result, a binary
/// search finds how many earlier entries come from the first run. That takes only Gather, and gives a permutation
/// however TensorRT orders ties.
Runs merge_pairs(Emitter& e, const Runs& runs, int64_t kept, DataType type, bool stays_rolled) {
    const Expr pairs = floor_div(runs.count, 2);
    Value* length = e.integer(runs.length);
    Value* place = e.positions(kept);
    // A search that has ended reads one entry beside its run, and ignores it.
    const auto with_margins = [&](Value* x, DataType of) {
        Value* margin = e.constant(Tensor::of_integers(of, {1}, {0}));
        return e.concat({margin, e.reshape(x, {-1}), margin});
    };
    Value* keys = with_margins(runs.keys, type);
    Value* before_first = e.unsqueeze(e.mul(e.positions(pairs), e.integer(2 * runs.length)), {1});
    Value* second_end = e.add(before_first, e.add(place, e.integer(runs.length + 1)));

    Value* most = e.smaller(place, length);
    Value* fewest = e.expand_to(e.larger(e.sub(place, length), e.integer(0)), {pairs, kept});
    Value* taken = for_powers_of_two(
        e, runs.length, false, fewest, DataType::Int64,
        [&](Emitter& turn, Value* so_far, Value* step) {
            Value* tried = turn.smaller(turn.add(so_far, step), most);
            Value* last_taken = turn.gather(keys, turn.add(before_first, tried));
            return turn.where(turn.is_less(last_taken, turn.gather(keys, turn.sub(second_end, tried))), so_far, tried);
        },
        stays_rolled);
    Value* in_first = e.add(before_first, e.add(taken, e.integer(1)));
    Value* in_second = e.sub(second_end, taken);
    Value* second_is_better =
        e.both(e.is_less(e.sub(place, taken), length), e.is_less(e.gather(keys, in_first), e.gather(keys, in_second)));
    Value* source = e.where(e.either(second_is_better, e.is_equal(taken, length)), in_second, in_first);
    return {e.gather(keys, source), e.gather(with_margins(runs.indices, DataType::Int64), source), pairs, kept};
}

/// The first `k` of each row of a matrix, by sorting its parts and merging them.
Runs merge_sort(Emitter& e, Value* x, const Shape& shape, int64_t k, DataType type) {
    const int64_t longest = shape[1].bounds().hi;
    auto parts = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((longest + largest_k - 1) / largest_k)));
    const int64_t length = (longest + parts - 1) / parts;
    Value* filled = e.extend(x, shape, 1, parts * length, e.extreme(type, false));
    const auto [keys, within] = e.top_k(e.reshape_to(filled, {shape[0], parts, length}), length, 2);
    Runs runs{keys, e.add(within, e.unsqueeze(e.mul(e.positions(parts), e.integer(length)), {1})), shape[0] * parts,
              length};
    // TensorRT 8.5 needs minutes for several unrolled searches in a row, but has crashed on a lone rolled one.
    const bool stays_rolled = parts > 2;
    for (; parts > 1; parts /= 2) runs = merge_pairs(e, runs, std::min(2 * runs.length, k), type, stays_rolled);
    return runs;
}

}  // namespace

bool sort_only_what_is_read(Node& top_k, const Analysis& facts) {
    const auto shape = facts[top_k.output(0)].static_shape();
    if (!shape || top_k.graph->model->opset() < 11) return false;
    const size_t axis = axis_of(top_k, -1, shape->size());
    int64_t read = 1;
    for (const Value* output : top_k.outputs())
        read = std::max(read, output != nullptr ? entries_in_demand(*output, axis, facts) : 0);
    if (read > std::min(largest_k, shape->at(axis))) return false;
    Emitter e(top_k);
    const auto [values, indices] = e.top_k(top_k.input(0), read, axis, top_k.integer("largest", 1) != 0);
    Value* rows = e.smaller(e.positions(shape->at(axis)), e.integer(read - 1));
    replace_node(top_k, {e.gather(values, rows, axis), e.gather(indices, rows, axis)});
    return true;
}

Refusal use_small_constant_k(Node& top_k, const Analysis& facts) {
    const Facts& data = facts[top_k.input(0)];
    const auto& result = facts[top_k.output(0) != nullptr ? top_k.output(0) : top_k.output(1)].shape;
    if (!data.shape || !result || top_k.input(1) == nullptr || top_k.graph->model->opset() < 11)
        return "the rank of its input is not known";
    const size_t rank = data.shape->size();
    const size_t axis = (top_k.integer("axis", -1) + rank) % rank;
    const Expr k = (*result)[axis];
    const Expr length = (*data.shape)[axis];
    if (std::max(k.origin(), data.shape_origin()) == Origin::Data) return "its sizes depend on data";
    const int64_t most = std::max<int64_t>(std::min(k.bounds().hi, length.bounds().hi), 1);
    if (most > largest_k && length.bounds().hi > longest_sorted_axis) return "no profile limits the length of its axis";

    Emitter e(top_k);
    const bool wants_largest = top_k.integer("largest", 1) != 0;
    Values results;
    if (most <= largest_k) {
        // A constant number of entries, or TensorRT 8 cannot tell that the axis is long enough.
        const int64_t missing = std::max<int64_t>(most - std::max<int64_t>(length.bounds().lo, 0), 0);
        Value* filled = e.append(top_k.input(0), *data.shape, axis, missing, e.extreme(data.type, !wants_largest));
        const auto [values, indices] = e.top_k(filled, most, axis, wants_largest);
        results = {values, indices};
    } else {
        if (!is_float(data.type) && !data.range.within(exact_integers(DataType::Float)))
            return "its values are not known to be exact as floats";
        const DataType type = is_float(data.type) ? data.type : DataType::Float;
        const auto orient = [&](Value* x) { return wants_largest ? x : e.op("Neg", {x}); };
        Shape moved = *data.shape;
        moved.erase(moved.begin() + static_cast<std::ptrdiff_t>(axis));
        const Shape matrix{volume(moved), length};
        Value* keys = type == data.type ? top_k.input(0) : e.cast(top_k.input(0), type);
        const Runs sorted =
            merge_sort(e, e.reshape_to(e.move_axis(orient(keys), rank, axis, rank - 1), matrix), matrix, most, type);
        moved.emplace_back(sorted.length);
        results = {type == data.type ? orient(sorted.keys) : e.cast(orient(sorted.keys), data.type), sorted.indices};
        for (Value*& one : results) one = e.move_axis(e.reshape_to(one, moved), rank, rank - 1, axis);
    }
    for (Value*& one : results) one = k == most ? one : e.slice(one, axis, 0, k);
    replace_node(top_k, results);
    return std::nullopt;
}

}  // namespace trtmend
