#include <algorithm>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rewrite/fold.h"
#include "speed/speedups.h"

// TensorRT-RTX folds most constants itself, but computes a Resize, a CumSum or a scatter of them in every run, and all
// that follows from those. Position embeddings and masks are made so.

namespace trtmend {
namespace {

/// More would make the file and the engine notably larger.
constexpr int64_t most_folded_entries = 1 << 20;

bool is_all(const Tensor& tensor, double value) {
    for (size_t i = 0, count = tensor.size(); i < count; ++i) {
        if (tensor.real_at(i) != value) return false;
    }
    return true;
}

/// Such as a mask that hides nothing. Returns the operand that it passes on.
Value* unchanged_operand(const Node& node, const Analysis& facts) {
    if (!node.is("Add") && !node.is("Mul")) return nullptr;
    for (size_t i = 0; i < 2; ++i) {
        const auto neutral = float_weights(node.input(i));
        const auto& shape = facts[node.input(1 - i)].shape;
        if (neutral && shape && shape == facts[node.output()].shape && is_all(*neutral, node.is("Add") ? 0 : 1))
            return node.input(1 - i);
    }
    return nullptr;
}

}  // namespace

size_t fold_constant_work(Model& model, const Analysis& facts) {
    const auto is_fixed = [&](const Value* value) {
        return value == nullptr || facts[value].origin == Origin::Constant || facts[value].constant();
    };
    const auto reads_more = [&](const Use& use) { return !std::ranges::all_of(use.node->inputs(), is_fixed); };
    const std::vector<Node*> nodes(model.graph.nodes.begin(), model.graph.nodes.end());
    Values results;
    for (const Node* node : nodes) {
        for (Value* value : node->outputs()) {
            if (value == nullptr || weights_of(value) || !std::ranges::any_of(value->uses, reads_more)) continue;
            const Facts& own = facts[value];
            const auto dims = own.static_shape();
            // TensorRT works out sizes on the host.
            if (dims && own.origin < Origin::InputValues && (own.type == DataType::Float || !own.constant()) &&
                element_count(*dims).value_or(INT64_MAX) <= most_folded_entries && !value->is_output())
                results.push_back(value);
        }
    }
    size_t places = 0;
    const KnownTensors folded = fold_all(results, facts);
    for (Value* value : results) {
        if (!folded.contains(value)) continue;
        Emitter e = Emitter::after(*value->producer);
        e.replace(*value, e.constant(folded.at(value)));
        ++places;
    }
    for (Node* node : nodes) {
        Value* operand = unchanged_operand(*node, facts);
        if (operand == nullptr || node->output()->is_output()) continue;
        Emitter::after(*node).replace(*node->output(), operand);
        ++places;
    }
    return places;
}

}  // namespace trtmend
