#include <algorithm>

#include "ir/walk.h"
#include "rewrite/branches.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"

namespace trtmend {

Refusal flatten_to_where(Node& if_node, const Analysis& facts) {
    for (const Graph* branch : if_node.subgraphs()) {
        for (const Node* node : all_nodes(*branch)) {
            if (facts.validity(*node) != Validity::Safe)
                return describe(*node) + " might fail if it ran when its branch is not taken";
        }
    }
    std::vector<DataType> types;
    for (size_t i = 0; i < if_node.outputs().size(); ++i) {
        const Facts& a = facts[if_node.branch(true).outputs[i]];
        const Facts& b = facts[if_node.branch(false).outputs[i]];
        if (!a.shape || a.shape != b.shape) return "its branches are not known to have the same shape";
        types.push_back(a.type);
    }

    const Values if_true = hoist_branch(if_node, true);
    const Values if_false = hoist_branch(if_node, false);
    Emitter e(if_node);
    Value* condition = facts[if_node.input(0)].rank() == 0 ? if_node.input(0) : e.to_scalar(if_node.input(0));
    Values chosen;
    for (size_t i = 0; i < types.size(); ++i) {
        chosen.push_back(types[i] == DataType::Bool ? e.choose_bool(condition, if_true[i], if_false[i])
                                                    : e.where(condition, if_true[i], if_false[i]));
    }
    replace_node(if_node, chosen);
    return std::nullopt;
}

}  // namespace trtmend
