#include "rules/conditionals.h"

#include <algorithm>

#include "bound/boxing.h"
#include "rewrite/branches.h"
#include "rewrite/edit.h"
#include "rules/bounding.h"

namespace trtmend {
namespace {

bool is_if(const Fault& fault) { return fault.node != nullptr && fault.node->is("If"); }

const char* branch_name(bool condition) { return condition ? "then" : "else"; }

Outcome restructured(std::string what, std::vector<size_t> homes) {
    return {true, std::move(what), true, std::move(homes)};
}

std::vector<size_t> both_homes(const Node& if_node) { return {if_node.branch(true).home, if_node.branch(false).home}; }

/// Two formulas may differ and still be equal, so this looks for input sizes at which they are not.
bool differ_somewhere(const Expr& a, const Expr& b) {
    constexpr int64_t probed_span = 1000;
    if (a == b) return false;
    if (std::max(a.origin(), b.origin()) == Origin::Data) return true;
    return std::ranges::any_of(std::initializer_list<int64_t>{1, probed_span}, [&](int64_t above_minimum) {
        const auto sample = [&](const Atom& atom) -> std::optional<Expr> {
            if (atom.kind != Atom::Kind::Symbol || !atom.symbol.source->is_model_input()) return std::nullopt;
            return std::min(std::max<int64_t>(atom.bounds.lo, 0) + above_minimum - (atom.bounds.lo > 0 ? 1 : 0),
                            atom.bounds.hi);
        };
        try {
            return refuted(equal(a.substitute(sample), b.substitute(sample)));
        } catch (const ExprOverflow&) {
            return false;
        }
    });
}

/// TensorRT-RTX takes shapes that are wholly static, or differ only where they are dynamic.
bool differ_on_static_axis(const Shape& a, const Shape& b) {
    if (a.size() != b.size() || (constants_of(a) && constants_of(b))) return false;
    return !std::ranges::equal(
        a, b, [](const Expr& x, const Expr& y) { return x == y || !x.is_constant() || !y.is_constant(); });
}

/// The nested Ifs that sinking has decided, as with a test of the rank after a squeeze.
bool inline_decided_ifs_within(Node& if_node, const Analysis& facts) {
    bool has_changed = false;
    for (const Graph* branch : if_node.subgraphs()) {
        for (Node* node : all_nodes(*branch)) {
            const auto taken = node->graph != nullptr && node->is("If") ? facts.decided_branch(*node) : std::nullopt;
            if (!taken) continue;
            inline_branch(*node, *taken);
            has_changed = true;
        }
    }
    return has_changed;
}

}  // namespace

std::optional<Fault> branch_mismatch(const Inspection& in, Node& if_node) {
    if (if_node.input(0)->constant()) return std::nullopt;
    const bool is_static = in.unconditional.decided_branch(if_node).has_value();
    const bool is_fixed = is_static || (in.facts.decided_branch(if_node) && in.limit("if/ignores-profile") == nullptr);
    const Limit* shapes = in.limit(is_static ? "if/equal-shapes-even-if-static" : "if/equal-shapes");
    const Limit* ranks = is_fixed ? nullptr : in.limit("if/equal-ranks");
    const Limit* static_axes = is_fixed ? nullptr : in.limit("if/equal-static-axes");

    for (size_t i = 0; i < if_node.outputs().size(); ++i) {
        const Value* from_then = if_node.branch(true).outputs[i];
        const Value* from_else = if_node.branch(false).outputs[i];
        const auto& parsed_a = in.unconditional[from_then].shape;
        const auto& parsed_b = in.unconditional[from_else].shape;
        // A branch that the profile makes invalid has no shape there.
        const bool has_profiled = in.facts[from_then].shape && in.facts[from_else].shape;
        const auto& a = has_profiled ? in.facts[from_then].shape : parsed_a;
        const auto& b = has_profiled ? in.facts[from_else].shape : parsed_b;
        if (!a || !b) continue;

        const Limit* broken = nullptr;
        if (a->size() != b->size()) {
            broken = shapes != nullptr ? shapes : ranks;
        } else if (shapes != nullptr && !std::ranges::equal(*a, *b, std::not_fn(differ_somewhere))) {
            broken = shapes;
        } else if (differ_on_static_axis(*a, *b)) {
            broken = static_axes;
        }
        if (broken == nullptr) continue;
        return Fault{&if_node,
                     fmt::format("its then branch returns {} and its else branch {}", shape_text(parsed_a.value_or(*a)),
                                 shape_text(parsed_b.value_or(*b))),
                     broken};
    }
    return std::nullopt;
}

Outcome inline_decided_if(Workshop& shop, const Fault& fault) {
    if (!is_if(fault)) return declined();
    const auto taken = shop.facts.decided_branch(*fault.node);
    if (!taken) return declined("its condition can go either way");
    inline_branch(*fault.node, *taken);
    return repaired(fmt::format("keeps the {} branch, which the condition always takes", branch_name(*taken)));
}

Outcome inline_only_working_branch(Workshop& shop, const Fault& fault) {
    if (!is_if(fault)) return declined();
    Node& if_node = *fault.node;
    const auto failure_after = [&](bool condition) -> std::string {
        const Analysis what_if = assuming_branch(if_node, condition, shop.facts);
        const auto fails = [&](const Node* node) { return what_if.validity(*node) == Validity::Fails; };
        const auto& nodes = what_if.validity(if_node.branch(condition)) == Validity::Fails
                                ? if_node.branch(condition).nodes
                                : if_node.graph->nodes;
        const auto first = std::ranges::find_if(nodes, fails);
        return first == nodes.end() ? ""
                                    : fmt::format("{} cannot run: {}", describe(**first), what_if.failure(**first));
    };
    const std::string after_then = failure_after(true);
    const std::string after_else = failure_after(false);
    if (after_then.empty() == after_else.empty()) return declined();
    const bool kept = after_then.empty();
    const size_t home = if_node.branch(kept).home;
    inline_branch(if_node, kept);
    return restructured(
        fmt::format("keeps the {} branch, since with the other {}", branch_name(kept), after_then + after_else),
        {home});
}

Outcome merge_branches(Workshop& shop, const Fault& fault) {
    if (!is_if(fault)) return declined();
    const auto homes = both_homes(*fault.node);
    if (merge_equivalent_branches(*fault.node, shop.facts)) return declined();
    return restructured("keeps one branch, which provably computes the same as the other", homes);
}

Outcome sink_into_branches(Workshop& shop, const Fault& fault) {
    if (!is_if(fault)) return declined();
    Node& if_node = *fault.node;
    const Target& target = shop.target;
    const auto homes = both_homes(if_node);
    const auto acceptable = [&](const Shape& a, const Shape& b) {
        return a.size() == b.size() &&
               (target.limit("if/equal-static-axes") == nullptr || !differ_on_static_axis(a, b));
    };
    const bool needs_equal =
        target.limit("if/constant-condition") != nullptr || target.limit("if/equal-shapes") != nullptr;
    const bool merges_twins = has_twin(if_node, shop.facts);
    Refusal refusal = sink_consumers(if_node, shop.facts, std::equal_to<>(), shop.budget);
    if (refusal && !needs_equal) refusal = sink_consumers(if_node, shop.facts, acceptable, shop.budget);
    if (refusal) return declined(*refusal);

    Analysis facts = shop.facts.updated(shop.model);
    const bool has_inlined = inline_decided_ifs_within(if_node, facts);
    if (has_inlined) facts.update(shop.model);
    if (!merge_equivalent_branches(if_node, facts)) {
        return restructured("removes the If: its consumers provably compute the same after either branch", homes);
    }
    Outcome outcome = restructured(
        "copies its consumers into both branches, up to where the shapes agree; the switch still works both ways",
        homes);
    outcome.is_always_right = !has_inlined && !merges_twins;
    return outcome;
}

Outcome pad_branches(Workshop& shop, const Fault& fault) {
    if (!is_if(fault)) return declined();
    return reshaped_unless(box_branch_outputs(*fault.node, shop.facts, shop.bounds),
                           "pads the results of both branches to one shape, and cuts them to length after the If",
                           both_homes(*fault.node));
}

Outcome select_with_where(Workshop& shop, const Fault& fault) {
    if (!is_if(fault)) return declined();
    const auto homes = both_homes(*fault.node);
    if (const Refusal refusal = flatten_to_where(*fault.node, shop.facts)) return declined(*refusal);
    return restructured("evaluates both branches, neither of which can fail, and chooses with Where", homes);
}

}  // namespace trtmend
