#pragma once

#include <map>
#include <optional>
#include <string>

#include "analysis/analysis.h"
#include "rewrite/edit.h"

// Rewrites of an If whose branches can both be taken.

namespace trtmend {

/// One side of a condition that fixes sizes, as `N == 1` and `N + M == 0` do.
struct PinnedBranch {
    bool condition = true;
    std::map<Atom, int64_t> values;

    static std::optional<PinnedBranch> of(const Node& if_node, const Analysis& facts);
    Shape apply(Shape exprs) const;
};

/// Whether a later If of the same graph provably goes the same way. Sinking merges the two.
bool has_twin(const Node& if_node, const Analysis& facts);

/// The analysis of the model as if this If, and its twins, always went one way.
Analysis assuming_branch(const Node& if_node, bool condition, const Analysis& facts);

/// Whether an If may return these two shapes.
using ShapesAgree = std::function<bool(const Shape&, const Shape&)>;

/// Copies the If's consumers into both branches, as far as it takes for everything that leaves the If to agree in
/// shape. `budget` counts the nodes that may be added.
Refusal sink_consumers(Node& if_node, const Analysis& facts, const ShapesAgree& agree, size_t& budget);

/// Keeps only the general branch, if it provably computes what the pinned one does whenever that one is taken.
Refusal merge_equivalent_branches(Node& if_node, const Analysis& facts);

/// Evaluates both branches and chooses with Where, if neither can fail and their shapes are the same.
Refusal flatten_to_where(Node& if_node, const Analysis& facts);

}  // namespace trtmend
