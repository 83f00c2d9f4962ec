#pragma once

#include <string>

#include "analysis/facts.h"
#include "ir/graph.h"

namespace trtmend {

/// Writes new nodes at one place in a graph, in the forms of the model's opset, so that a repair reads like a formula:
///
///     Emitter e(node);
///     e.replace(*node.output(), e.op("Gather", {x, e.add(start, e.iota(length))}));
class Emitter {
public:
    /// Before `node`. New nodes are named after it, and point to its place in the user's source.
    explicit Emitter(Node& node);
    static Emitter after(Node& node);
    static Emitter at_start(Graph& graph);
    static Emitter at_end(Graph& graph);

    int opset() const { return graph_->model->opset(); }
    Node& node(const std::string& op, const Values& inputs, Attributes attributes = {}, size_t outputs = 1);
    Value* op(const std::string& op, const Values& inputs, Attributes attributes = {});

    Value* constant(const Tensor& tensor);
    /// An int64 vector.
    Value* ints(const Ints& values);
    Value* scalar(DataType type, int64_t value);

    Value* add(Value* a, Value* b) { return op("Add", {a, b}); }
    Value* sub(Value* a, Value* b) { return op("Sub", {a, b}); }
    Value* mul(Value* a, Value* b) { return op("Mul", {a, b}); }
    Value* div(Value* a, Value* b) { return op("Div", {a, b}); }
    /// For integers; it has the dividend's sign.
    Value* remainder(Value* a, Value* b) { return sub(a, mul(div(a, b), b)); }
    Value* where(Value* condition, Value* a, Value* b) { return op("Where", {condition, a, b}); }
    Value* cast(Value* x, DataType to);
    Value* reshape(Value* x, const Ints& dims) { return op("Reshape", {x, ints(dims)}); }
    /// Of a tensor with one element, of any rank.
    Value* to_scalar(Value* x);
    Value* unsqueeze(Value* x, const Ints& axes) { return with_axes("Unsqueeze", x, axes); }
    Value* squeeze(Value* x, const Ints& axes) { return with_axes("Squeeze", x, axes); }
    /// Where for bools, which ONNX Runtime and old TensorRTs lack.
    Value* choose_bool(Value* condition, Value* a, Value* b);
    Value* reduce(const std::string& op, Value* x, int64_t axis, bool keeps_axis);
    Value* concat(const Values& parts);
    /// 0, 1, ... up to an int64[1] count.
    Value* iota(Value* count);

    /// An int64[1] that computes the expression. The sources of its symbols must be in scope.
    Value* compute(const Expr& expr);
    /// An int64 vector of them.
    Value* compute(const std::vector<Expr>& exprs);

    /// From now on `old` is a copy of `fresh`. It keeps its name, its consumers and its facts.
    void replace(Value& old, Value* fresh);
    /// Lets nodes be put between a node and its output: the node now writes the returned value, and the caller must
    /// replace() the old one.
    static Value* detach_output(Node& node, size_t index = 0);
    /// The same for a graph's output, whose consumers go on reading what the node writes.
    static Value* intercept(Value& output);

private:
    Emitter(Graph& graph, Node* next, const Node* source) : graph_(&graph), next_(next), source_(source) {}
    Value* with_axes(const std::string& op, Value* x, const Ints& axes);
    Value* compute(const Atom& atom);
    Value* condition(const Expr& truth);

    Graph* graph_;
    Node* next_;
    const Node* source_;
    std::map<Expr, Value*> computed_;
};

}  // namespace trtmend
