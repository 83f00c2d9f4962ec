#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/bounder.h"
#include "bound/hidden.h"
#include "bound/ledger.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"

// The lowering of hidden sizes to a bound and a count.
//
// The analysis gives every axis a size. Where that is hidden, the axis is given the length bound(size), its valid
// entries come first, and the rest hold junk: any value, NaN too. Equal sizes thus have equal bounds, and the count is
// just the size, computed at run time. The new nodes stand beside the old ones until every one has found a rule.

namespace trtmend {

class Step;

/// Some entries along one axis.
struct Pick {
    Expr length;
    /// An int64 vector of that length; null for 0, 1, 2 and so on. Entries outside the axis yield junk.
    Value* positions = nullptr;
};
using Picks = std::vector<Pick>;

struct Sampled {
    Value* value = nullptr;
    /// Otherwise it only broadcasts to the lengths of the picks.
    bool is_full = true;
};

/// Computes just the picked entries of a tensor. Operators that only move entries are defined this way, so that a chain
/// of them is one index map, and the sizes inside the chain need no bound.
using Sampler = std::function<Sampled(Step&, const Picks&)>;

enum class Laziness {
    /// Computed once, at its bounds, when first needed.
    Stored,
    /// Cheaper to sample than to store, like a fill.
    Cheap,
    /// Too large to store unless a consumer needs it whole. That passes on to the tensors sampled from it.
    Costly,
};

/// The most that a length can be, if that is little enough to be used in every run.
Expr static_if_short(const Expr& length);

class Lowering {
public:
    Lowering(Model& lowered, const Analysis& known, const Target& wanted, const HiddenSizes& hidden_sizes,
             BoundLedger& ledger)
        : model(lowered), facts(known), target(wanted), hidden(hidden_sizes), ledger_(ledger) {}

    /// A length that is at least this one, and at least 1.
    Expr never_empty(const Expr& length) const { return proven(less(0, length)) ? length : max(simplified(length), 1); }

    /// Leaves the model as it was if it refuses.
    Refusal run();
    bool assumes_bounds() const { return !assumed_.empty(); }

    Model& model;
    const Analysis& facts;
    const Target& target;
    const HiddenSizes& hidden;

private:
    friend class Step;
    struct Lowered {
        Value* stored = nullptr;
        Sampler sampler;
        Laziness laziness = Laziness::Stored;
    };
    struct Usage {
        Expr bound;
        Interval largest_bytes{0, 0};
    };
    /// All that one attempt has gathered. It starts again whenever it has had to assume another bound.
    struct Attempt {
        std::unordered_map<const Value*, Lowered> values;
        std::map<Expr, Value*> counts;
        std::set<const Node*> done;
        std::map<Expr, Usage> usage;
        Values overflows;
        std::vector<std::function<void()>> edits;
    };

    Refusal attempt();
    void lower_graph(const Graph& graph);
    void finish_outputs();
    Value* trim(Step& step, Value* output) const;
    void commit();

    Expr simplified(const Expr& length) const;
    Expr bound(const Expr& size);
    Value* read(const Symbol& symbol);
    Value* within_assumed(Emitter& e, const Expr& symbol, Value* count);
    void record_usage(const Shape& sizes, const Expr& elements, DataType type);

    BoundLedger& ledger_;
    std::map<Expr, int64_t> assumed_;
    std::optional<Bounder> bounder_;
    Attempt now_;
};

}  // namespace trtmend
