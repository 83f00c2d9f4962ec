#include "rules/regrouping.h"

#include <utility>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rewrite/fold.h"

namespace trtmend {
namespace {

/// From this many channels in a group, TensorRT-RTX takes the kernels of an ordinary convolution.
constexpr int64_t wide_group = 16;

}  // namespace

bool has_narrow_groups(const Node& node, const Analysis& facts) {
    if (!node.is("Conv") || node.integer("group", 1) <= 1 || facts[node.output()].type != DataType::Float) return false;
    const auto kernel = facts[node.input(1)].static_shape();
    const Node* maker = node.input(1)->producer;
    return kernel && kernel->size() > 2 && (*kernel)[1] < wide_group && (maker == nullptr || !is_quantized(*maker));
}

Outcome widen_groups(RepairContext& context, const Fault& fault) {
    Node& node = *fault.node;
    if (!has_narrow_groups(node, context.facts)) return declined();
    const auto weights = fold(*node.input(1), context.facts);
    const int64_t groups = node.integer("group", 1);
    if (!weights) return declined("its weights are not constant");
    if (weights->size() == 0 || weights->dims[0] % groups != 0) return declined();
    Ints dims = weights->dims;
    int64_t joined = 1;
    while (joined < groups && (groups % joined != 0 || joined * dims[1] < wide_group)) ++joined;

    const size_t filter = weights->size() / dims[0];
    std::vector<double> wide(weights->size() * joined);
    for (size_t output = 0; std::cmp_less(output, dims[0]); ++output) {
        const size_t place = output / (dims[0] / groups) % joined;
        for (size_t i = 0; i < filter; ++i)
            wide[((output * joined + place) * filter) + i] = weights->real_at((output * filter) + i);
    }
    dims[1] *= joined;
    node.set_input(1, Emitter(node).constant(Tensor::of_reals(DataType::Float, dims, wide)));
    node.set("group", groups / joined);
    return repaired("joins its groups into wider ones, with zeros between their weights");
}

}  // namespace trtmend
