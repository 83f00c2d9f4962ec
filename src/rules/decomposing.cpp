#include "rules/decomposing.h"

#include <algorithm>

#include "decompose/decompose.h"
#include "rewrite/opset.h"

namespace trtmend {

Outcome use_opset_of_repairs(Workshop& shop) {
    if (const Refusal refusal = raise_to_opset_of_repairs(shop.model, shop.facts)) return declined(*refusal);
    return {true, "rewrites the model in opset 11, which its repair needs", true};
}

Outcome use_plainer_operators(Workshop& shop, const Fault& fault) {
    Node* node = fault.blamed();
    if (node == nullptr) return declined();
    if (shop.model.opset() < opset_of_repairs && can_decompose(qualified_op(*node))) return use_opset_of_repairs(shop);
    const bool is_quantized = contains(node->op, "uantize") || contains(node->op, "Integer") ||
                              node->op.starts_with("QLinear") || node->op == "QGemm";
    const size_t first_new = shop.model.node_count();
    if (const Refusal refusal = decompose(*node, shop.facts, shop.target)) return declined(*refusal);
    if (!is_quantized) return repaired("computes the same with plainer operators");
    const auto is_new_quantizer = [&](const Node* one) { return one->id >= first_new && one->is("QuantizeLinear"); };
    return repaired(std::ranges::any_of(all_nodes(shop.model.graph), is_new_quantizer)
                        ? "puts the float operator between quantizers, which the target runs in INT8"
                        : "computes the same numbers in float, so the speed and the size of INT8 are lost here");
}

}  // namespace trtmend
