#include "bound/prepare.h"

#include <algorithm>

#include "analysis/inference.h"
#include "base/text.h"
#include "bound/boxing.h"
#include "bound/step.h"
#include "decompose/decompose.h"
#include "ir/walk.h"
#include "rewrite/branches.h"
#include "rewrite/emitter.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

/// Like `Shape(boxes)[1]`: it follows from data along the graph's edges, and yet does not depend on data.
bool only_seems_to_be_data(const Value* value, const Analysis& facts) {
    const Facts& known = facts[value];
    if (value == nullptr || known.origin != Origin::Data || known.rank() > 1) return false;
    const auto exprs = known.integers();
    const auto is_from_data = [](const Expr& expr) { return expr.origin() == Origin::Data; };
    return known.constant() || (exprs && is_integer(known.type) && std::ranges::none_of(*exprs, is_from_data));
}

bool restate_static_values(const Model& model, const Analysis& facts, BoundLedger& ledger) {
    const auto passes_it_on = [&](const Use& use) {
        return use.node->outputs().size() == 1 && only_seems_to_be_data(use.node->output(), facts);
    };
    Values chosen;
    for (const Node* node : all_nodes(model.graph)) {
        std::ranges::copy_if(node->outputs(), std::back_inserter(chosen), [&](const Value* value) {
            return only_seems_to_be_data(value, facts) &&
                   (value->is_output() || !std::ranges::all_of(value->uses, passes_it_on)) &&
                   ledger.restated.insert(value->id).second;
        });
    }
    for (Value* value : chosen) {
        Emitter e = Emitter::after(*value->producer);
        e.replace(*value, e.restate(facts[value]));
    }
    return !chosen.empty();
}

bool is_involved(const Node& owner, const HiddenSizes& hidden) {
    return hidden.affects(owner) || std::ranges::any_of(owner.subgraphs(), [&](const Graph* inner) {
               return std::ranges::any_of(all_nodes(*inner), [&](const Node* node) { return hidden.affects(*node); });
           });
}

bool dissolve_ifs(const Model& model, const Analysis& facts, const HiddenSizes& hidden) {
    bool has_changed = false;
    for (Node* node : all_nodes(model.graph)) {
        if (node->graph == nullptr || !node->is("If") || !is_involved(*node, hidden)) continue;
        const auto taken = facts.decided_branch(*node);
        if (taken) inline_branch(*node, *taken);
        has_changed |= taken || !merge_equivalent_branches(*node, facts);
    }
    return has_changed;
}

/// How many leading rows of a value are ever used, if all its uses end in `[:k]`. Its size `rows` identifies the axis.
std::optional<int64_t> rows_in_demand(const Value& value, const Expr& rows, const Analysis& facts) {
    const auto& shape = facts[&value].shape;
    if (value.is_output() || !shape || std::ranges::count(*shape, rows) != 1) return std::nullopt;
    const size_t axis = std::ranges::find(*shape, rows) - shape->begin();
    int64_t most = 0;
    for (const auto& [node, index] : value.uses) {
        const auto is_constant = [&](const Value* operand) { return operand == nullptr || facts[operand].constant(); };
        if (index != 0 || !node->domain.empty() ||
            !std::all_of(node->inputs().begin() + 1, node->inputs().end(), is_constant))
            return std::nullopt;
        const auto parts =
            node->is("Slice") ? slice_axes(*node, facts).value_or(std::vector<SliceAxis>{}) : std::vector<SliceAxis>{};
        const auto cut = std::ranges::find(parts, axis, &SliceAxis::axis);
        if (cut != parts.end()) {
            const int64_t length = cut->length.bounds().hi;
            if (cut->start != 0 || cut->step != 1 || cut->length != min(rows, length)) return std::nullopt;
            most = std::max(most, length);
            continue;
        }
        const bool keeps_rows = !parts.empty() ||
                                is_one_of(node->op, {"Identity", "Cast", "Squeeze", "Unsqueeze", "Transpose"}) ||
                                (node->is("Reshape") && volume(*shape) == rows) ||
                                (node->is("Gather") && axis_of(*node, 0, shape->size()) != axis);
        const auto later = keeps_rows ? rows_in_demand(*node->output(), rows, facts) : std::nullopt;
        if (!later) return std::nullopt;
        most = std::max(most, *later);
    }
    return most;
}

/// torchvision asks for every box that survives, and then keeps the first hundred.
bool limit_suppressions(const Model& model, const Analysis& facts, const HiddenSizes& hidden) {
    bool has_changed = false;
    for (Node* node : all_nodes(model.graph)) {
        if (!node->is("NonMaxSuppression") || !hidden.pads(node->output())) continue;
        const auto most = facts[node->input(2)].constant();
        const Expr rows = known_shape(facts, node->output())[0];
        const auto demand = rows_in_demand(*node->output(), rows, facts);
        if (!most || !demand || *demand >= std::min(most->integer_at(0), rows.bounds().hi)) continue;
        node->set_input(2, Emitter(*node).ints({*demand}));
        has_changed = true;
    }
    return has_changed;
}

/// One at a time, since each changes the shapes inside and around it.
bool box_a_subgraph(const Model& model, const Analysis& facts, const HiddenSizes& hidden, BoundLedger& ledger) {
    for (Node* node : all_nodes(model.graph)) {
        if (node->is("If") && hidden.affects(*node) && !box_branch_outputs(*node, facts, ledger)) return true;
        if (!node->is("Loop")) continue;
        const size_t carried = carried_count(*node);
        for (size_t i = 0; i < node->outputs().size(); ++i) {
            if (!hidden.pads(node->output(i))) continue;
            if (i < carried && !box_carried_value(*node, i, facts, ledger)) return true;
            if (i >= carried && hidden.hides(known_shape(facts, node->output(i))[0]) &&
                !run_to_bound(*node, facts, ledger))
                return true;
        }
    }
    return false;
}

/// An operator without a padding rule may consist of plainer ones that have theirs.
bool decompose_unruled(const Model& model, const Analysis& facts, const HiddenSizes& hidden) {
    bool has_changed = false;
    for (Node* node : all_nodes(model.graph)) {
        if (facts.knows(*node) && hidden.affects(*node) && padding_rule_for(*node) == nullptr &&
            can_decompose(qualified_op(*node)) && opset_to_decompose(*node) <= model.opset())
            has_changed |= !decompose(*node, facts);
    }
    return has_changed;
}

}  // namespace

bool prepare_lowering(Model& model, const Analysis& facts, const HiddenSizes& hidden, BoundLedger& ledger) {
    bool has_changed = dissolve_ifs(model, facts, hidden);
    has_changed |= restate_static_values(model, facts, ledger);
    // One mask often selects from several tensors, whose sizes are known to agree only once they share its NonZero.
    has_changed |= merge_duplicates(model, selects_by_data);
    return has_changed || limit_suppressions(model, facts, hidden) || box_a_subgraph(model, facts, hidden, ledger) ||
           decompose_unruled(model, facts, hidden);
}

}  // namespace trtmend
