#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace trtmend {

/// One bit for each value that the model has when the set is made.
class ValueSet {
public:
    explicit ValueSet(const Model& model) : members_(model.value_count()) {}

    bool contains(const Value* value) const { return value != nullptr && members_[value->id]; }
    /// Returns whether it is new.
    bool insert(const Value& value) {
        const bool is_new = !members_[value.id];
        members_[value.id] = true;
        return is_new;
    }

private:
    std::vector<bool> members_;
};

/// Every node, each before the nodes of its own subgraphs. A snapshot: the graph may be edited meanwhile.
std::vector<Node*> all_nodes(const Graph& graph);
/// This graph and all graphs inside it, outer ones first.
std::vector<Graph*> all_graphs(Graph& graph);
/// Inputs, initializers and node outputs of this graph alone.
Values own_values(const Graph& graph);
/// A node's inputs, and the values that its subgraphs capture from outside it.
Values values_read_by(const Node& node);
/// The value itself or, behind Identity nodes, the one that it copies.
Value* source_of_copy(Value* value);
/// Of an initializer or a Constant, also behind the Identity nodes of an exporter. Nothing for null.
std::optional<Tensor> weights_of(Value* value);
/// The node that alone reads this value, once and in the same graph. Null also for an output of the graph.
Node* only_reader(const Value& value);
/// For a node with two operands, of which this value is one.
Value* other_operand(const Node& node, const Value& value);
/// True also if they are the same graph.
bool encloses(const Graph& outer, const Graph& inner);
/// The node of `graph` that is `node` or holds it; null if there is none.
Node* ancestor_in(const Graph& graph, Node& node);
/// Whether a Loop holds the node, at any depth.
bool is_in_a_loop(const Node& node);
/// Whether each entry of its result depends only on the same entry of its broadcast operands.
bool is_pointwise(const Node& node);
/// A convolution or a matrix product, of any type.
bool sums_products(const Node& node);
/// ONNX Runtime's MatMulNBits.
bool is_packed_product(const Node& node);
/// Restores topological order, moving as little as it can. Returns false if there is a cycle.
bool sort_nodes(Graph& graph);

/// The node's name or, as TensorRT calls an unnamed one, "node_of_" and its first output.
std::string display_name(const Node& node);
/// "Tile '/decoder/Tile'".
std::string describe(const Node& node);
/// "Relu", or "com.microsoft.Gelu".
std::string qualified_op(const Node& node);
bool is_random(const Node& node);
/// An LSTM, a GRU or an RNN.
bool is_recurrent(const Node& node);
/// Whether it keeps its first operand's entries in their order, and changes only the shape.
bool is_view(const Node& node);
/// Whether it makes, reads or computes with quantized tensors.
bool is_quantized(const Node& node);
/// By a node, or as an output of its graph. False for null.
bool is_used(const Value* value);

/// All that it is computed from in its graph, and the value itself.
std::set<const Value*> ancestors_of(const Value& value);

}  // namespace trtmend
