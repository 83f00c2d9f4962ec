#pragma once

#include "analysis/analysis.h"
#include "analysis/bounder.h"
#include "bound/ledger.h"
#include "rewrite/emitter.h"

// The parts that the rewrites of boxing.h share.

namespace trtmend {

/// What TensorRT cannot know before it enters this graph.
SymbolTest varies_within(const Graph& graph);
std::optional<Expr> most_trips(const Node& loop, const Analysis& facts);

/// Gives an axis this length. A Gather has it by construction, where a Pad's length would have to be proven.
Value* box(Emitter& e, Value* x, size_t rank, size_t axis, const Expr& length);
Value* unbox(Emitter& e, Value* x, size_t axis, Value* count);

/// The length of a box: proven, or else chosen by the user or by default.
struct Capacity {
    Expr length;
    bool is_proven = true;

    Capacity(const std::optional<Expr>& proven_length, const Value& named, BoundLedger& ledger);
    /// Where it is proven, the lowering reports it when it pads the result.
    void watch(Emitter& e, Value* count, const Value& named, BoundLedger& ledger) const;
};

}  // namespace trtmend
