#include "bound/compaction.h"

#include <cmath>
#include <ranges>

#include "decompose/shared.h"
#include "rewrite/sorting.h"

namespace trtmend {
namespace {

/// So many are still exact as floats.
constexpr int64_t longest_counted_mask = 1 << 24;
constexpr int64_t widest_node = 32;
constexpr int64_t longest_summed_row = 8192;

Value* fitted(Emitter& e, Value* positions, const Expr& length, const Expr& kept) {
    return kept == length ? positions : e.gather(positions, e.smaller(e.positions(kept), e.compute(length - 1)));
}

/// The fewest levels whose nodes have at most `widest_node` children, and then the narrowest nodes.
std::pair<int, int64_t> tree_for(int64_t leaves) {
    for (int levels = 1;; ++levels) {
        const auto width = static_cast<int64_t>(std::ceil(std::pow(leaves, 1.0 / levels) + 1e-9));
        if (width <= widest_node) return {levels, width};
    }
}

/// A tree over the mask holds, in each node, the running count of its children. Every result walks down it. That takes
/// no Loop, no sort and no scatter, and no MatMul, which TF32 would round.
Compaction by_counting(Emitter& e, Value* mask, const Expr& length, const Expr& kept) {
    const auto [levels, width] = tree_for(length.bounds().hi);
    std::vector<double> triangle(width * width);
    for (int64_t i = 0; i < width * width; ++i) triangle[i] = i % width <= i / width ? 1 : 0;
    Value* up_to = e.constant(Tensor::of_reals(DataType::Float, {width, width}, triangle));

    Values tree;
    Value* counts = e.cast(mask, DataType::Float);
    Expr children = length;
    for (int64_t most = length.bounds().hi; std::ssize(tree) < levels;) {
        most = (most + width - 1) / width;
        Value* nodes = e.reshape(e.extend(counts, {children}, 0, most * width, e.real(0)), {most, 1, width});
        tree.push_back(e.reduce("ReduceSum", e.mul(nodes, up_to), 2, false));
        counts = e.reshape(e.reduce("ReduceSum", nodes, 2, false), {most});
        children = most;
    }

    // Results beyond the count look for the last true entry, so they stay inside the tree.
    Value* rest = e.unsqueeze(e.op("Min", {e.cast(e.positions(kept), DataType::Float), e.sub(counts, e.real(1))}), {1});
    Value* node = nullptr;
    for (Value* level : tree | std::views::reverse) {
        Value* running = node != nullptr ? e.gather(level, node) : level;
        Value* is_passed = e.where(e.is_less(rest, running), e.real(0), e.real(1));
        Value* child = e.cast(e.reduce("ReduceSum", is_passed, 1, false), DataType::Int64);
        node = node != nullptr ? e.add(e.mul(node, e.integer(width)), child) : child;
        rest = e.sub(rest, e.reduce("ReduceMax", e.mul(is_passed, running), 1, true));
    }
    return {node, e.cast(counts, DataType::Int64)};
}

/// The keys are distinct, so it does not matter how TensorRT orders ties.
Compaction by_sorting(Emitter& e, Value* mask, const Expr& length, const Expr& kept) {
    Value* numbers = e.cast(e.positions(length), DataType::Float);
    Value* keys = e.where(mask, numbers, e.add(numbers, e.real(static_cast<double>(length.bounds().hi))));
    Value* count = e.reduce("ReduceSum", e.cast(mask, DataType::Float), 0, true);
    const Expr sorted = min(kept, length);
    return {fitted(e, e.top_k(keys, sorted, 0, false).second, sorted, kept), e.cast(count, DataType::Int64)};
}

/// A GPU gives one row to one multiprocessor, so a long row is cut into many.
Value* running_count(Emitter& e, Value* ones, const Expr& length) {
    const int64_t fixed = length.constant().value_or(0);
    if (fixed <= longest_summed_row) return e.op("CumSum", {ones, e.integer(0)});
    const auto width = static_cast<int64_t>(std::ceil(std::sqrt(fixed)));
    Value* rows = e.reshape(e.extend(ones, {length}, 0, width * width, e.integer(0)), {width, width});
    Value* within = e.op("CumSum", {rows, e.integer(1)});
    Value* totals = e.slice(within, 1, width - 1, width);
    Value* before = e.sub(e.op("CumSum", {totals, e.integer(0)}), totals);
    return e.slice(e.reshape(e.add(within, before), {width * width}), 0, 0, length);
}

}  // namespace

Compaction compact(Emitter& e, const Target& target, Value* mask, const Expr& length, const Expr& kept) {
    if (length.bounds().hi <= largest_k) return by_sorting(e, mask, length, kept);
    if (length.bounds().hi <= longest_counted_mask && target.limit("long-scatter-compiles-for-minutes") != nullptr)
        return by_counting(e, mask, length, kept);
    Value* ones = e.cast(mask, DataType::Int64);
    const bool sums_by_doubling = target.limit("cumulative-sum-is-a-loop") != nullptr;
    Value* counts =
        sums_by_doubling ? running_sum(e, ones, {length}, 0, DataType::Int64) : running_count(e, ones, length);
    Value* total = e.gather(counts, e.compute(length - 1));

    // Each false entry goes to a slot of its own behind the true ones: TensorRT leaves equal indices undefined.
    Value* own = e.positions(length);
    Value* slots = e.where(mask, e.sub(counts, e.integer(1)), e.add(total, e.sub(own, counts)));
    Value* all = e.op("ScatterElements", {own, slots, own});
    return {fitted(e, all, length, kept), total};
}

}  // namespace trtmend
