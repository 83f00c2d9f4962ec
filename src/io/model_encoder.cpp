#include "io/model_encoder.h"

#include "io/onnx_fields.h"

namespace trtmend {
namespace {

using wire::Message;

template <typename... Handlers>
struct Overloaded : Handlers... {
    using Handlers::operator()...;
};

Message encode_tensor_type(const Declaration& declared) {
    Message tensor;
    tensor.integer(field::type::element_type, static_cast<int64_t>(declared.type));
    if (declared.shape) {
        Message shape;
        for (const DeclaredDim& dim : *declared.shape) {
            Message entry;
            if (dim.size) {
                entry.integer(field::type::dim_size, *dim.size);
            } else if (!dim.name.empty()) {
                entry.text(field::type::dim_name, dim.name);
            }
            shape.message(field::type::dim, entry);
        }
        tensor.message(field::type::shape, shape);
    }
    return Message().message(field::type::tensor, tensor);
}

bool is_declared(const Value& value) {
    return !value.declared.encoded_type.empty() || value.declared.type != DataType::Undefined;
}

Message encode_value_info(const Value& value) {
    Message info;
    info.text(field::value_info::name, value.name);
    if (!value.declared.encoded_type.empty()) {
        info.text(field::value_info::type, value.declared.encoded_type);
    } else if (is_declared(value)) {
        info.message(field::value_info::type, encode_tensor_type(value.declared));
    }
    return info.encoded(value.declared.other_fields);
}

struct Encoder {
    PlaceExternal place;
    bool with_subgraphs = true;

    Message attribute(const std::string& name, const Attribute& value) const {
        namespace f = field::attribute;
        if (const auto* kept = std::get_if<EncodedAttribute>(&value)) return Message().encoded(kept->bytes);
        Message out;
        out.text(f::name, name);
        const f::Kind kind = std::visit(Overloaded{
                                            [&](int64_t one) {
                                                out.integer(f::integer, one);
                                                return f::Kind::Integer;
                                            },
                                            [&](float one) {
                                                out.real(f::real, one);
                                                return f::Kind::Real;
                                            },
                                            [&](const std::string& one) {
                                                out.text(f::text, one);
                                                return f::Kind::Text;
                                            },
                                            [&](const Tensor& one) {
                                                out.message(f::tensor, encode_tensor("", one, place));
                                                return f::Kind::Tensor;
                                            },
                                            [&](const Graph* one) {
                                                out.message(f::graph, with_subgraphs ? graph(*one) : Message());
                                                return f::Kind::Graph;
                                            },
                                            [&](const Ints& list) {
                                                for (const int64_t one : list) out.integer(f::integers, one);
                                                return f::Kind::Integers;
                                            },
                                            [&](const std::vector<float>& list) {
                                                for (const float one : list) out.real(f::reals, one);
                                                return f::Kind::Reals;
                                            },
                                            [&](const std::vector<std::string>& list) {
                                                for (const std::string& one : list) out.text(f::texts, one);
                                                return f::Kind::Texts;
                                            },
                                            [](const EncodedAttribute&) { return f::Kind{}; },
                                        },
                                        value);
        return out.integer(f::kind, static_cast<int64_t>(kind));
    }

    Message attributes(const Node& source) const {
        Message out;
        for (const auto& [name, value] : source.attributes) out.message(field::node::attribute, attribute(name, value));
        return out;
    }

    Message node(const Node& source) const {
        Message out;
        for (const Value* value : source.inputs()) out.text(field::node::input, value != nullptr ? value->name : "");
        for (const Value* value : source.outputs()) out.text(field::node::output, value != nullptr ? value->name : "");
        if (!source.name.empty()) out.text(field::node::name, source.name);
        out.text(field::node::op, source.op);
        out.append(attributes(source));
        if (!source.doc.empty()) out.text(field::node::doc, source.doc);
        if (!source.domain.empty()) out.text(field::node::domain, source.domain);
        for (const auto& [key, value] : source.metadata) out.message(field::node::metadata, encode_entry(key, value));
        return out.encoded(source.other_fields);
    }

    Message graph(const Graph& source) const {
        Message out;
        for (const Node* one : source.nodes) out.message(field::graph::node, node(*one));
        out.text(field::graph::name, source.name.empty() ? "graph" : source.name);
        for (const Value* value : source.initializers) {
            out.message(field::graph::initializer, encode_tensor(value->name, value->initializer.value(), place));
        }
        for (const Value* value : source.inputs) out.message(field::graph::input, encode_value_info(*value));
        for (const Value* value : source.outputs) out.message(field::graph::output, encode_value_info(*value));
        for (const Node* one : source.nodes) {
            for (const Value* value : one->outputs()) {
                if (value != nullptr && is_declared(*value) && !value->is_output()) {
                    out.message(field::graph::value_info, encode_value_info(*value));
                }
            }
        }
        return out.encoded(source.other_fields);
    }
};

}  // namespace

Message encode_model(const Model& model, const PlaceExternal& place) {
    Message out;
    out.integer(field::model::ir_version, model.ir_version).encoded(model.other_fields);
    out.message(field::model::graph, Encoder{place}.graph(model.graph));
    for (const auto& [domain, version] : model.opsets) {
        out.message(field::model::opset,
                    Message().text(field::opset::domain, domain).integer(field::opset::version, version));
    }
    for (const auto& [key, value] : model.metadata) out.message(field::model::metadata, encode_entry(key, value));
    for (const Bytes& function : model.functions) out.bytes(field::model::function, function);
    return out;
}

Message encode_bare_node(const Node& node) { return Encoder{.with_subgraphs = false}.node(node); }

std::string encode_sequence_type(DataType type) {
    const Message sequence = Message().message(field::type::element_type, encode_tensor_type({type}));
    return Message().message(field::type::sequence, sequence).flatten();
}

Message encode_attributes(const Node& node) { return Encoder{.with_subgraphs = false}.attributes(node); }

}  // namespace trtmend
