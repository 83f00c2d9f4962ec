#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    for (Node* node : in.model.graph.nodes) {
        if (in.facts.validity(*node) != Validity::Fails) continue;
        const char* scope =
            in.unconditional.validity(*node) == Validity::Fails ? "any input" : "any input in the profile";
        faults.push_back({.node = node,
                          .summary = fmt::format("it cannot run on {}: {}", scope, in.facts.failure(*node)),
                          .severity = Severity::Warning});
    }
}

}  // namespace

Rule failing_node_rule() {
    return {
        .code = "TM110",
        .name = "failing-node",
        .title = "A node's operands do not fit together",
        .problem =
            "The shapes that reach a node contradict each other, so no runtime can execute it. Usually the profile "
            "asks for sizes that the model was not exported for.",
        .advice = "Check the shape flags against the sizes used in the export.",
        .detect = detect,
    };
}

}  // namespace trtmend
