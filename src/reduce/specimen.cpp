#include "reduce/specimen.h"

#include <algorithm>

#include "analysis/interface.h"
#include "base/text.h"
#include "io/libonnx.h"
#include "io/model_encoder.h"
#include "ir/walk.h"
#include "rewrite/edit.h"

namespace trtmend {
namespace {

/// From this version on, an initializer need not be an input.
constexpr int64_t oldest_ir_version = 4;

/// Keeps the type and, if asked, the shape.
void strip(Declaration& declared, bool keeps_shape) {
    declared.other_fields.clear();
    if (declared.type != DataType::Undefined) declared.set(declared.type, keeps_shape ? declared.shape : std::nullopt);
}

void strip_inner_declarations(const Graph& graph) {
    const bool is_top = graph.owner == nullptr;
    for (Value* value : own_values(graph)) {
        const auto place = std::ranges::find(graph.inputs, value) - graph.inputs.begin();
        const bool is_loop_control = !is_top && graph.owner->is("Loop") && place < 2;
        const bool is_unknown = value->producer != nullptr && !libonnx::is_standard(*value->producer);
        strip(value->declared, (is_top && value->is_input()) || is_loop_control || is_unknown);
        if (!is_top || !value->is_input()) value->declared.encoded_type.clear();
    }
}

void declare(Value& value, const Facts& facts) {
    const DataType type = facts.type != DataType::Undefined ? facts.type : DataType::Float;
    if (facts.is_sequence) {
        value.declared = {.encoded_type = encode_sequence_type(type)};
        return;
    }
    value.declared.set(type);
    if (!facts.shape) return;
    value.declared.shape.emplace();
    for (const Expr& dim : *facts.shape) value.declared.shape->push_back({dim.constant()});
}

void drop_unread_values(Model& model) {
    for (Graph* graph : all_graphs(model.graph)) {
        std::erase_if(graph->initializers, std::not_fn(is_used));
        std::erase_if(graph->inputs, [&](const Value* input) {
            return input->initializer || (graph->owner == nullptr && !is_used(input));
        });
    }
}

}  // namespace

Specimen Specimen::of(const Model& model, const Profile& profile) {
    Specimen copy{std::make_unique<Model>(), profile};
    copy.model->ir_version = std::max(model.ir_version, oldest_ir_version);
    copy.model->opsets = model.opsets;
    Graph& graph = copy.model->graph;
    Cloner cloner;
    for (const Value* value : model.graph.initializers)
        cloner.values[value] = add_initializer(*copy.model, value->name, value->initializer.value());
    for (const Value* value : model.inputs()) {
        graph.inputs.push_back(cloner.values[value] = &graph.add_value(value->name));
        graph.inputs.back()->declared = value->declared;
    }
    for (const Node* node : model.graph.nodes) cloner.clone(*node, graph);
    for (Value* value : model.graph.outputs) graph.outputs.push_back(cloner[value]);
    for (const auto& [original, clone] : cloner.values) clone->declared = original->declared;
    for (Node* node : all_nodes(graph)) {
        node->doc.clear();
        node->metadata.clear();
        node->other_fields.clear();
    }
    for (const Graph* inner : all_graphs(graph)) strip_inner_declarations(*inner);
    return copy;
}

Analysis Specimen::analyse() const {
    // An axis that the profile happens to fix must stay dynamic, so the analysis does not see the profile.
    return Analysis(*model, {.tied_names = tied_dimension_names(*model, profile, {}), .trusts_declarations = true});
}

bool Specimen::settle() {
    Graph& graph = model->graph;
    for (Node* node : all_nodes(graph)) {
        if (std::ranges::any_of(node->outputs(), is_used) || node->graph == nullptr) continue;
        const auto result = std::ranges::find_if(node->outputs(), [](const Value* value) { return value != nullptr; });
        if (node->is("Constant")) {
            node->graph->remove(*node);
        } else if (node->graph == &graph && result != node->outputs().end()) {
            graph.outputs.push_back(*result);
        }
    }
    std::erase_if(graph.outputs, [](const Value* output) { return output->producer == nullptr; });
    drop_unread_values(*model);
    finish_editing(*model);
    std::erase_if(model->opsets, [&](const auto& entry) {
        return !entry.first.empty() && std::ranges::count(all_nodes(graph), entry.first, &Node::domain) == 0;
    });

    const Analysis facts(*model, {.trusts_declarations = true});
    for (const Graph* inner : all_graphs(graph)) {
        for (Value* value : inner->inputs) {
            if (inner != &graph && facts[value].is_sequence) declare(*value, facts[value]);
        }
        for (Value* value : inner->outputs) {
            if (inner == &graph || facts[value].is_sequence) declare(*value, facts[value]);
        }
    }
    const std::set<const Value*> shape_inputs = shape_tensor_inputs(*model, facts);
    Profile needed;
    for (const Value* input : graph.inputs) {
        const auto entry = profile.find(input->name);
        if (entry != profile.end() && (!entry->second.holds_values || shape_inputs.contains(input))) {
            needed.insert(*entry);
        } else if (shape_inputs.contains(input) && !has_dynamic_shape(*input)) {
            const size_t count = declared_size(*input);
            needed[input->name] = {Ints(count, 1), Ints(count, 1), Ints(count, 2), true};
        }
    }
    profile = std::move(needed);
    return !graph.outputs.empty();
}

std::optional<std::string> Specimen::flaw() const {
    if (analyse().validity(model->graph) == Validity::Fails) return "a node cannot run";
    const auto complaint = libonnx::checker_complaint(*model);
    // An output whose rank varies has no shape to declare.
    return complaint && !contains(*complaint, "Field 'shape' of 'type' is required") ? complaint : std::nullopt;
}

Value* add_initializer(Model& model, const std::string& name, const Tensor& tensor) {
    Value& value = model.graph.add_value(name);
    value.initializer = tensor;
    model.graph.initializers.push_back(&value);
    return &value;
}

}  // namespace trtmend
