#include <algorithm>
#include <numeric>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

constexpr int longest_link = 8;

/// Whether its one window covers its whole input, which makes it a matrix product.
bool gives_one_point(const Node& node, const Analysis& facts) {
    if (!node.is("Conv") || node.integer("group", 1) != 1) return false;
    const auto& input = facts[node.input(0)].shape;
    const auto& result = facts[node.output()].shape;
    const auto kernel = facts[node.input(1)].static_shape();
    if (!input || !result || !kernel || input->size() != kernel->size() || volume(*result, 2) != 1) return false;
    const Ints pads = node.integers("pads");
    const Ints dilations = node.integers("dilations");
    for (size_t axis = 2; axis < kernel->size(); ++axis) {
        const auto length = (*input)[axis].constant();
        const bool is_plain =
            node.text("auto_pad", "NOTSET") == "NOTSET" && (dilations.empty() || dilations.at(axis - 2) == 1);
        if (!length || (!is_plain && (*kernel)[axis] > 1) ||
            (pads.empty() ? 0 : pads.at(axis - 2)) + *length > (*kernel)[axis])
            return false;
    }
    const Node* maker = node.input(1)->producer;
    return maker == nullptr || !is_quantized(*maker);
}

/// Such a convolution, from which the value is computed entry by entry.
Node* point_convolution_behind(const Value* value, const Analysis& facts, int depth) {
    Node* maker = value != nullptr ? value->producer : nullptr;
    if (maker == nullptr || depth > longest_link) return nullptr;
    if (gives_one_point(*maker, facts)) return maker;
    const bool passes_on = is_view(*maker) || is_pointwise(*maker) || maker->is("BatchNormalization");
    return passes_on ? point_convolution_behind(maker->input(0), facts, depth + 1) : nullptr;
}

void detect_point_convolutions(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("convolutions-on-one-point");
    std::set<const Node*> found;
    for (Node* node : in.nodes) {
        if (limit == nullptr || !gives_one_point(*node, in.facts)) continue;
        Node* first = point_convolution_behind(node->input(0), in.facts, 0);
        if (first == nullptr || in.facts[node->input(0)].shape.value()[0].bounds().hi <= 1) continue;
        for (Node* one : {first, node}) {
            if (!found.insert(one).second) continue;
            faults.push_back({.node = one,
                              .summary = "it is one of two convolutions in a row whose result is a single point, and "
                                         "the target may compute only the first of a batch rightly",
                              .limit = limit,
                              .severity = Severity::Warning});
        }
    }
}

Outcome multiply_matrices(RepairContext& context, const Fault& fault) {
    Node& node = *fault.node;
    if (!gives_one_point(node, context.facts)) return declined();
    const Shape input = context.facts[node.input(0)].shape.value();
    const Ints kernel = context.facts[node.input(1)].static_shape().value();
    const Ints pads = node.integers("pads");
    Emitter e(node);
    Value* weights = node.input(1);
    for (size_t axis = 2; axis < kernel.size(); ++axis) {
        const int64_t before = pads.empty() ? 0 : pads.at(axis - 2);
        if (input[axis] != kernel[axis]) weights = e.slice(weights, axis, before, input[axis] + before);
    }
    Value* bias = node.input(2) != nullptr ? node.input(2) : e.real(0, context.facts[node.output()].type);
    Value* rows =
        e.op("Gemm", {e.op("Flatten", {node.input(0)}), e.op("Flatten", {weights}), bias}, {{"transB", int64_t{1}}});
    Ints axes(kernel.size() - 2);
    std::iota(axes.begin(), axes.end(), 2);
    replace_node(node, {e.unsqueeze(rows, axes)});
    return repaired("computes it as the matrix product that it is");
}

}  // namespace

Rule point_convolutions_rule() {
    return {
        .code = "TM129",
        .name = "point-convolutions",
        .title = "Convolutions on a single point may be wrong in a batch",
        .problem =
            "Where one convolution gives a picture of 1 by 1 and another reads it, as on the last level of an SSD, "
            "TensorRT-RTX 1.6 on Hopper can get all but the first of a batch wrong. That depends on the profile.",
        .repair = "Both become matrix products.",
        .advice = "Build for a batch of 1.",
        .detect = detect_point_convolutions,
        .strategies = {multiply_matrices},
    };
}

}  // namespace trtmend
