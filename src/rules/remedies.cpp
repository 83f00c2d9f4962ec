#include "rules/remedies.h"

#include <algorithm>

#include "bound/boxing.h"
#include "rewrite/emitter.h"
#include "rewrite/expose.h"
#include "rewrite/fold.h"
#include "rewrite/loops.h"
#include "rewrite/retype.h"
#include "rewrite/sequences.h"
#include "rules/bounding.h"
#include "rules/conditionals.h"
#include "rules/decomposing.h"
#include "rules/shape_flow.h"
#include "rules/webs.h"

namespace trtmend {
namespace {

/// The node itself, or the nearest around it.
Node* nearest(std::string_view op, Node* node) {
    while (node != nullptr && !node->is(op)) node = node->graph->owner;
    return node;
}

Outcome first_of(std::initializer_list<Strategy> strategies, Workshop& shop, const Fault& fault) {
    for (const Strategy strategy : strategies) {
        if (Outcome outcome = strategy(shop, fault); outcome.is_done) return outcome;
    }
    return declined();
}

Outcome fold_operands(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    size_t count = 0;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
        const Value* input = node.input(i);
        const auto tensor = input != nullptr && !input->constant() ? fold(*input, shop.facts) : std::nullopt;
        if (tensor) node.set_input(i, Emitter(node).constant(*tensor));
        count += tensor ? 1 : 0;
    }
    return count > 0 ? repaired("replaces its constant operands by their values") : declined();
}

Outcome fold_constants(Workshop& shop, const Fault& fault) { return first_of({fold_node, fold_operands}, shop, fault); }

Outcome restate_sizes(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    std::vector<std::pair<size_t, Value*>> restated;
    for (const size_t index : size_operands(node)) {
        const Value* input = node.input(index);
        const Facts& facts = shop.facts[input];
        const auto exprs = facts.integers();
        const auto is_from_data = [](const Expr& expr) { return expr.origin() == Origin::Data; };
        if (!exprs || facts.rank() > 1 || input->constant() || std::ranges::any_of(*exprs, is_from_data)) continue;
        restated.emplace_back(index, Emitter(node).restate(facts));
    }
    for (const auto& [index, value] : restated) node.set_input(index, value);
    return restated.empty() ? declined() : repaired("computes its sizes directly from those of the inputs");
}

Outcome gather_moving_slice(Workshop& shop, const Fault& fault) {
    const auto moves = [&](size_t index) { return shop.facts[fault.node->input(index)].origin == Origin::Data; };
    return std::ranges::any_of(size_operands(*fault.node), moves) ? slice_to_gather(shop, fault) : declined();
}

/// A limit that one release is known to have may live on in another.
Outcome repair_as_for_other_releases(Workshop& shop, const Fault& fault) {
    const Target stricter = shop.target.together_with(Target::portable()).together_with(Target(Release::rtx()));
    std::vector<Node*> nodes = all_nodes(shop.model.graph);
    std::erase_if(nodes, [&](const Node* node) { return !shop.facts.knows(*node); });
    Workshop elsewhere{shop.model, stricter, shop.facts, shop.budget, shop.bounds};
    for (const Rule* rule : shop.rules) {
        Faults faults;
        rule->detect({shop.model, stricter, nodes, shop.facts, shop.facts}, faults);
        for (const Fault& known : faults) {
            if (known.severity != Severity::Error ||
                (known.node != fault.node && std::ranges::count(known.chain, fault.node) == 0))
                continue;
            for (const Strategy strategy : rule->strategies) {
                Outcome outcome = strategy(elsewhere, known);
                if (!outcome.is_done) continue;
                outcome.text = fmt::format("as {} does for other releases, {}", rule->code, outcome.text);
                outcome.outdates_facts = true;
                outcome.is_always_right = false;
                return outcome;
            }
        }
    }
    return declined();
}

Outcome widen_integers(Workshop& shop, const Fault& fault) {
    Values values = fault.node->inputs();
    values.insert(values.end(), fault.node->outputs().begin(), fault.node->outputs().end());
    for (Value* value : values) {
        const DataType type = shop.facts[value].type;
        if (!is_integer(type) || type == DataType::Int32 || type == DataType::Int64) continue;
        if (is_plain_data(Web::around(*value, shop.facts))) return widen_integer_type(shop, {.value = value});
    }
    return declined();
}

Outcome dissolve_sequence(Workshop& shop, const Fault& fault) {
    std::vector<Node*> open{fault.node};
    for (size_t i = 0; i < open.size(); ++i) {
        Node& node = *open[i];
        if (node.domain.empty() && is_one_of(node.op, {"SequenceAt", "SequenceLength", "ConcatFromSequence"}) &&
            !read_without_sequence(node, shop.facts))
            return {true, "computes what is read from the sequence from the tensors that went into it", true};
        for (const Value* output : node.outputs()) {
            for (const Use& use : shop.facts[output].is_sequence ? output->uses : std::vector<Use>{}) {
                if (std::ranges::count(open, use.node) == 0) open.push_back(use.node);
            }
        }
    }
    return declined();
}

Outcome sort_in_parts(Workshop& shop, const Fault& fault) {
    return shrink_top_k(shop, {.node = fault.node, .operand = 1});
}

Outcome bound_sizes(Workshop& shop, const Fault& fault) {
    return may_yield_to_bounds(fault, shop.facts) ? lower_to_bounds(shop, {fault}) : declined();
}

Outcome remove_if(Workshop& shop, const Fault& fault) {
    Outcome outcome = first_of({inline_decided_if, inline_only_working_branch, merge_branches, select_with_where}, shop,
                               {nearest("If", fault.node)});
    outcome.outdates_facts = true;
    return outcome;
}

Outcome even_out_if(Workshop& shop, const Fault& fault) {
    return fault.node->is("If") ? first_of({sink_into_branches, pad_branches}, shop, fault) : declined();
}

Outcome unroll_loop(Workshop& shop, const Fault& fault) {
    Node* loop = nearest("Loop", fault.node);
    if (loop == nullptr) return declined();
    auto trips = exact_trips(*loop, shop.facts);
    if (!trips) trips = solve_trips(*loop, shop.facts);
    if (!trips) return declined();
    const size_t home = loop->subgraph("body").home;
    return reshaped_unless(trips->is_constant() ? unroll(*loop, *trips, shop.budget)
                                                : unroll_to_bound(*loop, *trips, shop.facts, shop.budget),
                           "unrolls the Loop", {home});
}

Outcome count_loop(Workshop& shop, const Fault& fault) {
    Node* loop = nearest("Loop", fault.node);
    if (loop == nullptr) return declined();
    const size_t home = loop->subgraph("body").home;
    if (!append_by_scan_outputs(*loop, shop.facts, shop.bounds))
        return {true, "collects what the Loop appends as a scan output", true, {home}};
    if (never_stops_early(*loop, shop.facts)) return declined();
    if (const auto trips = solve_trips(*loop, shop.facts)) {
        set_trips(*loop, *trips);
        return {true, "gives the Loop the trip count that follows from its condition", true, {home}};
    }
    return reshaped_unless(run_to_bound(*loop, shop.facts, shop.bounds), "runs the Loop up to a bound", {home});
}

Outcome cut_fusion(Workshop& shop, const Fault& fault) {
    Value* result = fault.node->output();
    if (result == nullptr || result->is_output() || !can_expose(*result, shop.facts) || !shop.facts[result].shape ||
        shop.facts[result].origin != Origin::Data || shop.facts[result].shape_origin() == Origin::Data)
        return declined();
    expose(*result, shop.facts);
    return {.is_done = true,
            .text = fmt::format("makes '{}' an output, so that TensorRT cannot fuse across it", result->name),
            .is_always_right = true};
}

}  // namespace

const std::vector<Remedy>& all_remedies() {
    static const std::vector<Remedy> remedies{
        {"fold", fold_constants},
        {"other-releases", repair_as_for_other_releases, true},
        {"sequence", dissolve_sequence, true},
        {"widen", widen_integers},
        {"gather", gather_moving_slice},
        {"restate", restate_sizes},
        {"state-channels", state_channels},
        {"sort-in-parts", sort_in_parts},
        {"decompose", use_plainer_operators, true},
        {"remove-if", remove_if},
        {"even-if", even_out_if},
        {"bound", bound_sizes, true},
        {"count", count_loop},
        {"unroll", unroll_loop},
        {"cut-fusion", cut_fusion, false, false},
    };
    return remedies;
}

bool has_repair(const Rule& rule) {
    return !rule.strategies.empty() || rule.yields_to_bounds || &rule == &rule_of_remedies();
}

const Rule& rule_of_remedies() { return *find_rule("builder-refusal"); }

}  // namespace trtmend
