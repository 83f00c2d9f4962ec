#include "rewrite/emitter.h"

#include <fmt/format.h>

#include "ir/walk.h"
#include "rewrite/edit.h"

namespace trtmend {

Emitter::Emitter(Node& node) : Emitter(*node.graph, &node, &node) {}

Emitter Emitter::after(Node& node) { return {*node.graph, node.next(), &node}; }

Emitter Emitter::at_start(Graph& graph) {
    return {graph, graph.nodes.empty() ? nullptr : graph.nodes.front(), graph.owner};
}

Emitter Emitter::at_end(Graph& graph) { return {graph, nullptr, graph.owner}; }

Node& Emitter::node(const std::string& op, const Values& inputs, Attributes attributes, size_t outputs) {
    Node& made = graph_->add_node(op, next_);
    const std::string stem = source_ != nullptr ? display_name(*source_) : "";
    made.name = fmt::format("{}/trtmend_{}_{}", stem.substr(0, stem.find("/trtmend_")), op, made.id);
    made.attributes = std::move(attributes);
    made.is_new = true;
    if (source_ != nullptr) {
        made.home = source_->home;
        if (op != "Constant") made.metadata = source_->metadata;
    }
    made.set_inputs(inputs);
    for (size_t i = 0; i < outputs; ++i)
        made.set_output(i, &graph_->add_value(fmt::format("{}_output_{}", made.name, i)));
    return made;
}

Value* Emitter::op(const std::string& op, const Values& inputs, Attributes attributes) {
    return node(op, inputs, std::move(attributes)).output();
}

Value* Emitter::constant(const Tensor& tensor) { return op("Constant", {}, {{"value", tensor}}); }

Value* Emitter::ints(const Ints& values) {
    return constant(Tensor::of_integers(DataType::Int64, {std::ssize(values)}, values));
}

Value* Emitter::scalar(DataType type, int64_t value) { return constant(Tensor::of_integers(type, {}, {value})); }

Value* Emitter::cast(Value* x, DataType to) { return op("Cast", {x}, {{"to", static_cast<int64_t>(to)}}); }

// Not Reshape to an empty shape: TensorRT 8.5 confuses empty weights of different types.
Value* Emitter::to_scalar(Value* x) { return squeeze(reshape(x, {1}), {0}); }

Value* Emitter::with_axes(const std::string& op_name, Value* x, const Ints& axes) {
    return opset() >= 13 ? op(op_name, {x, ints(axes)}) : op(op_name, {x}, {{"axes", axes}});
}

Value* Emitter::choose_bool(Value* truth, Value* a, Value* b) {
    return op("Or", {op("And", {truth, a}), op("And", {op("Not", {truth}), b})});
}

Value* Emitter::reduce(const std::string& op_name, Value* x, int64_t axis, bool keeps_axis) {
    const std::pair<std::string, Attribute> keep{"keepdims", int64_t{keeps_axis ? 1 : 0}};
    if (opset() >= (op_name == "ReduceSum" ? 13 : 18)) return op(op_name, {x, ints({axis})}, {keep});
    return op(op_name, {x}, {{"axes", Ints{axis}}, keep});
}

Value* Emitter::concat(const Values& parts, int64_t axis) {
    return parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", axis}});
}

Value* Emitter::iota(Value* count) {
    if (opset() >= 11) return op("Range", {scalar(DataType::Int64, 0), to_scalar(count), scalar(DataType::Int64, 1)});
    return reshape(op("NonZero", {op("Expand", {scalar(DataType::Float, 1), count})}), {-1});
}

Value* Emitter::detach_output(Node& node, size_t index) {
    Value& inner = node.graph->add_value(node.output(index)->name + "_trtmend");
    node.output(index)->producer = nullptr;
    node.set_output(index, &inner);
    return &inner;
}

Value* Emitter::intercept(Value& output) {
    Value* inner = detach_output(*output.producer, output.output_index());
    replace_uses(output, inner);
    return inner;
}

void Emitter::replace(Value& old, Value* fresh) {
    if (old.producer != nullptr) detach_output(*old.producer, old.output_index());
    node("Identity", {fresh}, {}, 0).set_output(0, &old);
}

}  // namespace trtmend
