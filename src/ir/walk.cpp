#include "ir/walk.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"

namespace trtmend {
namespace {

void collect_nodes(const Graph& graph, std::vector<Node*>& nodes) {
    const bool may_nest = graph.model->graph_count() > 1;
    for (Node* node : graph.nodes) {
        nodes.push_back(node);
        if (!may_nest) continue;
        for (const Graph* inner : node->subgraphs()) collect_nodes(*inner, nodes);
    }
}

/// As in nearly every file, whose nodes are numbered in its order.
bool is_sorted(const Graph& graph) {
    const auto reads_earlier_nodes = [&](const Node* node) {
        return std::ranges::all_of(values_read_by(*node), [&](const Value* value) {
            return value->producer == nullptr || value->graph != &graph || value->producer->id < node->id;
        });
    };
    return std::ranges::is_sorted(graph.nodes, {}, &Node::id) && std::ranges::all_of(graph.nodes, reads_earlier_nodes);
}

}  // namespace

std::vector<Node*> all_nodes(const Graph& graph) {
    std::vector<Node*> nodes;
    collect_nodes(graph, nodes);
    return nodes;
}

std::vector<Graph*> all_graphs(Graph& graph) {
    std::vector<Graph*> graphs{&graph};
    if (graph.model->graph_count() == 1) return graphs;
    for (const Node* node : all_nodes(graph)) {
        for (Graph* inner : node->subgraphs()) graphs.push_back(inner);
    }
    return graphs;
}

Values own_values(const Graph& graph) {
    Values values = graph.inputs;
    std::erase_if(values, [](const Value* input) { return input->initializer.has_value(); });
    values.insert(values.end(), graph.initializers.begin(), graph.initializers.end());
    for (const Node* node : graph.nodes) values.insert(values.end(), node->outputs().begin(), node->outputs().end());
    std::erase(values, nullptr);
    return values;
}

Values values_read_by(const Node& node) {
    Values values = node.inputs();
    std::erase(values, nullptr);
    for (const Graph* inner : node.subgraphs()) {
        for (const Node* reader : all_nodes(*inner)) {
            for (Value* input : reader->inputs()) {
                if (input != nullptr && !encloses(*inner, *input->graph)) values.push_back(input);
            }
        }
    }
    return values;
}

Value* source_of_copy(Value* value) {
    while (value->producer != nullptr && value->producer->is("Identity")) value = value->producer->input(0);
    return value;
}

std::optional<Tensor> weights_of(Value* value) {
    return value != nullptr ? source_of_copy(value)->constant() : std::nullopt;
}

Node* only_reader(const Value& value) {
    const bool has_one = value.uses.size() == 1 && !value.is_output() && value.uses[0].node->graph == value.graph;
    return has_one ? value.uses[0].node : nullptr;
}

Value* other_operand(const Node& node, const Value& value) { return node.input(node.input(0) == &value ? 1 : 0); }

bool encloses(const Graph& outer, const Graph& inner) {
    const Graph* graph = &inner;
    while (graph != nullptr && graph != &outer) graph = graph->parent();
    return graph != nullptr;
}

Node* ancestor_in(const Graph& graph, Node& node) {
    Node* current = &node;
    while (current != nullptr && current->graph != &graph) current = current->graph->owner;
    return current;
}

std::set<const Value*> ancestors_of(const Value& value) {
    std::set<const Value*> seen{&value};
    std::vector<const Value*> open{&value};
    while (!open.empty()) {
        const Node* maker = open.back()->producer;
        open.pop_back();
        for (const Value* source : maker != nullptr ? values_read_by(*maker) : Values{}) {
            if (seen.insert(source).second) open.push_back(source);
        }
    }
    return seen;
}

bool is_pointwise(const Node& node) {
    static const std::vector<std::string> operators = split(
        "Abs Acos Add And Asin Atan BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast "
        "Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu "
        "Greater GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean "
        "Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round "
        "Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish "
        "Tan Tanh ThresholdedRelu Where Xor",
        ' ');
    return std::ranges::count(operators, node.op) > 0;
}

bool sums_products(const Node& node) {
    return node.domain.empty() && is_one_of(node.op, {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"});
}

bool is_packed_product(const Node& node) { return qualified_op(node) == "com.microsoft.MatMulNBits"; }

bool sort_nodes(Graph& graph) {
    if (is_sorted(graph)) return true;
    enum class Mark { New, Open, Placed };
    std::unordered_map<const Node*, Mark> marks;
    // An explicit stack, since a chain may be as long as the graph.
    std::vector<Node*> stack(graph.nodes.rbegin(), graph.nodes.rend());
    while (!stack.empty()) {
        Node* node = stack.back();
        const Mark mark = marks[node];
        if (mark != Mark::New) {
            if (mark == Mark::Open) graph.adopt(*node);
            marks[node] = Mark::Placed;
            stack.pop_back();
            continue;
        }
        marks[node] = Mark::Open;
        for (const Value* value : values_read_by(*node)) {
            if (value->producer == nullptr || value->graph != &graph) continue;
            if (marks[value->producer] == Mark::Open) return false;
            if (marks[value->producer] == Mark::New) stack.push_back(value->producer);
        }
    }
    return true;
}

std::string display_name(const Node& node) {
    if (!node.name.empty()) return node.name;
    return "node_of_" + (node.output() != nullptr ? node.output()->name : node.op);
}

std::string describe(const Node& node) { return node.op + " '" + display_name(node) + "'"; }

bool is_in_a_loop(const Node& node) {
    const Node* owner = node.graph->owner;
    return owner != nullptr && (owner->is("Loop") || is_in_a_loop(*owner));
}

std::string qualified_op(const Node& node) { return node.domain.empty() ? node.op : node.domain + "." + node.op; }

bool is_view(const Node& node) {
    return node.domain.empty() && is_one_of(node.op, {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten"});
}

bool is_quantized(const Node& node) {
    return contains(node.op, "uantize") || contains(node.op, "Integer") || node.op.starts_with("QLinear") ||
           node.op == "QGemm";
}

bool is_used(const Value* value) { return value != nullptr && (!value->uses.empty() || value->is_output()); }

bool is_recurrent(const Node& node) { return is_one_of(qualified_op(node), {"GRU", "LSTM", "RNN"}); }

bool is_random(const Node& node) {
    return node.op.starts_with("Random") || is_one_of(node.op, {"Bernoulli", "Multinomial"}) ||
           (node.is("Dropout") && node.input(2) != nullptr);
}

}  // namespace trtmend
