#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    for (Node* node : in.nodes) {
        if (!node->is("QuantizeLinear") && !node->is("DequantizeLinear")) continue;
        const Facts& zero_point = in.facts[node->input(2)];
        const DataType type = in.facts[node->is("QuantizeLinear") ? node->output() : node->input(0)].type;
        if (is_integer(zero_point.type) && !zero_point.range.within(Range::of(0.0))) {
            faults.push_back({node, "its zero point is not 0", in.limit("asymmetric-quantization")});
        } else if (const Limit* limit = in.limit("quantized-type", name_of(type))) {
            faults.push_back({node, "it quantizes to " + name_of(type), limit});
        }
    }
}

}  // namespace

Rule quantization_rule() {
    return {
        .code = "TM406",
        .name = "quantization",
        .title = "The target lacks this kind of quantization",
        .problem = "TensorRT quantizes symmetrically, with a zero point of 0, and not to uint8 or int32.",
        .advice = "Quantize again with symmetric int8 activations and weights, and leave biases in float.",
        .detect = detect,
    };
}

}  // namespace trtmend
