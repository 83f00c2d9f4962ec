#include "rewrite/subgraphs.h"

#include <algorithm>
#include <bit>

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

using Live = ValueSet;

/// What a value is computed from, taking each output of a Loop or an If on its own.
Values sources_of(const Value& value) {
    const Node* node = value.producer;
    if (node == nullptr) {
        const Node* owner = value.graph->owner;
        const size_t index = std::ranges::find(value.graph->inputs, &value) - value.graph->inputs.begin();
        if (owner == nullptr || !owner->is("Loop") || index < 2 || index >= value.graph->inputs.size()) return {};
        return {owner->input(index), value.graph->outputs[index - 1], owner->output(index - 2)};
    }
    const size_t index = value.output_index();
    if (node->is("If")) return {node->input(0), node->branch(true).outputs[index], node->branch(false).outputs[index]};
    if (node->is("Loop")) {
        const Graph& body = node->subgraph("body");
        return {node->input(0), node->input(1), body.outputs[0], body.outputs[index + 1],
                index < carried_count(*node) ? body.inputs[index + 2] : nullptr};
    }
    Values sources = node->inputs();
    for (const Graph* inner : node->subgraphs()) std::ranges::copy(inner->outputs, std::back_inserter(sources));
    return sources;
}

Live live_values(const Model& model) {
    Live live(model);
    Values open = model.graph.outputs;
    while (!open.empty()) {
        const Value* value = open.back();
        open.pop_back();
        if (value != nullptr && live.insert(*value)) std::ranges::copy(sources_of(*value), std::back_inserter(open));
    }
    return live;
}

void prune_loop(Node& loop, const Live& live) {
    Graph& body = loop.subgraph("body");
    const size_t carried = carried_count(loop);
    for (size_t i = body.outputs.size() - 1; i-- > 0;) {
        if (live.contains(i < carried ? body.inputs[i + 2] : loop.output(i))) continue;
        body.outputs = without(body.outputs, i + 1);
        loop.set_outputs(without(loop.outputs(), i));
        if (i >= carried) continue;
        body.inputs = without(body.inputs, i + 2);
        loop.set_inputs(without(loop.inputs(), i + 2));
    }
}

void prune_if(Node& if_node, const Live& live) {
    for (size_t i = if_node.outputs().size(); i-- > 0;) {
        if (live.contains(if_node.output(i))) continue;
        if_node.set_outputs(without(if_node.outputs(), i));
        for (Graph* branch : if_node.subgraphs()) branch->outputs = without(branch->outputs, i);
    }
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

void add_idle_state(Node& scan) {
    Graph& body = scan.subgraph("body");
    Value* state = new_value(body, DataType::Float, std::vector<DeclaredDim>());
    Value* next = Emitter::at_end(body).op("Neg", {state});
    next->declared = state->declared;
    body.inputs = with(body.inputs, 0, state);
    body.outputs = with(body.outputs, 0, next);
    scan.set_inputs(with(scan.inputs(), 0, Emitter(scan).real(0)));
    scan.set_outputs(with(scan.outputs(), 0, new_value(*scan.graph, DataType::Float)));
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

Value* for_powers_of_two(Emitter& e, int64_t largest, bool is_rising, Value* first, DataType type,
                         const std::function<Value*(Emitter&, Value*, Value*)>& update, bool stays_rolled) {
    if (largest < 1) return first;
    const auto highest = std::bit_floor(static_cast<uint64_t>(largest));
    Ints powers;
    for (uint64_t power = 1; power <= highest; power *= 2) powers.push_back(static_cast<int64_t>(power));
    if (!is_rising) std::ranges::reverse(powers);
    Value* table = e.ints(powers);
    // The condition keeps TensorRT from unrolling it.
    Node& loop = make_loop(e, e.integer(std::ssize(powers)), stays_rolled ? e.scalar(DataType::Bool, 1) : nullptr);
    const Carried value = add_carried(loop, first, type);
    Graph& body = loop.subgraph("body");
    Emitter turn = Emitter::at_end(body);
    set_next(value, update(turn, value.inside, turn.gather(table, turn.to_scalar(body.inputs[0]))));
    return value.result;
}

void remove_dead_code(Model& model) {
    const Live live = live_values(model);
    for (Node* node : all_nodes(model.graph)) {
        if (node->graph == nullptr) continue;
        if (std::ranges::none_of(node->outputs(), [&](const Value* output) { return live.contains(output); })) {
            node->graph->remove(*node);
        } else if (node->is("Loop")) {
            prune_loop(*node, live);
        } else if (node->is("If")) {
            prune_if(*node, live);
        }
    }
}

}  // namespace trtmend
