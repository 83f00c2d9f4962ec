#include <algorithm>

#include "rewrite/emitter.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("bool-cast-near-loop");
    const auto is_loop = [](const Node* node) { return node->is("Loop"); };
    // The compiler that takes a Loop also takes whatever it can around it.
    if (limit == nullptr || std::ranges::none_of(in.nodes, is_loop)) return;
    for (Node* node : in.nodes) {
        const Facts& result = in.facts[node->output()];
        const bool is_number =
            is_float(result.type) || result.type == DataType::Int32 || result.type == DataType::Int64;
        if (!node->is("Cast") || in.facts[node->input(0)].type != DataType::Bool || !is_number ||
            result.origin != Origin::Data)
            continue;
        faults.push_back(
            {.node = node,
             .summary = "it converts a bool in a model with a Loop, where the target may give more than 1 for true",
             .limit = limit,
             .severity = Severity::Warning});
    }
}

Outcome choose_one_or_zero(Workshop& shop, const Fault& fault) {
    Emitter e(*fault.node);
    const DataType type = shop.facts[fault.node->output()].type;
    replace_node(*fault.node, {e.where(fault.node->input(0), e.scalar(type, 1), e.scalar(type, 0))});
    return repaired("chooses between 1 and 0 with Where");
}

}  // namespace

Rule bool_cast_rule() {
    return {
        .code = "TM407",
        .name = "bool-cast",
        .title = "The target may convert true to another number than 1",
        .problem =
            "In and around a Loop, some builds of TensorRT 8.5 convert a true bool to 2 or more, so that a count of "
            "true entries comes out too high. Another build of the same model may be right.",
        .repair = "The Cast becomes a Where between 1 and 0.",
        .advice = "Use Where in place of the Cast, and export again.",
        .detect = detect,
        .strategies = {choose_one_or_zero},
    };
}

}  // namespace trtmend
