#include "rewrite/subgraphs.h"

#include <algorithm>
#include <unordered_set>

#include "ir/walk.h"
#include "rewrite/emitter.h"

namespace trtmend {
namespace {

Graph& add_subgraph(Node& owner, const std::string& key) {
    Graph& graph = owner.graph->model->add_graph(&owner);
    graph.name = "trtmend_" + key + std::to_string(graph.id);
    graph.home = owner.home;
    owner.set(key, &graph);
    return graph;
}

Value* new_value(Graph& graph, DataType type, std::optional<std::vector<DeclaredDim>> shape = std::nullopt) {
    Value& value = graph.add_value("trtmend_value_" + std::to_string(graph.model->value_count()));
    value.declared.set(type, std::move(shape));
    return &value;
}

/// An output must be a value of its own graph, and appear once.
Value* own_copy(Graph& graph, Value* value, DataType type) {
    Value* copy = Emitter::at_end(graph).op("Identity", {value});
    copy->declared.set(type);
    return copy;
}

Values with(Values values, size_t position, Value* added) {
    values.resize(std::max(values.size(), position));
    values.insert(values.begin() + static_cast<std::ptrdiff_t>(position), added);
    return values;
}

Values without(Values values, size_t position) {
    if (position < values.size()) values.erase(values.begin() + static_cast<std::ptrdiff_t>(position));
    return values;
}

bool is_read(const Value* value) { return value != nullptr && (!value->uses.empty() || value->is_output()); }

/// The values of a body on which its condition, or an output that is read, depends in some iteration.
std::unordered_set<const Value*> needed_in(const Node& loop) {
    const Graph& body = loop.subgraph("body");
    Values open{body.outputs[0]};
    for (size_t i = 1; i < body.outputs.size(); ++i) {
        if (is_read(loop.output(i - 1))) open.push_back(body.outputs[i]);
    }
    std::unordered_set<const Value*> needed;
    while (!open.empty()) {
        const Value* value = open.back();
        open.pop_back();
        if (value->graph != &body || !needed.insert(value).second) continue;
        if (value->producer != nullptr) std::ranges::copy(values_read_by(*value->producer), std::back_inserter(open));
        const auto position = std::ranges::find(body.inputs, value) - body.inputs.begin();
        if (position >= 2 && position < std::ssize(body.inputs)) open.push_back(body.outputs[position - 1]);
    }
    return needed;
}

/// Removes the nodes of a graph that read a value, and those that read theirs.
void remove_readers(Graph& graph, const Value& value) {
    while (!value.uses.empty()) {
        Node* reader = ancestor_in(graph, *value.uses.back().node);
        graph.remove(*reader);
        for (const Value* output : reader->outputs()) {
            if (output != nullptr) remove_readers(graph, *output);
        }
    }
}

bool prune_loop(Node& loop) {
    if (std::ranges::none_of(loop.outputs(), is_read)) return false;
    Graph& body = loop.subgraph("body");
    const auto needed = needed_in(loop);
    const size_t carried = carried_count(loop);
    const size_t before = body.outputs.size();
    for (size_t i = before - 1; i-- > 0;) {
        if (is_read(loop.output(i)) || (i < carried && needed.contains(body.inputs[i + 2]))) continue;
        body.outputs = without(body.outputs, i + 1);
        loop.set_outputs(without(loop.outputs(), i));
        if (i >= carried) continue;
        remove_readers(body, *body.inputs[i + 2]);
        body.inputs = without(body.inputs, i + 2);
        loop.set_inputs(without(loop.inputs(), i + 2));
    }
    return body.outputs.size() < before;
}

bool prune_if(Node& if_node) {
    if (std::ranges::none_of(if_node.outputs(), is_read)) return false;
    const size_t before = if_node.outputs().size();
    for (size_t i = before; i-- > 0;) {
        if (is_read(if_node.output(i))) continue;
        if_node.set_outputs(without(if_node.outputs(), i));
        for (Graph* branch : if_node.subgraphs()) branch->outputs = without(branch->outputs, i);
    }
    return if_node.outputs().size() < before;
}

}  // namespace

Node& make_loop(Emitter& e, Value* trips, Value* condition) {
    Node& loop = e.node("Loop", {trips, condition}, {}, 0);
    Graph& body = add_subgraph(loop, "body");
    const std::vector<DeclaredDim> scalar;
    body.inputs = {new_value(body, DataType::Int64, scalar), new_value(body, DataType::Bool, scalar)};
    body.outputs = {own_copy(body, Emitter::at_end(body).scalar(DataType::Bool, 1), DataType::Bool)};
    return loop;
}

Node& make_if(Emitter& e, Value* condition) {
    Node& if_node = e.node("If", {condition}, {}, 0);
    add_subgraph(if_node, "then_branch");
    add_subgraph(if_node, "else_branch");
    return if_node;
}

size_t carried_count(const Node& loop) { return loop.subgraph("body").inputs.size() - 2; }

Carried add_carried(Node& loop, Value* initial, DataType type) {
    Graph& body = loop.subgraph("body");
    const size_t index = carried_count(loop);
    const Carried carried{new_value(body, type), new_value(*loop.graph, type)};
    loop.set_input(index + 2, initial);
    loop.set_outputs(with(loop.outputs(), index, carried.result));
    body.inputs.push_back(carried.inside);
    body.outputs = with(body.outputs, index + 1, own_copy(body, carried.inside, type));
    return carried;
}

void set_next(const Carried& carried, Value* next) {
    set_graph_output(*carried.inside->graph, carried.result->output_index() + 1, next, carried.inside->declared.type);
}

Value* add_scan_output(Node& loop, Value* each, DataType type, size_t rank) {
    Graph& body = loop.subgraph("body");
    Value* stacked = new_value(*loop.graph, type);
    loop.set_output(body.outputs.size() - 1, stacked);
    body.outputs.push_back(own_copy(body, each, type));
    body.outputs.back()->declared.set(type, std::vector<DeclaredDim>(rank));
    return stacked;
}

Value* add_if_output(Node& if_node, Value* if_true, Value* if_false, DataType type) {
    Value* result = new_value(*if_node.graph, type);
    if_node.set_output(if_node.branch(true).outputs.size(), result);
    for (const bool condition : {true, false}) {
        Graph& branch = if_node.branch(condition);
        branch.outputs.push_back(own_copy(branch, condition ? if_true : if_false, type));
    }
    return result;
}

void set_graph_output(Graph& graph, size_t index, Value* value, DataType type) {
    graph.outputs[index] = own_copy(graph, value, type);
}

bool prune_subgraph_outputs(Model& model) {
    bool has_changed = false;
    for (Node* node : all_nodes(model.graph)) {
        if (node->graph == nullptr) continue;
        if (node->is("Loop")) has_changed |= prune_loop(*node);
        if (node->is("If")) has_changed |= prune_if(*node);
    }
    return has_changed;
}

}  // namespace trtmend
