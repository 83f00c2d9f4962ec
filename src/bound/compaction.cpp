#include "bound/compaction.h"

#include "decompose/shared.h"
#include "rewrite/sorting.h"

namespace trtmend {
namespace {

/// Twice as many are still exact as floats.
constexpr int64_t longest_sorted_mask = 1 << 23;

Value* fitted(Emitter& e, Value* positions, const Expr& length, const Expr& kept) {
    return kept == length ? positions : e.gather(positions, e.smaller(e.positions(kept), e.compute(length - 1)));
}

/// The keys are distinct, so it does not matter how TensorRT orders ties.
Compaction by_sorting(Emitter& e, Value* mask, const Expr& length, const Expr& kept) {
    Value* numbers = e.cast(e.positions(length), DataType::Float);
    Value* keys = e.where(mask, numbers, e.add(numbers, e.real(static_cast<double>(length.bounds().hi))));
    Value* count = e.reduce("ReduceSum", e.cast(mask, DataType::Float), 0, true);
    const Expr sorted = min(kept, length);
    return {fitted(e, e.top_k(keys, sorted, 0, false).second, sorted, kept), e.cast(count, DataType::Int64)};
}

}  // namespace

Compaction compact(Emitter& e, const Target& target, Value* mask, const Expr& length, const Expr& kept) {
    const bool avoids_scatter = target.limit("long-scatter-compiles-for-minutes") != nullptr;
    if (length.bounds().hi <= (avoids_scatter ? longest_sorted_mask : largest_k))
        return by_sorting(e, mask, length, kept);
    Value* ones = e.cast(mask, DataType::Int64);
    const bool sums_by_doubling = target.limit("cumulative-sum-is-a-loop") != nullptr;
    Value* counts =
        sums_by_doubling ? running_sum(e, ones, {length}, 0, DataType::Int64) : e.op("CumSum", {ones, e.integer(0)});
    Value* total = e.gather(counts, e.compute(length - 1));

    // Each false entry goes to a slot of its own behind the true ones: TensorRT leaves equal indices undefined.
    Value* own = e.positions(length);
    Value* slots = e.where(mask, e.sub(counts, e.integer(1)), e.add(total, e.sub(own, counts)));
    Value* all = e.op("ScatterElements", {own, slots, own});
    return {fitted(e, all, length, kept), total};
}

}  // namespace trtmend
