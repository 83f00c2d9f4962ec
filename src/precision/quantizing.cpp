#include "precision/quantizing.h"

#include <algorithm>
#include <cmath>

#include "ir/walk.h"
#include "precision/products.h"
#include "rewrite/edit.h"
#include "rewrite/packed.h"

namespace trtmend {
namespace {

/// TensorRT's FP8 kernels take channels in multiples of this.
constexpr int64_t fp8_channels = 16;
/// The shorter of the two that TensorRT has kernels for.
constexpr int64_t int4_block = 64;
constexpr double largest_int4 = 7;

Value* rounded_weights(Emitter& e, Node& product, DataType type, const ScaledWeights& own) {
    const Ints dims = weights_of(product.input(1)).value().dims;
    // TensorRT 8 does not take the kernel's shape from computed weights.
    if (product.is("Conv")) product.set("kernel_shape", Ints(dims.begin() + 2, dims.end()));
    Value* stored = own.changed ? e.constant(*own.changed) : source_of_copy(product.input(1));
    if (!own.axis) return rounded_to(type, e, stored, {}, own.scales);
    return rounded_to(type, e, stored, {std::ssize(own.scales)}, own.scales, {{"axis", *own.axis}});
}

Value* weights_in_blocks(Emitter& e, const Node& product) {
    const Tensor weights = weights_of(product.input(1)).value();
    const size_t axis = 1 - output_axis(product);
    Ints dims = weights.dims;
    dims[axis] /= int4_block;
    const auto block_of = [&](size_t row, size_t column) {
        return axis == 0 ? (row / int4_block * dims[1]) + column : (row * dims[1]) + (column / int4_block);
    };
    const size_t columns = weights.dims[1];
    std::vector<double> scales(dims[0] * dims[1]);
    for (size_t i = 0, count = weights.size(); i < count; ++i) {
        double& scale = scales[block_of(i / columns, i % columns)];
        scale = std::max(scale, std::abs(weights.real_at(i)) / largest_int4);
    }
    keep_positive(scales);
    const auto step_at = [&](size_t row, size_t column) {
        return static_cast<int>(std::round(weights.real_at((row * columns) + column) / scales[block_of(row, column)]));
    };
    const Tensor steps{DataType::Int4, weights.dims, pack_integers(weights.dims[0], columns, 4, step_at)};
    return e.op("DequantizeLinear", {e.constant(steps), e.constant(Tensor::of_reals(DataType::Float, dims, scales))},
                {{"axis", static_cast<int64_t>(axis)}, {"block_size", int4_block}});
}

Value* quantized_operand(Emitter& e, Node& product, size_t operand, DataType type, const Calibrations& calibrations,
                         const WeightScales& weights) {
    Value* x = product.input(operand);
    if (type == DataType::Int4) return operand == 0 ? x : weights_in_blocks(e, product);
    if (weights_of(x)) return rounded_weights(e, product, type, weights.at(product.id));
    const Calibration& own = calibrations.at(x->id);
    return rounded_to(type, e, smoothed(e, x, own.smoothing), {}, {own.scale});
}

}  // namespace

bool can_quantize(const Node& node, const Analysis& facts, DataType type) {
    if (!is_product(node, facts) || node.is("Einsum") || node.graph->owner != nullptr) return false;
    const auto is_rounded = [](const Value* x) { return x->producer != nullptr && is_quantized(*x->producer); };
    if (weights_of(node.input(0)) || is_rounded(node.input(0)) || is_rounded(node.input(1))) return false;
    const auto weights = weights_of(node.input(1));
    if (!weights) return type == DataType::Float8 && partner_in_attention(node) != nullptr;
    const Ints& dims = weights->dims;
    if (weights->size() == 0 || (node.is("MatMul") && dims.size() != 2)) return false;
    if (type == DataType::Int4) return dims.size() == 2 && dims[1 - output_axis(node)] % int4_block == 0;
    if (type == DataType::Int8) return !node.is("ConvTranspose") || node.integer("group", 1) == 1;
    return !node.is("ConvTranspose") && node.integer("group", 1) == 1 && dims[0] % fp8_channels == 0 &&
           dims[1] % fp8_channels == 0;
}

Values activations_of(const std::vector<Node*>& products, DataType type) {
    Values activations;
    for (const Node* node : type == DataType::Int4 ? std::vector<Node*>{} : products) {
        activations.push_back(node->input(0));
        if (!weights_of(node->input(1))) activations.push_back(node->input(1));
    }
    return activations;
}

void quantize(Model& model, DataType type, const std::set<size_t>& products, const Calibrations& calibrations,
              const WeightScales& weights) {
    const auto is_chosen = [&](const Node* node) { return node != nullptr && products.contains(node->id); };
    std::map<const Value*, Value*> twins;
    for (Node* node : all_nodes(model.graph)) {
        // The weights go first, since they follow the activation's own calibration.
        for (size_t i = is_chosen(node) ? 2 : 0; i-- > 0;) {
            Value* x = node->input(i);
            Emitter e(*node);
            if (!twins.contains(x) || weights_of(x))
                twins[x] = quantized_operand(e, *node, i, type, calibrations, weights);
            node->set_input(i, twins[x]);
        }
        // TensorRT fuses a residual into a convolution only if that is quantized too.
        for (size_t i = 0; i < 2 && node->is("Add") && type != DataType::Int4; ++i) {
            const Node* maker = node->input(i)->producer;
            const Value* residual = node->input(1 - i);
            if (is_chosen(maker) && maker->is("Conv") && twins.contains(residual) &&
                calibrations.contains(residual->id) && calibrations.at(residual->id).smoothing.empty())
                node->set_input(1 - i, twins[residual]);
        }
    }
    tidy(model);
}

}  // namespace trtmend
