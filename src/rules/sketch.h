#pragma once

#include <string>
#include <vector>

#include "rules/rule.h"

namespace trtmend {

/// A few nodes and what joins them, for a drawing. Plain data that outlives the model.
struct Sketch {
    enum class Role { Cause, Victim, Chain, New, Context, Tensor };
    struct Box {
        std::string title;
        std::string name;
        Role role = Role::Context;
        /// The subgraph that holds it; empty at the top level.
        std::string inside;
    };
    struct Arrow {
        size_t from = 0;
        size_t to = 0;
        /// The tensor's type and shape, or how many nodes the arrow passes over.
        std::string label;
    };

    std::vector<Box> boxes;
    std::vector<Arrow> arrows;
    size_t omitted = 0;
};

/// What a repair has touched, until it is drawn.
struct Footprint {
    Footprint() = default;
    explicit Footprint(const Fault& fault);

    std::vector<const Node*> chain;
    /// The readers of the chain's results.
    std::vector<const Node*> readers;
    /// The names of those results that are outputs of the model.
    std::vector<std::string> outputs;
    /// The ids of the nodes that the repair made: from the first up to the second.
    std::vector<std::pair<size_t, size_t>> made;
};

Sketch sketch_before(const Fault& fault, const Analysis& facts);
Sketch sketch_after(const Footprint& footprint, const Model& model, const Analysis& facts);

}  // namespace trtmend
