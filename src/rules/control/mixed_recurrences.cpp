#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rewrite/opset.h"
#include "rules/decomposing.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

/// TensorRT-RTX unrolls a layer of up to this many steps.
constexpr int64_t longest_unrolled = 8;
constexpr size_t lengths_operand = 4;

/// Of a layer that runs forwards over whole sequences.
std::optional<Expr> steps_of(const Node& node, const Analysis& facts) {
    const Facts& sequence = facts[node.input(0)];
    if (!is_recurrent(node) || node.text("direction", "forward") != "forward" || node.integer("layout", 0) != 0 ||
        node.input(lengths_operand) != nullptr || sequence.rank() != 3)
        return std::nullopt;
    return sequence.shape.value().front();
}

void detect_mixed_recurrences(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("loop/no-dynamic-recurrence-after-fixed");
    if (limit == nullptr) return;
    const auto& nodes = in.model.graph.nodes;
    const auto first = std::ranges::find_if(nodes, [](const Node* node) { return is_recurrent(*node); });
    if (first == nodes.end()) return;
    const auto fixed = steps_of(**first, in.facts);
    if (!fixed || fixed->constant().value_or(0) <= longest_unrolled) return;
    const auto later = std::ranges::find_if(nodes, [&](const Node* node) {
        const auto steps = steps_of(*node, in.facts);
        return steps && !steps->is_constant();
    });
    if (later == nodes.end()) return;
    faults.push_back(
        {*first, fmt::format("it has a fixed number of steps, and {} a dynamic one", describe(**later)), limit});
}

Outcome state_lengths(RepairContext& context, const Fault& fault) {
    if (context.model.opset() < opset_of_repairs) return use_opset_of_repairs(context);
    Node& node = *fault.node;
    const Shape& shape = context.facts[node.input(0)].shape.value();
    Emitter e(node);
    node.set_input(lengths_operand, e.expand_to(e.cast(e.compute(shape[0]), DataType::Int32), {shape[1]}));
    return repaired("states that each sequence has all the steps");
}

}  // namespace

Rule mixed_recurrences_rule() {
    return {
        .code = "TM317",
        .name = "mixed-recurrences",
        .title = "The target cannot build a recurrent layer of dynamic length behind one of fixed length",
        .problem =
            "TensorRT-RTX fails if a model's first recurrent layer runs forwards over a fixed number of steps, and a "
            "later one over a dynamic number. Dual-path models for speech do that, within chunks and across them.",
        .repair = "The first layer gets the optional input sequence_lens, which changes no result.",
        .advice = "Give one fixed size with --shapes.",
        .detect = detect_mixed_recurrences,
        .strategies = {state_lengths},
    };
}

}  // namespace trtmend
