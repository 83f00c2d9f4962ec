#include <set>

#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "speed/speedups.h"

// TensorRT-RTX fuses a Sigmoid or a SiLU into a Gemm only if no change of shape lies between them. The repair of
// convolutions on one point leaves one there, twice in each squeeze-and-excitation block. A Relu is fused anyway, and a
// fused HardSigmoid makes the launch slower.

namespace trtmend {
namespace {

/// The Unsqueeze that has made this value from the rows of a Gemm, or from what those have become.
const Node* unsqueeze_of_rows(Value* value, const std::set<const Value*>& rows) {
    const Node* maker = source_of_copy(value)->producer;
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
        if (!node->is("Sigmoid") && !node->is("Mul")) continue;
        const Node* first = unsqueeze_of_rows(node->input(0), rows);
        const Node* last = unsqueeze_of_rows(node->inputs().back(), rows);
        if (first == nullptr || last == nullptr || !have_same_axes(*first, *last)) continue;
        Values operands{first->input(0)};
        if (node->is("Mul")) operands.push_back(last->input(0));
        Emitter e(*node);
        Values view_operands = first->inputs();
        view_operands[0] = e.op(node->op, operands);
        rows.insert(view_operands[0]);
        replace_node(*node, {e.op("Unsqueeze", view_operands, first->attributes)});
        ++places;
    }
    return places;
}

}  // namespace trtmend
