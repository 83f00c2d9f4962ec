#include "rules/decomposing.h"

#include "decompose/decompose.h"
#include "rewrite/opset.h"

namespace trtmend {

Outcome use_opset_of_repairs(Workshop& shop) {
    return shop.rewrite_model([](Workshop& whole) -> Outcome {
        if (const Refusal refusal = raise_to_opset_of_repairs(whole.model, whole.facts)) return declined(*refusal);
        return {true, "rewrites the model in opset 11, which its repair needs", true};
    });
}

Outcome use_plainer_operators(Workshop& shop, const Fault& fault) {
    Node* node = fault.blamed();
    if (node == nullptr) return declined();
    // In that opset an Upsample is a Resize.
    if (shop.model.opset() < opset_of_repairs && (can_decompose(qualified_op(*node)) || node->is("Upsample")))
        return use_opset_of_repairs(shop);
    const Values outputs = node->outputs();
    if (const Refusal refusal = decompose(*node, shop.facts)) return declined(*refusal);
    if (!is_quantized(*node)) return repaired("computes the same with plainer operators");
    const Node* last = outputs[0] != nullptr ? source_of_copy(outputs[0])->producer : nullptr;
    return repaired(last != nullptr && last->is("QuantizeLinear")
                        ? "puts the float operator between quantizers, which the target runs in INT8"
                        : "computes the same numbers in float, so the speed and the size of INT8 are lost here");
}

}  // namespace trtmend
