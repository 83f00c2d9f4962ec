#include "bound/compaction.h"

#include <bit>

#include "rewrite/decompositions.h"
#include "rewrite/sorting.h"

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
    Value* found = e.expand_to(e.integer(0), {kept});
    for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length.bounds().hi))); step > 0;
         step /= 2) {
        Value* tried = e.smaller(e.add(found, e.integer(step - 1)), last);
        found = e.where(e.is_less(slot, e.gather(counts, tried)), found, e.add(tried, e.integer(1)));
    }
    return e.smaller(found, last);
}

}  // namespace

Compaction compact(Emitter& e, const Target& target, Value* mask, const Expr& length, const Expr& kept) {
    if (length.bounds().hi <= largest_k && proven(less_equal(kept, length))) return by_sorting(e, mask, length, kept);
    Value* ones = e.cast(mask, DataType::Int64);
    const bool sums_by_doubling =
        target.limit("cumulative-sum-is-a-loop") != nullptr && length.bounds().hi < longest_axis / 2;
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
