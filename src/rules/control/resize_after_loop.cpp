#include "rewrite/scheduling.h"
#include "rules/decomposing.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect_resize_after_loop(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("loop/no-dynamic-resize-after");
    if (limit == nullptr) return;
    const auto loop_behind = loops_behind(in.model.graph);
    for (Node* node : in.model.graph.nodes) {
        if (node->is("Resize") && loop_behind.contains(node->input(0)) && !in.facts[node->input(0)].static_shape()) {
            faults.push_back(
                {node, fmt::format("it has a dynamic shape, and follows {}", describe(*loop_behind.at(node->input(0)))),
                 limit});
        }
    }
}

}  // namespace

Rule resize_after_loop_rule() {
    return {
        .code = "TM315",
        .name = "resize-after-loop",
        .title = "The target cannot build a Resize of dynamic shape behind a loop",
        .problem = "TensorRT-RTX fails on such a Resize if its input is computed from a Loop or a recurrent layer.",
        .repair = "The node becomes a Gather and a weighted sum for each axis.",
        .advice = "Give one fixed size with --shapes.",
        .detect = detect_resize_after_loop,
        .strategies = {use_plainer_operators},
        .falls_back_to_padding = true,
    };
}

}  // namespace trtmend
