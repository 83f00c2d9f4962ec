#pragma once

#include "analysis/facts.h"
#include "ir/graph.h"

// What lets an analysis pass over the parts of a model that an edit has not reached.

namespace trtmend {

/// Of all that the node's facts follow from, but for its operands' facts: its form, and that of its subgraphs.
size_t fingerprint(const Node& node);
size_t fingerprint(const Tensor& tensor);

/// Down to the bounds and definitions of their symbols, which `==` on Expr leaves aside. False if in doubt.
bool are_identical(const Facts& a, const Facts& b);

}  // namespace trtmend
