#include <algorithm>

#include "rules/rule_list.h"
#include "rules/shape_flow.h"

namespace trtmend {
namespace {

/// An attribute's value as the table of limits spells it.
std::string key_of(const Attribute& value) {
    if (const auto* number = std::get_if<int64_t>(&value)) return std::to_string(*number);
    if (const auto* text = std::get_if<std::string>(&value)) return *text;
    const auto* list = std::get_if<Ints>(&value);
    return list != nullptr && std::ranges::any_of(*list, [](int64_t entry) { return entry > 1; }) ? ">1" : "";
}

void inspect(const Inspection& in, Node* node, Faults& faults) {
    const auto report = [&](const Limit* limit, const std::string& what, size_t position) {
        if (limit == nullptr) return;
        faults.push_back({.node = node,
                          .summary = fmt::format("the target {} {}", limit->is_silent ? "misreads" : "refuses", what),
                          .limit = limit,
                          .operand = position});
    };
    size_t position = 0;
    for (const auto& [name, value] : node->attributes) {
        const std::string key = key_of(value);
        report(in.limit("attribute", node->op, name, key),
               fmt::format("{}{}{}", name, key.starts_with('>') ? "" : "=", key), position++);
    }
    for (size_t i = 1; i < node->outputs().size(); ++i) {
        if (node->output(i) != nullptr)
            report(in.limit("output", node->op, i), fmt::format("its output {}", i), position++);
    }
}

void detect(const Inspection& in, Faults& faults) {
    for (Node* node : in.nodes) {
        if (node->domain.empty()) inspect(in, node, faults);
    }
}

}  // namespace

Rule unsupported_option_rule() {
    return {
        .code = "TM102",
        .name = "unsupported-option",
        .title = "The target lacks an attribute or an output of an operator",
        .problem =
            "Importers cover the common forms of an operator. Other forms are refused or, worse, ignored: TensorRT 8 "
            "builds a ScatterND with a reduction, and overwrites instead.",
        .repair = "A node whose result is constant is replaced by that result.",
        .advice = "Export the model without this option.",
        .detect = detect,
        .strategies = {fold_node},
    };
}

}  // namespace trtmend
