#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    if (in.target.nms() == NmsChoice::Auto) return;
    for (Node* node : in.nodes) {
        if (node->is("NonMaxSuppression"))
            faults.push_back({.node = node, .summary = "--nms asks for another form", .severity = Severity::Warning});
    }
}

}  // namespace

Rule nms_by_choice_rule() {
    return {
        .code = "TM115",
        .name = "nms-by-choice",
        .title = "--nms asks to replace a NonMaxSuppression",
        .problem = "With `--nms plain` or `--nms plugin`, the node is replaced even where the target could run it.",
        .repair =
            "It is computed in plain operators, as for TM203, or by [a plugin](padded-outputs.md#nms) where one is "
            "asked for and fits.",
        .advice = "Give a profile, so that the number of boxes has a bound; or drop --nms.",
        .detect = detect,
        .yields_to_bounds = true,
    };
}

}  // namespace trtmend
