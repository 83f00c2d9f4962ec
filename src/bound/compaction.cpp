#include "bound/compaction.h"

#include "rewrite/decompositions.h"
#include "rewrite/sorting.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

/// The keys are distinct, so it does not matter how TensorRT orders ties.
Compaction by_sorting(Emitter& e, Value* mask, const Expr& length, const Expr& kept) {
    Value* numbers = e.cast(e.positions(length), DataType::Float);
    Value* keys = e.where(mask, numbers, e.add(numbers, e.real(largest_k)));
    Value* count = e.reduce("ReduceSum", e.cast(mask, DataType::Float), 0, true);
    return {e.top_k(keys, kept, 0, false).second, e.cast(count, DataType::Int64)};
}

/// The entry for a slot lies after all those whose running count has not yet passed that slot.
Value* by_searching(Emitter& e, Value* counts, const Expr& length, const Expr& kept) {
    Value* slot = e.positions(kept);
    Value* last = e.compute(length - 1);
    Value* none = e.expand_to(e.integer(0), {kept});
    Value* found = for_powers_of_two(
        e, length.bounds().hi, false, none, DataType::Int64, [&](Emitter& turn, Value* so_far, Value* step) {
            Value* tried = turn.smaller(turn.add(so_far, turn.sub(step, turn.integer(1))), last);
            return turn.where(turn.is_less(slot, turn.gather(counts, tried)), so_far, turn.add(tried, turn.integer(1)));
        });
    return e.smaller(found, last);
}

}  // namespace

Compaction compact(Emitter& e, const Target& target, Value* mask, const Expr& length, const Expr& kept) {
    if (length.bounds().hi <= largest_k && proven(less_equal(kept, length))) return by_sorting(e, mask, length, kept);
    Value* ones = e.cast(mask, DataType::Int64);
    const bool sums_by_doubling = target.limit("cumulative-sum-is-a-loop") != nullptr;
    Value* counts =
        sums_by_doubling ? running_sum(e, ones, {length}, 0, DataType::Int64) : e.op("CumSum", {ones, e.integer(0)});
    Value* total = e.gather(counts, e.compute(length - 1));
    if (!target.imports("ScatterElements")) return {by_searching(e, counts, length, kept), total};

    // Each false entry goes to a slot of its own behind the true ones: TensorRT leaves equal indices undefined.
    Value* own = e.positions(length);
    Value* slots = e.where(mask, e.sub(counts, e.integer(1)), e.add(total, e.sub(own, counts)));
    Value* all = e.op("ScatterElements", {own, slots, own});
    if (kept == length) return {all, total};
    return {e.gather(all, e.smaller(e.positions(kept), e.compute(length - 1))), total};
}

}  // namespace trtmend
