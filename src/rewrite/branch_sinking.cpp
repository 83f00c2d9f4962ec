// With `y = If(c) {a} {b}` and `z = g(f(y))`, where a and b differ in shape but the two z would not:
//
//     z = If(c) {g(f(a))} {g(f(b))}
//
// Two what-if analyses, one for each branch, show where the shapes meet again.

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/walk.h"
#include "rewrite/branches.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"

namespace trtmend {
namespace {

constexpr size_t largest_region = 256;

using NodeSet = std::unordered_set<const Node*>;

/// The later Ifs of the same graph that always go the same way, as when two tensors are squeezed on their batch axis.
std::vector<const Node*> twins_of(const Node& if_node, const Analysis& facts) {
    std::vector<const Node*> twins;
    const auto condition = facts[if_node.input(0)].scalar();
    for (const Node* node = if_node.next(); node != nullptr && condition; node = node->next()) {
        if (node->is("If") && facts[node->input(0)].scalar() == condition) twins.push_back(node);
    }
    return twins;
}

class RegionFinder {
public:
    RegionFinder(Node& if_node, const Analysis& facts, const ShapesAgree& agree)
        : if_(if_node),
          agree_(agree),
          then_(assuming_branch(if_node, true, facts)),
          else_(assuming_branch(if_node, false, facts)),
          pinned_(PinnedBranch::of(if_node, facts)),
          twins_(twins_of(if_node, facts)),
          downstream_{&if_node} {
        for (Node* node = if_node.next(); node != nullptr; node = node->next()) {
            if (!is_twin(node) && std::ranges::none_of(values_read_by(*node), [&](const Value* value) {
                    return downstream_.contains(value->producer);
                }))
                continue;
            downstream_.insert(node);
            in_order_.push_back(node);
        }
    }

    /// Every node that touches a value of differing shape, and whatever lies between the If and those. In graph order.
    std::vector<Node*> region() const {
        const auto differs = [this](const Value* value) { return !agrees(value); };
        NodeSet needed;
        std::vector<Node*> nodes;
        for (Node* node : in_order_ | std::views::reverse) {
            const Values read = values_read_by(*node);
            if (!needed.contains(node) && std::ranges::none_of(read, differs) &&
                std::ranges::none_of(node->outputs(), differs))
                continue;
            nodes.push_back(node);
            for (const Value* value : read) needed.insert(value->producer);
        }
        std::ranges::reverse(nodes);
        return nodes;
    }

    bool is_twin(const Node* node) const { return std::ranges::count(twins_, node) > 0; }

    bool agrees(const Value* value) const {
        if (value == nullptr || !downstream_.contains(value->producer)) return true;
        const auto& a = then_[value].shape;
        const auto& b = else_[value].shape;
        if (!a || !b) return false;
        // A symbol made after the If bears the same name in both analyses, but need not be the same size.
        if (!is_comparable(*a) || !is_comparable(*b)) return false;
        return agree_(*a, *b) || (pinned_ && pinned_->apply(*a) == pinned_->apply(*b));
    }

    std::string shapes_of(const Value* value) const {
        const auto text = [&](const Analysis& side) {
            return side[value].shape ? shape_text(side[value].shape.value()) : "unknown";
        };
        return text(then_) + " or " + text(else_);
    }
    DataType type_of(const Value* value) const { return then_[value].type; }

private:
    bool is_comparable(const Shape& shape) const {
        return std::ranges::all_of(shape, [&](const Expr& dim) {
            return std::ranges::none_of(dim.symbols(), [&](const Symbol* symbol) {
                const Value& source = *symbol->source;
                Node* maker = source.producer != nullptr ? source.producer : source.graph->owner;
                return maker != nullptr && downstream_.contains(ancestor_in(*if_.graph, *maker));
            });
        });
    }

    Node& if_;
    const ShapesAgree& agree_;
    Analysis then_;
    Analysis else_;
    std::optional<PinnedBranch> pinned_;
    std::vector<const Node*> twins_;
    NodeSet downstream_;
    std::vector<Node*> in_order_;
};

/// The values of the If and the region that something else reads.
Values values_leaving(Node& if_node, const std::vector<Node*>& region) {
    const NodeSet inside(region.begin(), region.end());
    Values leaving = if_node.outputs();
    for (const Node* node : region) leaving.insert(leaving.end(), node->outputs().begin(), node->outputs().end());
    std::erase_if(leaving, [&](const Value* value) {
        const auto is_inside = [&](const Use& use) { return inside.contains(ancestor_in(*if_node.graph, *use.node)); };
        return value == nullptr || (!value->is_output() && std::ranges::all_of(value->uses, is_inside));
    });
    return leaving;
}

void extend_branch(Node& if_node, Graph& branch, const std::vector<Node*>& region, const Values& leaving,
                   const RegionFinder& finder) {
    Cloner cloner;
    for (size_t i = 0; i < branch.outputs.size(); ++i) {
        if (if_node.output(i) != nullptr) cloner.values[if_node.output(i)] = branch.outputs[i];
    }
    for (const Node* node : region) {
        Node& copy = cloner.clone(*node, branch);
        if (finder.is_twin(node)) inline_branch(copy, &branch == &if_node.branch(true));
    }
    branch.outputs.clear();
    Emitter e = Emitter::at_end(branch);
    for (Value* value : leaving) {
        branch.outputs.push_back(e.op("Identity", {cloner[value]}));
        branch.outputs.back()->declared.set(finder.type_of(value));
    }
}

}  // namespace

bool has_twin(const Node& if_node, const Analysis& facts) { return !twins_of(if_node, facts).empty(); }

Analysis assuming_branch(const Node& if_node, bool condition, const Analysis& facts) {
    Assumptions assumptions = facts.assumptions();
    assumptions.forced_branches[&if_node] = condition;
    for (const Node* twin : twins_of(if_node, facts)) assumptions.forced_branches[twin] = condition;
    return Analysis(*if_node.graph->model, assumptions);
}

Refusal sink_consumers(Node& if_node, const Analysis& facts, const ShapesAgree& agree, size_t& budget) {
    const RegionFinder finder(if_node, facts, agree);
    const std::vector<Node*> region = finder.region();
    const Values leaving = values_leaving(if_node, region);
    for (const Value* value : leaving) {
        if (!finder.agrees(value)) {
            return fmt::format("the shapes never meet again: the output '{}' is {}", value->name,
                               finder.shapes_of(value));
        }
    }
    if (region.empty()) return "its consumers have no part in the difference";
    size_t cost = 0;
    for (const Node* node : region) {
        ++cost;
        for (const Graph* inner : node->subgraphs()) cost += all_nodes(*inner).size();
    }
    if (cost > std::min(budget, largest_region)) {
        return fmt::format("the shapes meet again only after {} nodes, and at most {} may be copied", cost,
                           std::min(budget, largest_region));
    }
    budget -= cost;

    for (Graph* branch : if_node.subgraphs()) extend_branch(if_node, *branch, region, leaving, finder);
    Graph& graph = *if_node.graph;
    for (Node* node : region) graph.remove(*node);
    if_node.set_outputs(leaving);
    sort_nodes(graph);
    return std::nullopt;
}

}  // namespace trtmend
