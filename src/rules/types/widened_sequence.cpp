#include "base/text.h"
#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

/// The operand, if the builder sees in this node no more than another layout of it.
const Value* rearranged_by(const Node& node, const Analysis& facts) {
    const auto is_one = [&](const Value* x) { return facts[x].range.lo == 1 && facts[x].range.hi == 1; };
    const bool converts_nothing = node.is("Cast") && facts[node.input(0)].type == DataType::Float;
    if (is_view(node) || converts_nothing || is_one_of(qualified_op(node), {"Dropout", "Expand", "Transpose"}))
        return node.input(0);
    if ((node.is("Mul") || node.is("Div")) && is_one(node.input(1))) return node.input(0);
    return node.is("Mul") && is_one(node.input(0)) ? node.input(1) : nullptr;
}

bool is_widened(const Value* value, const Analysis& facts) {
    while (value->producer != nullptr) {
        const Node& maker = *value->producer;
        value = rearranged_by(maker, facts);
        if (value != nullptr) continue;
        const DataType from = facts[maker.input(0)].type;
        return maker.is("Cast") && (from == DataType::Float16 || from == DataType::BFloat16);
    }
    return false;
}

void detect_widened_sequence(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("widened-sequence");
    if (limit == nullptr) return;
    for (Node* node : in.nodes) {
        if (is_recurrent(*node) && node->text("direction", "forward") == "forward" &&
            in.facts[node->input(0)].type == DataType::Float && is_widened(node->input(0), in.facts))
            faults.push_back({node, "its sequence comes straight from a Cast of 16-bit floats", limit});
    }
}

Outcome part_from_cast(RepairContext& /*context*/, const Fault& fault) {
    Node& node = *fault.node;
    node.set_input(0, Emitter(node).op("Max", {node.input(0), node.input(0)}));
    return repaired("puts Max(x, x) between them");
}

}  // namespace

Rule widened_sequence_rule() {
    return {
        .code = "TM407",
        .name = "widened-sequence",
        .title = "A recurrence reads a sequence that was cast from FP16 or BF16",
        .problem =
            "TensorRT-RTX's builder takes the whole sequence for one step of it, if nothing but changes of layout lie "
            "between such a Cast and a forward LSTM, GRU or RNN in FP32.",
        .repair = "The sequence goes through Max(x, x), which changes no value and which the builder keeps.",
        .advice = "Compute the layer before the recurrence in FP32, and export again.",
        .detect = detect_widened_sequence,
        .strategies = {part_from_cast},
    };
}

}  // namespace trtmend
