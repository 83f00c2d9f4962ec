#include <algorithm>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "speed/speedups.h"

// PyTorch exports scaled_dot_product_attention with the root of its scale on the queries, and again on the transposed
// keys. TensorRT-RTX then really transposes the keys, and turns them back for its fused attention.

namespace trtmend {
namespace {

struct Scaled {
    Value* operand = nullptr;
    double factor = 1;
};

/// A tensor that nothing but the product reads, without the constant factor that it may have got last.
Scaled unscaled(Value* value, const Analysis& facts) {
    const Node* maker = value->producer;
    if (maker == nullptr || !maker->is("Mul") || only_reader(*value) == nullptr) return {value};
    for (size_t i = 0; i < 2; ++i) {
        const auto factor = float_weights(maker->input(i));
        Value* operand = maker->input(1 - i);
        if (factor && factor->size() == 1 && factor->dims.size() <= facts[operand].rank().value_or(0))
            return {operand, factor->real_at(0)};
    }
    return {value};
}

bool move_scale_of_keys(Node& product, const Analysis& facts) {
    if (!product.is("MatMul")) return false;
    const Scaled queries = unscaled(product.input(0), facts);
    const Scaled keys = unscaled(product.input(1), facts);
    if (queries.operand == product.input(0) || keys.operand == product.input(1)) return false;
    Emitter e(product);
    product.set_inputs({e.mul(queries.operand, e.real(queries.factor * keys.factor)), keys.operand});
    return true;
}

}  // namespace

size_t join_scales(Model& model, const Analysis& facts) {
    return std::ranges::count_if(all_nodes(model.graph), [&](Node* node) { return move_scale_of_keys(*node, facts); });
}

}  // namespace trtmend
