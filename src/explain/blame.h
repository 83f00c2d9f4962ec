#pragma once

#include <vector>

#include "explain/log_scanner.h"
#include "ir/graph.h"

namespace trtmend {

/// The nodes of a model that an error is about.
struct Blame {
    enum class Basis {
        /// The error names them, their tensors or their numbers.
        Named,
        /// They lie between the ends of a `{ForeignNode[a...b]}`.
        Region,
        /// Any of them could have made an unnamed layer, or has the operator that the error names.
        Kind,
    };

    std::vector<Node*> nodes;
    Basis basis = Basis::Named;
};

Blame blame(const Model& model, const LoggedError& error);

}  // namespace trtmend
