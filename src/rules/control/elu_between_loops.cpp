#include <ranges>

#include "ir/walk.h"
#include "rewrite/scheduling.h"
#include "rules/decomposing.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect_elu_between_loops(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("loop/no-elu-between");
    if (limit == nullptr || std::ranges::none_of(in.nodes, [](const Node* node) { return node->is("Elu"); })) return;
    const auto loop_behind = loops_behind(in.model.graph);
    ValueSet reaching_a_loop(in.model);
    const auto reaches_a_loop = [&](const Value* value) { return reaching_a_loop.contains(value); };
    for (const Node* node : in.model.graph.nodes | std::views::reverse) {
        if (!runs_as_loop(*node) && std::ranges::none_of(node->outputs(), reaches_a_loop)) continue;
        for (const Value* input : values_read_by(*node)) {
            if (input != nullptr) reaching_a_loop.insert(*input);
        }
    }
    std::vector<Node*> elus;
    std::ranges::copy_if(in.model.graph.nodes, std::back_inserter(elus),
                         [&](const Node* node) { return node->is("Elu") && loop_behind.contains(node->input(0)); });
    if (std::ranges::none_of(elus, [&](const Node* node) { return reaches_a_loop(node->output()); })) return;
    for (Node* node : elus) {
        const std::string loop = describe(*loop_behind.at(node->input(0)));
        faults.push_back({node,
                          reaches_a_loop(node->output())
                              ? fmt::format("it follows {}, and another loop reads what it computes", loop)
                              : fmt::format("it follows {}, in a model that has an Elu between two loops", loop),
                          limit});
    }
}

}  // namespace

Rule elu_between_loops_rule() {
    return {
        .code = "TM316",
        .name = "elu-between-loops",
        .title = "The target cannot build an Elu between two loops",
        .problem =
            "TensorRT-RTX fails on an Elu that lies on a path from one Loop or recurrent layer to another, as in the "
            "audio codec EnCodec. It can then fail on those behind the last loop too.",
        .repair = "Each Elu behind a loop is written with Exp and Where.",
        .advice = "Use Celu, which is the same function where alpha is 1, and export again.",
        .detect = detect_elu_between_loops,
        .strategies = {use_plainer_operators},
    };
}

}  // namespace trtmend
