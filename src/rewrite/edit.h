#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"

namespace trtmend {

/// Why a rewrite cannot be done; nothing once it is done.
using Refusal = std::optional<std::string>;

/// Leaves alone the graph's own outputs.
void replace_uses(Value& old, Value* fresh);

/// Moves a branch's contents in front of its If, and returns the values that were its outputs.
Values hoist_branch(Node& if_node, bool condition);
/// Makes a node's outputs copies of these values, and removes it.
void replace_node(Node& node, const Values& outputs);
void inline_branch(Node& if_node, bool condition);

/// Copies nodes, subgraphs and all. Where an operand has an entry in `values`, the copy reads that instead.
struct Cloner {
    std::unordered_map<const Value*, Value*> values;

    Value* operator[](Value* original) const;
    Node& clone(const Node& original, Graph& into, Node* next = nullptr);

private:
    Value* clone_value(const Value& original, Graph& into);
    Graph& clone_graph(const Graph& original, Node& owner);
};

/// The nodes on which no output depends.
std::unordered_set<const Node*> unused_nodes(const Model& model);

/// Between rounds of repair: removes what is unused and the copies that Emitter::replace() left, and makes names
/// unique.
void tidy(Model& model);
/// After the last repair: makes names unique, and drops the declared inner shapes, which may no longer hold.
void finish_editing(Model& model);

}  // namespace trtmend
