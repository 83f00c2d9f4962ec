#include "rewrite/retype.h"

#include <algorithm>
#include <set>

#include "ir/walk.h"

namespace trtmend {
namespace {

Values values_joined_by(const Node& node) {
    Values values = node.inputs();
    values.insert(values.end(), node.outputs().begin(), node.outputs().end());
    for (const Graph* inner : node.subgraphs()) {
        values.insert(values.end(), inner->inputs.begin(), inner->inputs.end());
        values.insert(values.end(), inner->outputs.begin(), inner->outputs.end());
    }
    return values;
}

std::vector<Node*> nodes_touching(const Value& value) {
    std::vector<Node*> nodes{value.producer};
    for (const Use& use : value.uses) nodes.push_back(use.node);
    if (value.is_input() || value.is_output()) nodes.push_back(value.graph->owner);
    std::erase(nodes, nullptr);
    return nodes;
}

}  // namespace

Web Web::around(Value& seed, const Analysis& facts) {
    Web web{facts[&seed].type, {&seed}};
    std::set<const Value*> seen_values{&seed};
    std::set<const Node*> seen_nodes;
    for (size_t next = 0; next < web.values.size(); ++next) {
        for (Node* node : nodes_touching(*web.values[next])) {
            if (!seen_nodes.insert(node).second) continue;
            web.nodes.push_back(node);
            for (Value* value : values_joined_by(*node)) {
                if (value != nullptr && facts[value].type == web.type && seen_values.insert(value).second)
                    web.values.push_back(value);
            }
        }
    }
    std::ranges::sort(web.values, {}, &Value::id);
    std::ranges::sort(web.nodes, {}, &Node::id);
    return web;
}

bool Web::contains(const Value* value) const {
    return value != nullptr && std::ranges::binary_search(values, value->id, {}, &Value::id);
}

std::vector<Web> webs_of(const Model& model, const Analysis& facts, DataType type) {
    std::vector<Web> webs;
    if (!facts.may_have(type)) return webs;
    std::set<const Value*> seen;
    for (const Graph* graph : all_graphs(model.graph)) {
        for (Value* value : own_values(*graph)) {
            if (facts[value].type != type || seen.contains(value)) continue;
            webs.push_back(Web::around(*value, facts));
            seen.insert(webs.back().values.begin(), webs.back().values.end());
        }
    }
    return webs;
}

void change_storage(const Web& web, DataType carrier) {
    for (Value* value : web.values) {
        if (value->initializer) value->initializer = value->initializer->cast(carrier);
        if (value->declared.type == web.type) value->declared.set(carrier, value->declared.shape);
    }
    for (Node* node : web.nodes) {
        if (const auto* tensor = node->find<Tensor>("value"); tensor != nullptr && tensor->type == web.type)
            node->set("value", tensor->cast(carrier));
        if (node->integer("dtype", 0) == static_cast<int64_t>(web.type))
            node->set("dtype", static_cast<int64_t>(carrier));
    }
}

// Two remainders, since Div rounds towards zero, and Mod exists in TensorRT only from 8.5.
Value* wrap_around(Emitter& e, Value* x, DataType narrow, DataType carrier) {
    const int64_t period = int64_t{1} << static_cast<unsigned>(bits_of(narrow));
    const int64_t offset = is_unsigned(narrow) ? 0 : period / 2;
    Value* modulus = e.scalar(carrier, period);
    Value* shifted = e.remainder(e.add(e.remainder(x, modulus), e.scalar(carrier, period + offset)), modulus);
    return offset == 0 ? shifted : e.sub(shifted, e.scalar(carrier, offset));
}

void compute_in_float(Node& node, const std::vector<size_t>& operands, DataType type) {
    // Old releases cannot Cast to or from bool. A comparison also reads the infinities of an empty reduction rightly.
    const bool is_bool = type == DataType::Bool;
    Emitter before(node);
    for (const size_t index : operands) {
        Value* x = node.input(index);
        node.set_input(index,
                       is_bool ? before.where(x, before.scalar(DataType::Float, 1), before.scalar(DataType::Float, 0))
                               : before.cast(x, DataType::Float));
    }
    Emitter after = Emitter::after(node);
    for (size_t i = 0; i < (node.is("Split") ? node.outputs().size() : 1); ++i) {
        Value* output = node.output(i);
        if (output == nullptr) continue;
        Value* result = Emitter::detach_output(node, i);
        after.replace(*output, is_bool ? after.op("Greater", {result, after.scalar(DataType::Float, 0)})
                                       : after.cast(result, type));
    }
}

}  // namespace trtmend
