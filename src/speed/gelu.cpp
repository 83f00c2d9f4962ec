#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "speed/speedups.h"

// GELU's Erf takes a third of the time of the product that it is fused into, while the GPU has an instruction for Tanh.
// The usual formula with Tanh is off by 0.0005, which moves outputs about as far as FP16 does, so this has a term more.
// TensorRT-RTX mostly gives it a kernel of its own. Fused, it would save the GPU little, and cost the host more.

namespace trtmend {
namespace {

/// From here on, Clip takes its bounds as operands.
constexpr int opset_of_clip_operands = 11;

struct Gelu {
    Value* x;
    Value* result;
};

/// The other operand, if this node has the operator and a scalar operand of about this value.
Value* beside_scalar(const Node* node, std::string_view op, double value) {
    constexpr double fp32_steps = 1e-6;
    for (size_t i = op == "Div" ? 1 : 0; node != nullptr && node->is(op) && i < 2; ++i) {
        const auto scalar = float_weights(node->input(i));
        if (scalar && scalar->dims.empty() && std::abs(scalar->real_at(0) - value) < fp32_steps)
            return node->input(1 - i);
    }
    return nullptr;
}

/// Exporters write x * 0.5 * (1 + erf(x / sqrt(2))) with its factors in any order.
std::optional<Gelu> gelu_around(const Node& node) {
    if (node.is("Gelu") && node.text("approximate", "none") == "none") return Gelu{node.input(0), node.output()};
    if (!node.is("Erf")) return std::nullopt;
    const Node* scaling = node.input(0)->producer;
    Value* x = beside_scalar(scaling, "Div", std::numbers::sqrt2);
    if (x == nullptr) x = beside_scalar(scaling, "Mul", 1 / std::numbers::sqrt2);
    const Node* sum = only_reader(*node.output());
    const Node* first = beside_scalar(sum, "Add", 1) != nullptr ? only_reader(*sum->output()) : nullptr;
    if (x == nullptr || first == nullptr || !first->is("Mul")) return std::nullopt;
    const Value* factor = other_operand(*first, *sum->output());
    if (beside_scalar(factor->producer, "Mul", 0.5) == x) return Gelu{x, first->output()};
    const Node* second = only_reader(*first->output());
    if (second == nullptr || !second->is("Mul")) return std::nullopt;
    const bool is_whole =
        factor == x ? beside_scalar(second, "Mul", 0.5) != nullptr
                    : beside_scalar(first, "Mul", 0.5) != nullptr && other_operand(*second, *first->output()) == x;
    return is_whole ? std::optional(Gelu{x, second->output()}) : std::nullopt;
}

/// Directly, or through the sum with a bias.
bool follows_matmul(const Value& x) {
    const auto is_product = [](const Value* one) { return one->producer != nullptr && one->producer->is("MatMul"); };
    return is_product(&x) ||
           (x.producer != nullptr && x.producer->is("Add") && std::ranges::any_of(x.producer->inputs(), is_product));
}

/// A minimax fit, which is off by at most 0.00003.
Value* gelu_by_tanh(Emitter& e, Value* x) {
    // Tanh is 1 from here on, even in FP32, and the polynomial would soon turn around.
    constexpr double flat_from = 6;
    constexpr std::array terms{0.7975719, 0.03696348, -0.000346123};
    Value* near = e.op("Clip", {x, e.real(-flat_from), e.real(flat_from)});
    Value* square = e.mul(near, near);
    Value* rest = e.mul(square, e.add(e.mul(square, e.real(terms[2])), e.real(terms[1])));
    Value* erf = e.op("Tanh", {e.mul(near, e.add(rest, e.real(terms[0])))});
    return e.mul(x, e.add(e.mul(erf, e.real(0.5)), e.real(0.5)));
}

}  // namespace

size_t approximate_gelu(Model& model, const Analysis& facts) {
    if (model.opset() < opset_of_clip_operands) return 0;
    return std::ranges::count_if(all_nodes(model.graph), [&](const Node* node) {
        const auto gelu = gelu_around(*node);
        if (!gelu || facts[gelu->x].type != DataType::Float || !follows_matmul(*gelu->x)) return false;
        Emitter e(*gelu->result->producer);
        e.replace(*gelu->result, gelu_by_tanh(e, gelu->x));
        return true;
    });
}

}  // namespace trtmend
