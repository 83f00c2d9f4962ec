#include "io/libonnx.h"
#include "rewrite/decompositions.h"
#include "rewrite/sequences.h"
#include "rules/bounding.h"
#include "rules/rule_list.h"
#include "rules/shape_flow.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    for (Node* node : in.nodes) {
        const std::string name = node->domain.empty() ? node->op : node->domain + "." + node->op;
        const Limit* dynamic =
            in.unconditional[node->input(0)].static_shape() ? nullptr : in.limit("dynamic-shape", name);
        if (dynamic != nullptr) faults.push_back({node, "the target imports it only for a static shape", dynamic});
        if (dynamic != nullptr || in.target.imports(name)) continue;
        const Limit* specific = in.limit("unknown-operator", name);
        faults.push_back(
            {node,
             libonnx::is_standard(*node)
                 ? "the target has no importer for " + name
                 : name + " is not a standard ONNX operator, so the target looks for a plugin of that name",
             specific != nullptr ? specific : in.limit("unknown-operator")});
    }
}

Outcome decompose(Workshop& shop, const Fault& fault) {
    const Decomposition decomposition = decomposition_of(*fault.node);
    if (decomposition == nullptr) return declined();
    Emitter e(*fault.node);
    replace_node(*fault.node, {decomposition(e, *fault.node, shop.facts)});
    return repaired("computes the same with plainer operators");
}

Outcome do_without_sequence(Workshop& shop, const Fault& fault) {
    if (!fault.node->domain.empty() ||
        !is_one_of(fault.node->op, {"SequenceAt", "SequenceLength", "ConcatFromSequence"}))
        return declined();
    return reshaped_unless(read_without_sequence(*fault.node, shop.facts),
                           "computes it from the tensors that went into the sequence");
}

}  // namespace

Rule unsupported_operator_rule() {
    return {
        .code = "TM101",
        .name = "unsupported-operator",
        .title = "The target has no importer for an operator",
        .problem =
            "TensorRT's parser knows a fixed set of operators, which grows with each release. It takes any other for a "
            "plugin.",
        .repair =
            "A node whose result is constant is replaced by that result. Compress, CumSum, EyeLike, GatherElements, "
            "GatherND, GreaterOrEqual, LessOrEqual, RoiAlign and the scatters are written with plainer operators. A "
            "sequence that is a fixed list, or is only appended to, gives way to its tensors. NonZero, "
            "NonMaxSuppression and Unique become a bound and a count, as for TM203.",
        .advice =
            "Export the model without this operator, or load a plugin that provides it: 'trtmend build "
            "--plugins=LIBRARY'.",
        .detect = detect,
        .strategies = {fold_node, decompose, do_without_sequence},
        .yields_to_bounds = true,
    };
}

}  // namespace trtmend
