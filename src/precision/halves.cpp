#include "precision/halves.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "io/libonnx.h"
#include "ir/walk.h"
#include "precision/products.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "rewrite/four_bits.h"

namespace trtmend {
namespace {

constexpr double smallest_normal_fp16 = 6.1e-5;
constexpr double smallest_fp16 = 0x1p-24;
constexpr double headroom = 4;

bool is_light(const Node& node) {
    return is_view(node) || is_one_of(node.op, {"Add",
                                                "AveragePool",
                                                "BatchNormalization",
                                                "Clip",
                                                "Concat",
                                                "DepthToSpace",
                                                "Div",
                                                "Elu",
                                                "Erf",
                                                "Gelu",
                                                "GlobalAveragePool",
                                                "HardSigmoid",
                                                "HardSwish",
                                                "LeakyRelu",
                                                "MaxPool",
                                                "Mul",
                                                "PRelu",
                                                "Pad",
                                                "Relu",
                                                "Resize",
                                                "Sigmoid",
                                                "Slice",
                                                "Softmax",
                                                "SpaceToDepth",
                                                "Split",
                                                "Sub",
                                                "Tanh",
                                                "Transpose",
                                                "LayerNormalization",
                                                "RMSNormalization",
                                                "IsNaN",
                                                "Where",
                                                "Neg",
                                                "Expand"});
}

/// A norm takes its mean and its deviation in FP32 whatever its type, and returns them so.
bool has_statistics(const Node& node) { return node.is("LayerNormalization") && node.outputs().size() > 1; }

/// Only such weights are narrow, and the product that reads them computes in the type of their scales.
bool is_from_four_bits(const Value& value) {
    const Node* maker = value.producer;
    return maker != nullptr && dequantizes_four_bit_blocks(*maker) && maker->attribute("output_dtype") == nullptr;
}

/// The QuantizeLinear whose result this value is made from again, if there is one.
const Node* quantizer_of(const Value& value) {
    const Node* maker = value.producer;
    const Node* first = maker != nullptr && maker->is("DequantizeLinear") ? maker->input(0)->producer : nullptr;
    return first != nullptr && first->is("QuantizeLinear") && weights_of(first->input(1)) ? first : nullptr;
}

/// The same QuantizeLinear or DequantizeLinear on another operand, with its scales in this type.
Value* with_scales_in(DataType type, Emitter& e, const Node& node, Value* operand) {
    const Tensor given = weights_of(node.input(1)).value();
    std::vector<double> scales(given.size());
    for (size_t i = 0; i < scales.size(); ++i) {
        const double scale = given.real_at(i);
        scales[i] = scale > 0 && type == DataType::Float16 ? std::max(scale, smallest_fp16) : scale;
    }
    Values operands = node.inputs();
    operands[0] = operand;
    operands[1] = e.constant(Tensor::of_reals(type, given.dims, scales));
    return e.op(node.op, operands, node.attributes);
}

/// Arithmetic that stays FP32, and past which a region goes on.
bool is_wide_arithmetic(const Node& node) {
    return node.op.ends_with("Normalization") ||
           is_one_of(node.op, {"Abs", "DequantizeLinear", "Max", "Min", "Mish", "Pow", "QuantizeLinear", "Reciprocal",
                               "ReduceL2", "ReduceMean", "Softplus", "Sqrt"});
}

/// The nodes that work on the mean or the deviation of a norm that is spelt out, up to where those are applied.
std::set<const Node*> users_of_statistics(const std::vector<Node*>& nodes, const Analysis& facts) {
    std::set<const Node*> makers;
    std::set<const Node*> users;
    const auto is_statistic = [&](const Value* x) { return makers.contains(x->producer); };
    const auto is_no_data = [&](const Value* x) { return is_statistic(x) || facts[x].origin < Origin::InputValues; };
    for (const Node* node : nodes) {
        if (node->is("ReduceMean") || node->is("ReduceL2")) makers.insert(node);
        Values operands = node->inputs();
        std::erase(operands, nullptr);
        if (sums_products(*node) || std::ranges::none_of(operands, is_statistic)) continue;
        users.insert(node);
        if (std::ranges::all_of(operands, is_no_data)) makers.insert(node);
    }
    return users;
}

/// The scales of a Resize are floats whatever its type.
bool follows_type(const Node& node, size_t operand, const Analysis& facts) {
    return facts[node.input(operand)].type == DataType::Float && (operand == 0 || !node.is("Resize"));
}

Values typed_operands(const Node& node, const Analysis& facts) {
    Values operands;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
        if (follows_type(node, i, facts)) operands.push_back(node.input(i));
    }
    return operands;
}

/// In the order of the graph.
std::vector<Node*> choose_nodes(const Model& model, const Analysis& facts, const std::set<size_t>& products,
                                const std::set<size_t>& light) {
    std::vector<Node*> nodes = all_nodes(model.graph);
    const std::set<const Node*> in_norms = users_of_statistics(nodes, facts);
    const auto stays_wide = [&](const Node* node) {
        return in_norms.contains(node) || (!light.contains(node->id) && is_wide_arithmetic(*node));
    };
    std::set<const Node*> fed;
    const auto is_fed = [&](const Value* operand) { return fed.contains(operand->producer); };
    for (const Node* node : nodes) {
        const Values operands = light.contains(node->id) ? typed_operands(*node, facts) : Values{};
        // A residual connection may start at a value that is rounded for a product anyway.
        const auto is_at_hand = [&](Value* operand) {
            const auto is_product_read = [&](const Use& use) {
                return products.contains(use.node->id) || use.node->is("QuantizeLinear");
            };
            return is_fed(operand) || facts[operand].origin < Origin::InputValues ||
                   (node->is("Add") && std::ranges::any_of(operand->uses, is_product_read));
        };
        const bool reads_only_halves =
            std::ranges::any_of(operands, is_fed) && std::ranges::all_of(operands, is_at_hand);
        const auto passes_on = [&](const Value* operand) { return operand != nullptr && is_fed(operand); };
        if (products.contains(node->id) || reads_only_halves ||
            (stays_wide(node) && std::ranges::any_of(node->inputs(), passes_on)))
            fed.insert(node);
    }
    std::set<const Node*> chosen;
    const auto is_wanted = [&](const Value* output) {
        return output != nullptr &&
               std::ranges::any_of(output->uses, [&](const Use& use) { return chosen.contains(use.node); });
    };
    for (const Node* node : nodes | std::views::reverse) {
        if (products.contains(node->id) || (fed.contains(node) && std::ranges::any_of(node->outputs(), is_wanted)))
            chosen.insert(node);
    }
    std::erase_if(nodes, [&](const Node* node) { return !chosen.contains(node) || stays_wide(node); });
    return nodes;
}

}  // namespace

std::vector<Node*> half_candidates(const Model& model, const Analysis& facts, DataType type, bool has_half_scales) {
    std::vector<Node*> nodes = all_nodes(model.graph);
    std::erase_if(nodes, [&](const Node* node) {
        if (!node->domain.empty() || !(is_product(*node, facts) || is_light(*node))) return true;
        const Values operands = typed_operands(*node, facts);
        const bool gives_floats = facts[node->output()].type == DataType::Float || node->is("IsNaN");
        const auto is_dequantized = [&](const Value* x) {
            return x->producer != nullptr && is_quantized(*x->producer) && !is_from_four_bits(*x) &&
                   (!has_half_scales || quantizer_of(*x) == nullptr);
        };
        const auto type_of = [&](const Value* x) { return std::ranges::count(operands, x) > 0 ? type : facts[x].type; };
        return operands.empty() || !gives_floats || has_statistics(*node) ||
               std::ranges::any_of(operands, is_dequantized) || !libonnx::accepts_operands(*node, type_of);
    });
    return nodes;
}

Values half_values(const Node& node, const Analysis& facts) {
    Values values = typed_operands(node, facts);
    std::ranges::copy_if(node.outputs(), std::back_inserter(values),
                         [&](const Value* output) { return facts[output].type == DataType::Float; });
    return values;
}

bool fits_fp16(double largest) {
    return largest == 0 || (largest >= smallest_normal_fp16 && largest <= largest_fp16 / headroom);
}

void compute_in_half(Model& model, DataType type, const HalfNodes& nodes) {
    const Analysis facts(model);
    std::map<const Value*, Value*> twins;
    const std::function<Value*(Value*)> twin_of = [&](Value* x) {
        Value*& twin = twins[x];
        if (twin != nullptr) return twin;
        Emitter e = x->producer != nullptr ? Emitter::after(*x->producer) : Emitter::at_start(*x->graph);
        if (is_from_four_bits(*x)) return twin = with_scales_in(type, e, *x->producer, x->producer->input(0));
        if (const Node* quantizer = quantizer_of(*x)) {
            Value* steps = with_scales_in(type, e, *quantizer, twin_of(quantizer->input(0)));
            return twin = with_scales_in(type, e, *x->producer, steps);
        }
        const auto weights = weights_of(x);
        return twin = weights ? e.constant(weights->cast(type)) : e.cast(x, type);
    };
    for (Node* node : choose_nodes(model, facts, nodes.products, nodes.light)) {
        const bool has_wide_sum = nodes.with_wide_sums.contains(node->id);
        for (size_t i = 0; i < node->inputs().size(); ++i) {
            if (!follows_type(*node, i, facts)) continue;
            Value* twin = twin_of(node->input(i));
            node->set_input(i, has_wide_sum ? Emitter(*node).cast(twin, DataType::Float) : twin);
        }
        for (Value* output : Values(node->outputs())) {
            if (facts[output].type != DataType::Float) continue;
            Emitter e = Emitter::after(*node);
            Value* result = Emitter::detach_output(*node, output->output_index());
            twins[output] = has_wide_sum ? e.cast(result, type) : result;
            e.replace(*output, e.cast(twins[output], DataType::Float));
        }
    }
    tidy(model);
}

}  // namespace trtmend
