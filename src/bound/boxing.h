#pragma once

#include "analysis/analysis.h"
#include "bound/ledger.h"
#include "rewrite/edit.h"

// A tensor whose size varies crosses the border of a Loop or an If in a box: padded to a bound, with its count beside
// it, and cut down again on the other side. These rewrites are exact on their own. They leave sizes that depend on data
// inside and after the subgraph, for the lowering to remove where the target needs that.

namespace trtmend {

/// For the carried values that the body only appends to: collects the parts as scan outputs instead.
Refusal append_by_scan_outputs(Node& loop, const Analysis& facts, BoundLedger& ledger);

/// Carries the value with this index, counted among the carried ones, in a box.
Refusal box_carried_value(Node& loop, size_t index, const Analysis& facts, BoundLedger& ledger);

/// Makes a Loop that may end early, or whose trip count depends on data, run a bounded number of times. The surplus
/// iterations skip the body.
Refusal run_to_bound(Node& loop, const Analysis& facts, BoundLedger& ledger);

/// Boxes the outputs whose sizes differ between the branches.
Refusal box_branch_outputs(Node& if_node, const Analysis& facts, BoundLedger& ledger);

}  // namespace trtmend
