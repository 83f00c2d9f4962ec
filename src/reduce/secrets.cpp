#include "reduce/secrets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "decompose/decompose.h"
#include "io/libonnx.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

constexpr size_t most_numbers_shown = 8;

bool is_public_domain(const std::string& domain) {
    return is_one_of(domain, {"", "ai.onnx", "ai.onnx.ml", "com.microsoft"});
}

bool is_custom(const Node& node) {
    return !libonnx::is_standard(node) && !can_decompose(qualified_op(node)) && node.domain != "com.microsoft" &&
           !std::ranges::binary_search(libonnx::standard_operators(), node.op);
}

class Numbering {
public:
    explicit Numbering(const char* stem) : stem_(stem) {}
    std::string next() { return stem_ + std::to_string(count_++); }
    /// The same for the same name.
    std::string of(const std::string& name) {
        if (!known_.contains(name)) known_[name] = next();
        return known_[name];
    }

private:
    std::string stem_;
    size_t count_ = 0;
    std::map<std::string, std::string> known_;
};

void rename_custom_operators(Model& model) {
    Numbering ops("Custom");
    Numbering domains("domain");
    std::map<std::string, int64_t> opsets;
    for (const auto& [domain, version] : model.opsets)
        opsets[is_public_domain(domain) ? domain : domains.of(domain)] = version;
    for (Node* node : all_nodes(model.graph)) {
        if (!is_custom(*node)) continue;
        node->op = ops.of(node->op);
        if (!is_public_domain(node->domain)) node->domain = domains.of(node->domain);
    }
    model.opsets = std::move(opsets);
}

std::string tensor_text(const Tensor& tensor) {
    std::string text = name_of(tensor.type) + dims_text(tensor.dims);
    if (!is_numeric(tensor.type) || tensor.size() > most_numbers_shown) return text;
    std::vector<std::string> numbers;
    numbers.reserve(tensor.size());
    for (size_t i = 0; i < tensor.size(); ++i) {
        numbers.push_back(is_float(tensor.type) ? fmt::format("{:g}", tensor.real_at(i))
                                                : std::to_string(tensor.integer_at(i)));
    }
    return fmt::format("{} = {}", text, join(numbers, ", "));
}

std::string attribute_text(const Attribute& value) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor_text(*tensor);
    if (const auto* number = std::get_if<float>(&value)) return fmt::format("{:g}", *number);
    if (const auto* number = std::get_if<int64_t>(&value)) return std::to_string(*number);
    if (const auto* word = std::get_if<std::string>(&value)) return "the text '" + *word + "'";
    return "a list";
}

}  // namespace

void rename(Specimen& specimen, Naming naming) {
    if (naming == Naming::Original) return;
    Model& model = *specimen.model;
    if (naming == Naming::Anonymous) rename_custom_operators(model);
    Numbering inputs("x");
    Numbering constants("c");
    Numbering tensors("t");
    Numbering axes("D");
    Numbering graphs("g");
    Numbering nodes("n");
    Profile profile;
    for (Graph* graph : all_graphs(model.graph)) {
        graph->name = graphs.next();
        for (Value* value : own_values(*graph)) {
            const auto entry = value->is_model_input() ? specimen.profile.find(value->name) : specimen.profile.end();
            Numbering& computed = value->is_model_input() ? inputs : tensors;
            value->name = (value->initializer ? constants : computed).next();
            if (entry != specimen.profile.end()) profile[value->name] = entry->second;
            // The type of a sequence or a map may name axes too.
            if (value->is_model_input() && !value->declared.encoded_type.empty()) value->declared = {};
            if (!value->declared.shape) continue;
            for (DeclaredDim& dim : *value->declared.shape) {
                const bool is_named = !dim.size && !is_one_of(dim.name, {"", "?", "-1", "None"});
                dim.name = is_named ? axes.of(dim.name) : "";
            }
        }
    }
    for (Node* node : all_nodes(model.graph)) node->name = nodes.next();
    specimen.profile = std::move(profile);
}

std::set<std::string> names_in(const Model& model) {
    std::set<std::string> names;
    for (const Node* node : all_nodes(model.graph)) {
        names.insert(display_name(*node));
        if (is_custom(*node)) names.insert({node->op, node->domain});
    }
    for (const Graph* graph : all_graphs(model.graph)) {
        for (const Value* value : own_values(*graph)) {
            names.insert(value->name);
            for (const DeclaredDim& dim : value->declared.shape.value_or(std::vector<DeclaredDim>{}))
                names.insert(dim.name);
        }
    }
    names.erase("");
    return names;
}

Tensor Forger::like(const Tensor& tensor, const Ints& dims) {
    const size_t count = element_count(dims).value_or(0);
    Tensor made{tensor.type, dims};
    if (tensor.type == DataType::String) {
        made.strings.resize(count);
    } else if (is_float(tensor.type)) {
        // Small enough that a deep network stays finite. Vectors are positive, as variances and scales must be.
        const double spread =
            dims.size() > 1 && count > 0 ? std::sqrt(static_cast<double>(dims[0]) / static_cast<double>(count)) : 1;
        std::uniform_real_distribution<double> draw(dims.size() > 1 ? -spread : spread / 4, spread);
        std::vector<double> numbers(count);
        std::ranges::generate(numbers, [&] { return draw(random_); });
        made = Tensor::of_reals(tensor.type, dims, numbers);
    } else {
        made.bytes = Bytes::own(std::string((count * bits_of(tensor.type) + 7) / 8, '\0'));
    }
    made_.emplace(made.bytes.view.data(), made.bytes);
    return made;
}

bool Forger::is_original(const Tensor& tensor) const {
    if (tensor.type == DataType::String) return !std::ranges::all_of(tensor.strings, &std::string::empty);
    if (made_.contains(tensor.bytes.view.data()) || tensor.size() == 0) return false;
    if (!is_numeric(tensor.type)) return true;
    const double first = tensor.real_at(0);
    for (size_t i = 1; i < tensor.size(); ++i) {
        if (tensor.real_at(i) != first) return true;
    }
    return first != 0 && first != 1;
}

std::vector<Tensor*> tensors_in(Model& model) {
    std::vector<Tensor*> tensors;
    for (const Graph* graph : all_graphs(model.graph)) {
        for (Value* value : graph->initializers) tensors.push_back(&value->initializer.value());
        for (Node* node : graph->nodes) {
            for (auto& attribute : node->attributes) {
                if (auto* tensor = std::get_if<Tensor>(&attribute.second)) tensors.push_back(tensor);
            }
        }
    }
    return tensors;
}

bool is_telling(const Node& node, const std::string& key, const Attribute& value, const Forger& forger) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) return forger.is_original(*tensor);
    if (std::holds_alternative<Graph*>(value)) return false;
    const auto unknown = libonnx::attributes_missing_in(node, node.graph->model->opset());
    if (!node.domain.empty() || node.is("Constant") || !unknown || std::ranges::count(*unknown, key) > 0) return true;
    if (node.is("TfIdfVectorizer")) return key != "mode";
    return !std::holds_alternative<int64_t>(value) && !std::holds_alternative<Ints>(value) &&
           !std::holds_alternative<std::string>(value);
}

std::vector<KeptConstant> original_constants(const Model& model, const Forger& forger) {
    std::vector<KeptConstant> kept;
    for (const Graph* graph : all_graphs(model.graph)) {
        for (const Value* value : graph->initializers) {
            if (forger.is_original(value->initializer.value()))
                kept.push_back({value->name, tensor_text(*value->initializer)});
        }
        for (const Node* node : graph->nodes) {
            for (const auto& [key, value] : node->attributes) {
                if (is_telling(*node, key, value, forger))
                    kept.push_back({fmt::format("{}.{}", display_name(*node), key), attribute_text(value)});
            }
        }
    }
    return kept;
}

}  // namespace trtmend
