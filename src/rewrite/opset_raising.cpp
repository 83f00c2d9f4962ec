// libonnx's converter returns a new model, and leaves a Resize with the defaults of opset 11, which mean something
// else.

#include <limits>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rewrite/opset.h"

namespace trtmend {
namespace {

bool is_resize(const Node& node) { return node.is("Resize") || node.is("Upsample"); }

bool keeps_its_meaning(const Node& node, const Analysis& facts) {
    if (node.is("OneHot")) return facts[node.input(0)].range.lo >= 0;
    if (node.is("Pad") || node.is("Clip")) return is_float(facts[node.input(0)].type);
    // Shrinking to the nearest pixel rounds otherwise.
    return !node.is("Resize") || node.text("mode", "nearest") != "nearest" || facts[node.input(1)].range.lo >= 1;
}

void adapt(Node& node, const Analysis& facts) {
    Emitter e(node);
    const auto move_list = [&](const char* attribute, size_t input) {
        if (node.attribute(attribute) != nullptr) node.set_input(input, e.ints(node.integers(attribute)));
        node.erase(attribute);
    };
    const auto move_number = [&](const char* attribute, size_t input, float fallback) {
        node.set_input(input, e.real(node.real(attribute, fallback), facts[node.input(0)].type));
        node.erase(attribute);
    };
    if (node.is("Clip")) {
        move_number("min", 1, std::numeric_limits<float>::lowest());
        move_number("max", 2, std::numeric_limits<float>::max());
    } else if (node.is("Pad")) {
        move_list("pads", 1);
        move_number("value", 2, 0);
    } else if (node.is("Slice")) {
        move_list("starts", 1);
        move_list("ends", 2);
        move_list("axes", 3);
    } else if (node.is("TopK") && node.input(1) == nullptr) {
        node.set_input(1, e.ints({node.integer("k", 0)}));
        node.erase("k");
    } else if (node.is("Scatter")) {
        node.op = "ScatterElements";
    } else if (is_resize(node)) {
        node.op = "Resize";
        node.set_inputs({node.input(0), e.constant(Tensor::of_reals(DataType::Float, {0}, {})), node.input(1)});
        node.set("coordinate_transformation_mode", std::string("asymmetric"));
        node.set("nearest_mode", std::string("floor"));
    }
}

}  // namespace

Refusal raise_to_opset_of_repairs(Model& model, const Analysis& facts) {
    if (model.opset() < 9) return "its rewrite needs opset 11 or later; export the model with that";
    const std::vector<Node*> nodes = all_nodes(model.graph);
    for (const Node* node : nodes) {
        if (!keeps_its_meaning(*node, facts))
            return "its rewrite needs opset 11, in which " + describe(*node) + " has no exact form";
    }
    for (Node* node : nodes) adapt(*node, facts);
    model.opsets[""] = opset_of_repairs;
    return std::nullopt;
}

}  // namespace trtmend
