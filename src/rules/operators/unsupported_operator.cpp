#include "io/libonnx.h"
#include "rules/rule_list.h"
#include "rules/shape_flow.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    for (Node* node : in.nodes) {
        const std::string name = node->domain.empty() ? node->op : node->domain + "." + node->op;
        if (in.target.imports(name)) continue;
        const Limit* specific = in.limit("unknown-operator", name);
        faults.push_back(
            {node,
             libonnx::is_standard(*node)
                 ? "the target has no importer for " + name
                 : name + " is not a standard ONNX operator, so the target looks for a plugin of that name",
             specific != nullptr ? specific : in.limit("unknown-operator")});
    }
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
        .repair = "A node whose result is constant is replaced by that result.",
        .advice =
            "Export the model without this operator, or load a plugin that provides it: 'trtmend build "
            "--plugins=LIBRARY'.",
        .detect = detect,
        .strategies = {fold_node},
    };
}

}  // namespace trtmend
