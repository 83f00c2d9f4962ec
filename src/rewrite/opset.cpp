// libonnx's converter lacks most downward adapters, and knows no computed constant. Between 11 and 25 most versions of
// an operator only add types or an attribute, which the checker and the defaults settle. The others are listed here.

#include "rewrite/opset.h"

#include <fmt/format.h>

#include "base/text.h"
#include "io/libonnx.h"
#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rewrite/fold.h"

namespace trtmend {
namespace {

class Lowering {
public:
    Lowering(int from, int to, const Analysis& facts) : from_(from), to_(to), facts_(facts) {}

    /// Returns whether the node has an exact form in the older opset, and now is in it.
    bool adapt(Node& node) const {
        if (!adapt_changed_meaning(node)) return false;
        const auto missing = libonnx::attributes_missing_in(node, to_);
        if (!missing) return false;
        for (const std::string& name : *missing) {
            if (!libonnx::is_at_default(node, name)) return false;
            node.erase(name);
        }
        return true;
    }

private:
    bool crosses(int version) const { return to_ < version && version <= from_; }

    bool adapt_changed_meaning(Node& node) const {
        const std::string& op = node.op;
        if (op == "Split" && node.attribute("num_outputs") != nullptr) return drop_output_count(node);
        if (op == "Split" && crosses(13)) return make_attribute(node, "split");
        if (is_one_of(op, {"Squeeze", "Unsqueeze", "ReduceSum"})) return !crosses(13) || make_attribute(node, "axes");
        if (op.starts_with("Reduce") && crosses(18)) return make_attribute(node, "axes");
        if (is_one_of(op, {"Softmax", "LogSoftmax", "Hardmax"}) && crosses(13)) return state_last_axis(node);
        if (op == "Reshape" && crosses(14) && is_zero_harmless(node)) node.erase("allowzero");
        if (op == "Resize" && crosses(13)) fill_omitted_inputs(node);
        if (op == "GridSample" && crosses(20) && node.text("mode", "linear") != "nearest")
            node.set("mode", "bi" + node.text("mode", "linear"));
        if (const auto tensor = op == "Constant" ? node.output()->constant() : std::nullopt)
            node.attributes = {{"value", *tensor}};
        // Their defaults changed.
        return !(op == "RoiAlign" && crosses(16)) && !(op == "DFT" && crosses(20));
    }

    bool make_attribute(Node& node, const std::string& name) const {
        if (node.input(1) != nullptr) {
            const auto values = fold(*node.input(1), facts_);
            if (!values) return false;
            if (values->size() > 0) node.set(name, values->integers());
        }
        if (node.attribute(name) != nullptr) node.erase("noop_with_empty_axes");
        node.set_inputs({node.input(0)});
        return true;
    }

    /// Without `allowzero`, a size of 0 stands for that of the input's same axis.
    bool is_zero_harmless(const Node& reshape) const {
        const auto sizes = facts_[reshape.input(1)].integers();
        const Shape own = facts_[reshape.input(0)].shape.value_or(Shape{});
        for (size_t axis = 0; sizes && axis < sizes->size(); ++axis) {
            if (!refuted(equal((*sizes)[axis], 0)) && (axis >= own.size() || own[axis] != (*sizes)[axis])) return false;
        }
        return sizes.has_value();
    }

    /// Earlier opsets split only evenly.
    bool drop_output_count(Node& node) const {
        node.erase("num_outputs");
        const auto& first = facts_[node.outputs().front()].shape;
        return first && first == facts_[node.outputs().back()].shape;
    }

    /// Earlier opsets normalise over all axes from `axis` on, which is the same only for the last.
    bool state_last_axis(Node& node) const {
        const auto rank = facts_[node.input(0)].rank();
        const int64_t axis = node.integer("axis", -1);
        node.set("axis", axis);
        return axis == -1 || (rank && axis + 1 == static_cast<int64_t>(*rank));
    }

    static void fill_omitted_inputs(Node& resize) {
        for (const size_t index : {1, 2}) {
            if (resize.input(index) == nullptr)
                resize.set_input(index, Emitter(resize).constant(Tensor::of_reals(DataType::Float, {0}, {})));
        }
    }

    int from_;
    int to_;
    const Analysis& facts_;
};

}  // namespace

Refusal lower_opset(Model& model, int opset, const Analysis& facts) {
    struct Saved {
        Node* node;
        Attributes attributes;
        Values inputs;
    };
    const int old_opset = model.opset();
    const Lowering lowering(old_opset, opset, facts);
    std::vector<Saved> saved;
    Refusal refusal;
    for (Node* node : all_nodes(model.graph)) {
        if (refusal || !node->domain.empty() || !libonnx::is_standard(*node)) continue;
        saved.push_back({node, node->attributes, node->inputs()});
        if (!lowering.adapt(*node)) refusal = fmt::format("{} has no form in opset {}", describe(*node), opset);
    }
    model.opsets[""] = opset;
    for (const Saved& entry : saved) {
        if (!refusal && !libonnx::accepts_operands(*entry.node, [&](const Value* value) {
                return facts[value].is_sequence ? DataType::Undefined : facts[value].type;
            })) {
            refusal = fmt::format("{} does not take these operands in opset {}", describe(*entry.node), opset);
        }
    }
    if (!refusal) return std::nullopt;

    model.opsets[""] = old_opset;
    for (const Saved& entry : saved) {
        entry.node->attributes = entry.attributes;
        entry.node->set_inputs(entry.inputs);
    }
    return refusal;
}

}  // namespace trtmend
