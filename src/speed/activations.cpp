#include <algorithm>

#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "speed/speedups.h"

// TensorRT-RTX fuses an activation into a Gemm only if no change of shape lies between them. The repair of convolutions
// on one point leaves one there, twice in each squeeze-and-excitation block.

namespace trtmend {
namespace {

/// The Unsqueeze that has made this value from the rows of a Gemm, or from what those have become.
const Node* unsqueeze_of_rows(const Value* value, const std::set<const Value*>& rows) {
    const Node* maker = value->producer;
    return maker != nullptr && maker->is("Unsqueeze") && rows.contains(maker->input(0)) ? maker : nullptr;
}

bool have_same_axes(const Node& a, const Node& b) {
    const auto axes_of = [](const Node& node) {
        const auto operand = weights_of(node.input(1));
        return operand ? operand->integers() : node.integers("axes");
    };
    return !axes_of(a).empty() && axes_of(a) == axes_of(b);
}

}  // namespace

size_t attach_activations(Model& model, const Analysis& /*facts*/) {
    std::set<const Value*> rows;
    size_t places = 0;
    for (Node* node : std::vector<Node*>(model.graph.nodes.begin(), model.graph.nodes.end())) {
        if (node->is("Gemm")) rows.insert(node->output());
        if (!is_pointwise(*node) || node->outputs().size() != 1) continue;
        const Node* first = nullptr;
        Values operands = node->inputs();
        const bool reads_only_rows = std::ranges::all_of(operands, [&](Value*& operand) {
            const auto scalar = weights_of(operand);
            if (operand == nullptr || (scalar && scalar->dims.empty())) return true;
            const Node* view = unsqueeze_of_rows(source_of_copy(operand), rows);
            if (view == nullptr) return false;
            if (first == nullptr) first = view;
            operand = view->input(0);
            return have_same_axes(*first, *view);
        });
        if (!reads_only_rows || first == nullptr) continue;
        Emitter e(*node);
        Values view_operands = first->inputs();
        view_operands[0] = e.op(node->op, operands, node->attributes);
        rows.insert(view_operands[0]);
        replace_node(*node, {e.op("Unsqueeze", view_operands, first->attributes)});
        ++places;
    }
    return places;
}

}  // namespace trtmend
