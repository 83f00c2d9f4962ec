#include "precision/loop_results.h"

#include <algorithm>

#include "base/text.h"
#include "ir/walk.h"
#include "rewrite/expose.h"

namespace trtmend {
namespace {

/// TensorRT 8's parser writes each of these as one.
bool runs_a_loop(const Node* node) {
    const auto has_one = [](const Graph* graph) { return std::ranges::any_of(graph->nodes, runs_a_loop); };
    return is_one_of(qualified_op(*node), {"CumSum", "GRU", "LSTM", "Loop", "RNN", "Scan"}) ||
           std::ranges::any_of(node->subgraphs(), has_one);
}

}  // namespace

std::vector<std::string> inner_loop_results(const Model& model) {
    const Analysis facts(model);
    std::vector<std::string> names;
    for (const Node* node : model.graph.nodes) {
        if (!runs_a_loop(node)) continue;
        Values floats = node->outputs();
        std::erase_if(floats, [&](const Value* result) {
            return result == nullptr || facts[result].type != DataType::Float || !can_expose(*result, facts);
        });
        if (!floats.empty() && std::ranges::none_of(floats, &Value::is_output)) names.push_back(floats[0]->name);
    }
    return names;
}

}  // namespace trtmend
