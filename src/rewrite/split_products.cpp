#include "rewrite/split_products.h"

#include <bit>
#include <cmath>

#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "rewrite/spread_sums.h"

namespace trtmend {
namespace {

/// TF32 lacks this many bits of a float's mantissa.
constexpr unsigned dropped_bits = 13;
/// A GPU reads other numbers of channels one by one, which takes longer than a fourth product.
constexpr int64_t channels_in_a_load = 4;

struct SplitOperand {
    Value* high;
    Value* low;
};

/// The high part and the low one.
std::pair<Tensor, Tensor> split_constant(const Tensor& tensor) {
    std::vector<double> high(tensor.size());
    std::vector<double> low(tensor.size());
    for (size_t i = 0; i < high.size(); ++i) {
        const auto whole = static_cast<float>(tensor.real_at(i));
        const uint32_t bits = std::bit_cast<uint32_t>(whole) >> dropped_bits << dropped_bits;
        high[i] = std::bit_cast<float>(bits);
        low[i] = std::isfinite(whole) ? whole - high[i] : 0;
    }
    return {Tensor::of_reals(DataType::Float, tensor.dims, high), Tensor::of_reals(DataType::Float, tensor.dims, low)};
}

/// Veltkamp's splitting. The Relus change nothing, but keep a compiler from simplifying the rounding away.
SplitOperand split_operand(Emitter& e, Value* x) {
    if (const auto tensor = x->constant()) {
        const auto [high, low] = split_constant(*tensor);
        return {e.constant(high), e.constant(low)};
    }
    constexpr double largest_without_overflow = 1e34;
    Value* size = e.op("Min", {e.op("Abs", {x}), e.real(largest_without_overflow)});
    Value* scaled = e.op("Relu", {e.mul(size, e.real((1U << dropped_bits) + 1))});
    Value* rounded = e.sub(scaled, e.op("Relu", {e.sub(scaled, size)}));
    Value* high = e.where(e.is_less(x, e.real(0)), e.op("Neg", {rounded}), rounded);
    return {high, e.sub(x, high)};
}

/// The channels of three tensors that are joined, in the order that keeps each group's together.
Ints by_group(int64_t groups, int64_t width) {
    Ints order;
    for (int64_t group = 0; group < groups; ++group) {
        for (int64_t i = 0; i < 3 * width; ++i) order.push_back((((i / width * groups) + group) * width) + (i % width));
    }
    return order;
}

}  // namespace

bool is_float_product(const Node& node, const Analysis& facts) {
    const bool has_two_factors = !node.is("Einsum") || node.inputs().size() == 2;
    return sums_products(node) && has_two_factors && facts[node.output()].type == DataType::Float &&
           facts[node.output()].origin == Origin::Data;
}

void split_product(Node& node, SizeEstimates& sizes) {
    const int64_t cuts = cuts_to_spread(node, sizes, 3);
    Emitter e(node);
    const SplitOperand a = split_operand(e, node.input(0));
    if (cuts > 0) {
        const auto [high, low] = split_constant(weights_of(node.input(1)).value());
        Value* joined = e.concat({a.low, a.high, a.high}, 1);
        replace_node(node, {convolve_in_parts(e, node, joined, {high, low, high}, cuts)});
        return;
    }
    const SplitOperand b = split_operand(e, node.input(1));
    const auto product = [&](const Values& operands) { return e.op(node.op, operands, node.attributes); };
    Values largest = node.inputs();
    // TensorRT-RTX can miscompute a chain of convolutions that add to each other's results.
    const int64_t groups = node.integer("group", 1);
    const auto weights = node.input(1)->constant();
    if ((node.is("Conv") && (groups == 1 || weights)) || (node.is("ConvTranspose") && groups == 1)) {
        Values left{a.low, a.high, a.high};
        Values right{b.high, b.low, b.high};
        if (node.is("Conv") && groups == 1 && weights && weights->dims.at(1) % channels_in_a_load != 0) {
            left.insert(left.begin(), a.low);
            right.insert(right.begin(), b.low);
        }
        largest[0] = e.concat(left, 1);
        largest[1] = e.concat(right, node.is("Conv") ? 1 : 0);
        if (groups > 1) largest[0] = e.gather(largest[0], e.ints(by_group(groups, weights.value().dims.at(1))), 1);
        replace_node(node, {product(largest)});
        return;
    }
    largest[0] = a.high;
    largest[1] = b.high;
    Value* rest = e.add(product({a.low, b.high}), product({a.high, b.low}));
    replace_node(node, {e.add(product(largest), rest)});
}

}  // namespace trtmend
