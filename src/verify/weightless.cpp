#include "verify/weightless.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "io/model_encoder.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "verify/instrument.h"

namespace trtmend {
namespace {

constexpr size_t smallest_large_weight = 1 << 16;
constexpr size_t compared_at_once = 8 << 20;

bool has_large_weights(const Node& node) {
    return node.subgraphs().empty() && std::ranges::any_of(node.inputs(), [](const Value* input) {
               const auto tensor = input != nullptr ? input->constant() : std::nullopt;
               return tensor && tensor->bytes.view.size() >= smallest_large_weight;
           });
}

bool is_same_operand(const Value* a, const Value* b) {
    if (a == nullptr || b == nullptr) return a == b;
    const auto x = a->constant();
    const auto y = b->constant();
    if (!x || !y) return !x && !y;
    if (x->type != y->type || x->dims != y->dims || x->strings != y->strings) return false;
    for (size_t at = 0; at < x->bytes.view.size(); at += compared_at_once) {
        const std::string_view one = x->bytes.view.substr(at, compared_at_once);
        const std::string_view other = y->bytes.view.substr(at, compared_at_once);
        if (one != other) return false;
        let_go_of(one);
        let_go_of(other);
    }
    return true;
}

/// Noise needs the result's shape, from something other than the node itself.
bool can_cut(const Node& node, const Analysis& facts) {
    const Facts& result = facts[node.output()];
    const auto is_own = [&](const Expr& size) {
        return std::ranges::any_of(size.symbols(),
                                   [&](const Symbol* symbol) { return symbol->source->producer == &node; });
    };
    return node.outputs().size() == 1 && is_float(result.type) && result.shape && !result.shape->empty() &&
           std::ranges::none_of(*result.shape, is_own);
}

void cut(Node& node, const Analysis& facts) {
    Emitter e(node);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
        if (node.input(i) == nullptr || node.input(i)->constant()) continue;
        Value* copy = e.op("Identity", {node.input(i)});
        copy->name = fmt::format("input {} of {} '{}'", i, node.op, node.output()->name);
        node.graph->outputs.push_back(copy);
    }
    const Facts& result = facts[node.output()];
    Value* noise = e.op("RandomUniformLike", {e.expand_to(e.real(0), result.shape.value())},
                        {{"low", -1.0F}, {"high", 1.0F}, {stream_attribute, stream_for(node.output()->name)}});
    replace_node(node, {e.cast(noise, result.type)});
}

/// Leaves every subgraph, so that their ids stay those of the user's file.
void drop_unused_weights(Graph& graph) {
    const auto is_orphan = [](const Value* value) { return value->initializer && !is_used(value); };
    std::erase_if(graph.initializers, is_orphan);
    std::erase_if(graph.inputs, is_orphan);
    for (Node* node : std::vector(graph.nodes.begin(), graph.nodes.end())) {
        if (node->is("Constant") && !is_used(node->output())) graph.remove(*node);
    }
    finish_editing(*graph.model);
}

}  // namespace

size_t memory_to_run(const Model& model) {
    // External data is mapped. The model's own file is parsed, and then copied.
    const size_t bytes = bytes_on_disk(model) + fs::file_size(model.source_files.at(0));
    return bytes + bytes / 4;
}

size_t cut_shared_weights(Model& original, Model& repaired) {
    std::unordered_map<std::string, Node*> by_result;
    for (Node* node : repaired.graph.nodes) {
        if (node->output() != nullptr && has_large_weights(*node)) by_result[node->output()->name] = node;
    }
    const Analysis before(original);
    const Analysis after(repaired);
    size_t count = 0;
    for (Node* node : std::vector(original.graph.nodes.begin(), original.graph.nodes.end())) {
        const auto found = node->output() != nullptr ? by_result.find(node->output()->name) : by_result.end();
        if (found == by_result.end() || original.opset() != repaired.opset()) continue;
        Node& twin = *found->second;
        if (qualified_op(*node) != qualified_op(twin) ||
            encode_attributes(*node).flatten() != encode_attributes(twin).flatten() || !can_cut(*node, before) ||
            !can_cut(twin, after) || !std::ranges::equal(node->inputs(), twin.inputs(), is_same_operand))
            continue;
        cut(*node, before);
        cut(twin, after);
        ++count;
    }
    drop_unused_weights(original.graph);
    drop_unused_weights(repaired.graph);
    return count;
}

}  // namespace trtmend
