#include <algorithm>
#include <limits>

#include "base/text.h"
#include "rewrite/emitter.h"
#include "rewrite/opset.h"
#include "rules/conditionals.h"
#include "rules/decomposing.h"
#include "rules/forms.h"
#include "rules/rule_list.h"
#include "rules/shape_flow.h"
#include "rules/windows.h"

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
        report(in.limit("attribute", node->op, name, "any"), "its attribute " + name, position++);
    }
    for (const Form& form : forms_of(*node, in.facts, in.unconditional))
        report(in.limit("form", qualified_op(*node), form.key), form.description, position++);
    for (size_t i = 1; i < node->outputs().size(); ++i) {
        if (node->output(i) != nullptr)
            report(in.limit("output", node->op, i), fmt::format("its output {}", i), position++);
    }
}

void detect(const Inspection& in, Faults& faults) {
    for (Node* node : in.nodes) {
        if (in.target.imports(qualified_op(*node))) inspect(in, node, faults);
    }
}

Outcome store_as_tensor(Workshop& /*shop*/, const Fault& fault) {
    const auto tensor = fault.node->is("Constant") ? fault.node->output()->constant() : std::nullopt;
    if (!tensor) return declined();
    fault.node->attributes = {{"value", *tensor}};
    return repaired("stores the numbers as a tensor");
}

/// The target knows the default only by its name before opset 20.
Outcome omit_linear_mode(Workshop& /*shop*/, const Fault& fault) {
    if (!fault.node->is("GridSample") || fault.node->text("mode", "") != "linear") return declined();
    fault.node->erase("mode");
    return repaired("omits the mode, which is the default");
}

Outcome drop_idle_reduction(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    if (!is_one_of(node.op, {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}) ||
        !is_idle_reduction(node, shop.facts))
        return declined();
    replace_node(node, {node.input(0)});
    return repaired("removes the node, which changes nothing");
}

Outcome omit_empty_axes(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    if (!node.op.starts_with("Reduce") || !reduces_all_by_empty_list(node, shop.facts)) return declined();
    node.erase("axes");
    node.set_inputs({node.input(0)});
    return repaired("omits the list, which means all axes too");
}

Outcome cast_exponent(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    if (!node.is("Pow")) return declined();
    const DataType type = shop.facts[node.input(0)].type;
    // An odd exponent that is rounded loses the sign. Beyond 2^24 any base but 1 and -1 overflows or vanishes.
    if (bits_of(type) < 32 && !shop.facts[node.input(1)].range.within(exact_integers(type)))
        return declined("its exponent is not known to be exact as a " + name_of(type));
    node.set_input(1, Emitter(node).cast(node.input(1), type));
    return repaired("casts the exponent to " + name_of(type));
}

Outcome crop_with_slices(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    if (!node.is("Pad") || node.text("mode", "constant") != "constant" || node.input(3) != nullptr) return declined();
    const Ints pads = stored_pads(node);
    Ints added = pads;
    for (int64_t& pad : added) pad = std::max<int64_t>(pad, 0);
    if (added == pads || shop.facts[node.input(0)].rank() != pads.size() / 2) return declined();
    if (shop.model.opset() < opset_of_repairs) return use_opset_of_repairs(shop);
    // Padding comes first, since a crop may reach into what the other side adds.
    Emitter e(node);
    Values inputs = node.inputs();
    inputs[1] = e.ints(added);
    Value* x = std::ranges::max(added) > 0 ? e.op("Pad", inputs) : node.input(0);
    for (size_t axis = 0; axis < pads.size() / 2; ++axis) {
        const int64_t before = std::min<int64_t>(pads[axis], 0);
        const int64_t after = std::min<int64_t>(pads[axis + (pads.size() / 2)], 0);
        if (before + after < 0) x = e.slice(x, axis, -before, after < 0 ? after : std::numeric_limits<int32_t>::max());
    }
    replace_node(node, {x});
    return repaired("crops with Slice");
}

Outcome negate_for_smallest(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    if (!node.is("TopK") || node.integer("largest", 1) != 0) return declined();
    if (!is_float(shop.facts[node.input(0)].type)) return declined("it sorts integers");
    Emitter e(node);
    Node& largest = e.node("TopK", {e.op("Neg", {node.input(0)}), node.input(1)}, node.attributes, 2);
    largest.erase("largest");
    replace_node(node, {e.op("Neg", {largest.output(0)}), largest.output(1)});
    return repaired("takes the largest of the negated values");
}

Outcome state_kernel(Workshop& shop, const Fault& fault) {
    if (!fault.node->is("Conv") || fault.node->attribute("kernel_shape") != nullptr) return declined();
    const auto dims = shop.facts[fault.node->input(1)].static_shape();
    if (!dims || dims->size() < 3) return declined("the shape of its weights is not known");
    fault.node->set("kernel_shape", Ints(dims->begin() + 2, dims->end()));
    return repaired("states the kernel's shape");
}

Outcome state_padding(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    if (!node.is("ConvTranspose")) return declined();
    const auto crops = implied_crops(node, shop.facts);
    if (!crops) return declined("the padding depends on the size of its input, which is not fixed");
    Ints pads;
    Ints appended;
    for (const Crop& crop : *crops) pads.push_back(crop.before);
    for (const Crop& crop : *crops) {
        pads.push_back(std::max<int64_t>(crop.after, 0));
        appended.push_back(pads.back() - crop.after);
    }
    node.erase("auto_pad");
    node.erase("output_shape");
    node.set("pads", pads);
    node.set("output_padding", appended);
    return repaired("states the padding");
}

Outcome state_steps(Workshop& shop, const Fault& fault) {
    Node& node = *fault.node;
    const Facts& starts = shop.facts[node.input(1)];
    const auto dims = starts.static_shape();
    if (!node.is("Slice") || node.input(4) != nullptr || !dims) return declined();
    const Ints ones(element_count(*dims).value_or(0), 1);
    node.set_input(4, Emitter(node).constant(Tensor::of_integers(starts.type, *dims, ones)));
    return repaired("states the steps");
}

Outcome leave_the_branch(Workshop& shop, const Fault& fault) {
    if (!fault.node->is("Conv")) return declined();
    return select_with_where(shop, {fault.node->graph->owner});
}

Outcome drop_unused_outputs(Workshop& /*shop*/, const Fault& fault) {
    const Values& outputs = fault.node->outputs();
    // These need their outputs, or compute by their number.
    if (outputs.size() < 2 || is_one_of(fault.node->op, {"BatchNormalization", "Split", "TopK"}) ||
        std::any_of(outputs.begin() + 1, outputs.end(), is_used))
        return declined();
    fault.node->set_outputs({outputs[0]});
    return repaired_at({fault.node}, "drops the outputs that nothing reads");
}

Outcome copy_operand(Workshop& /*shop*/, const Fault& fault) {
    Node& node = *fault.node;
    if (!node.is("Dropout")) return declined();
    Node& copy = Emitter(node).node("Identity", {node.input(0)});
    copy.is_new = false;  // Or tidy() would merge it away.
    node.set_input(0, copy.output());
    return repaired("gives it a copy of its operand");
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
        .repair =
            "A node whose result is constant is replaced by that result, unused outputs are dropped, and implied "
            "padding is stated. Other nodes "
            "are written with plainer operators, except for a BatchNormalization that trains, an LSTM with coupled "
            "gates, and a recurrence with `layout=1`. For a Conv that must leave an If, both branches are evaluated if "
            "neither can fail.",
        .advice = "Export the model without this option.",
        .detect = detect,
        .strategies = {store_as_tensor, fold_node, omit_linear_mode, drop_idle_reduction, omit_empty_axes,
                       cast_exponent, negate_for_smallest, crop_with_slices, state_kernel, state_padding, state_steps,
                       leave_the_branch, drop_unused_outputs, copy_operand, use_plainer_operators},
        .yields_to_bounds = true,
    };
}

}  // namespace trtmend
