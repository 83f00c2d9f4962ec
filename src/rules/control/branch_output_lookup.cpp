#include <algorithm>

#include "rewrite/emitter.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

/// The values that the parser would take for the branch's outputs, in the order in which it would take them.
Values outputs_as_guessed(const Graph& branch) {
    Values guessed;
    for (const Node* node : all_nodes(branch)) {
        for (Value* value : node->outputs()) {
            // Weights make no layer, unless they leave the branch.
            if (value == nullptr || (node->is("Constant") && !value->is_output())) continue;
            if (std::ranges::any_of(branch.outputs,
                                    [&](const Value* output) { return value->name.starts_with(output->name); }))
                guessed.push_back(value);
        }
    }
    return guessed;
}

void detect(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("if/guesses-branch-outputs");
    for (Node* node : in.nodes) {
        if (limit == nullptr || !node->is("If") || node->input(0)->constant()) continue;
        for (const Graph* branch : node->subgraphs()) {
            const Values guessed = outputs_as_guessed(*branch);
            const auto is_read = [](const Value* output) { return !output->uses.empty(); };
            if (std::ranges::any_of(branch->outputs, is_read)) {
                faults.push_back({node,
                                  "a branch goes on computing with one of its outputs, which the target then overlooks",
                                  limit});
                break;
            }
            if (guessed == branch->outputs) continue;
            const auto impostor = std::ranges::find_if(
                guessed, [&](const Value* value) { return std::ranges::count(branch->outputs, value) == 0; });
            faults.push_back(
                {node,
                 impostor != guessed.end()
                     ? fmt::format("the target would take '{}' for an output of its branch", (*impostor)->name)
                     : "a branch does not compute its outputs in the order in which it returns them",
                 limit});
            break;
        }
    }
}

Outcome copy_outputs_at_end(Workshop& /*shop*/, const Fault& fault) {
    Outcome outcome{true, "ends each branch with a copy of every output, in order and under a name of its own", true};
    for (Graph* branch : fault.node->subgraphs()) {
        Emitter e = Emitter::at_end(*branch);
        for (Value*& output : branch->outputs) {
            Node& copy = e.node("Identity", {output});
            copy.is_new = false;  // Or tidy() would merge it away.
            copy.output()->name = fmt::format("trtmend_branch_{}_output", copy.id);
            copy.output()->declared = output->declared;
            output = copy.output();
        }
        outcome.homes.push_back(branch->home);
    }
    return outcome;
}

}  // namespace

Rule branch_output_lookup_rule() {
    return {
        .code = "TM307",
        .name = "branch-output-lookup",
        .title = "The target mistakes which tensors a branch returns",
        .problem =
            "TensorRT 8's parser finds a branch's outputs among its layers, in their order, by the start of their "
            "names. With an output `keys`, it also takes `keys.3`. It then complains of unequal shapes, or silently "
            "returns the wrong tensor.",
        .repair = "Each branch ends in a copy of every output, in order, with a name that no other begins with.",
        .advice = "Rename the outputs of the branches.",
        .detect = detect,
        .strategies = {copy_outputs_at_end},
    };
}

}  // namespace trtmend
