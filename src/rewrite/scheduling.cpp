#include "rewrite/scheduling.h"

#include <algorithm>

#include "ir/walk.h"
#include "rewrite/emitter.h"

namespace trtmend {
namespace {

bool is_float_data(const Value* value, const Analysis& facts) {
    const Facts& known = facts[value];
    return value != nullptr && known.origin == Origin::Data && !known.is_sequence &&
           (known.type == DataType::Float || known.type == DataType::Float16);
}

/// A condition that is never true, which a compiler cannot know. So all of `x` is computed before its readers start.
Value* false_after(Emitter& e, Value* x, DataType type) {
    return e.is_less(e.op("ReduceSum", {e.op("Abs", {x})}, {{"keepdims", int64_t{0}}}), e.real(0, type));
}

/// The operand from which the node makes a size that depends on data, if it is the first to have one.
std::optional<size_t> operand_behind_size(const Node& node, const Analysis& facts) {
    const auto has_such_size = [&](const Value* value) { return facts[value].shape_origin() == Origin::Data; };
    if (!node.subgraphs().empty() || std::ranges::none_of(node.outputs(), has_such_size) ||
        std::ranges::any_of(node.inputs(), has_such_size))
        return std::nullopt;
    for (const size_t index : size_operands(node)) {
        if (facts[node.input(index)].origin == Origin::Data) return index;
    }
    return node.input(0) != nullptr ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace

bool runs_as_loop(const Node& node) { return is_recurrent(node) || node.is("Loop") || node.is("Scan"); }

std::map<const Value*, const Node*> loops_behind(const Graph& graph) {
    std::map<const Value*, const Node*> behind;
    for (const Node* node : graph.nodes) {
        const Node* loop = runs_as_loop(*node) ? node : nullptr;
        if (loop == nullptr && (behind.empty() || node->is("Shape") || node->is("Size"))) continue;
        for (const Value* input : values_read_by(*node)) {
            if (loop == nullptr && behind.contains(input)) loop = behind[input];
        }
        if (loop == nullptr) continue;
        for (const Value* output : node->outputs()) behind[output] = loop;
    }
    return behind;
}

bool add_fusion_barrier(Node& node, const Analysis& facts) {
    bool has_changed = false;
    for (Value* result : Values(node.outputs())) {
        if (!is_float_data(result, facts) || result->is_output()) continue;
        Value* x = Emitter::detach_output(node, result->output_index());
        Emitter e = Emitter::after(node);
        e.replace(*result, e.where(false_after(e, x, facts[result].type), e.op("Neg", {x}), x));
        has_changed = true;
    }
    return has_changed;
}

bool compute_before_data_dependent_size(Node& node, const Analysis& facts) {
    const auto result =
        std::ranges::find_if(node.outputs(), [&](const Value* one) { return is_float_data(one, facts); });
    if (result == node.outputs().end() || node.graph->owner != nullptr) return false;
    const std::set<const Value*> needed = ancestors_of(**result);
    const auto is_own = [&](const Value* value) { return value->producer == &node; };
    for (Node* other : node.graph->nodes) {
        const auto index = operand_behind_size(*other, facts);
        if (!index || std::ranges::any_of(other->outputs(), [&](const Value* one) { return needed.contains(one); }))
            continue;
        Value* operand = other->input(*index);
        const DataType type = facts[operand].type;
        if (std::ranges::any_of(ancestors_of(*operand), is_own) || (type != DataType::Bool && !is_numeric(type)))
            continue;
        Emitter e(*other);
        Value* never = false_after(e, *result, facts[*result].type);
        other->set_input(
            *index, type == DataType::Bool ? e.either(never, operand) : e.where(never, e.scalar(type, 0), operand));
        sort_nodes(*node.graph);
        return true;
    }
    return false;
}

}  // namespace trtmend
