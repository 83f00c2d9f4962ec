#include <algorithm>
#include <utility>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "speed/speedups.h"

// A frozen batch norm is exported as a Mul and an Add after a Conv. With those in between, TensorRT-RTX leaves the
// residual sum and the activation to a kernel of their own.

namespace trtmend {
namespace {

/// One entry for each channel, if it is constant along the other axes of a tensor of this rank.
std::optional<std::vector<double>> by_channel(Value* operand, size_t rank, int64_t channels) {
    const auto tensor = float_weights(operand);
    if (!tensor || tensor->dims.size() > rank) return std::nullopt;
    Ints dims = tensor->dims;
    dims.insert(dims.begin(), rank - dims.size(), 1);
    if (tensor->size() != 1 && (dims[1] != channels || std::cmp_not_equal(tensor->size(), channels)))
        return std::nullopt;
    std::vector<double> entries(channels);
    for (size_t i = 0; i < entries.size(); ++i) entries[i] = tensor->real_at(i % tensor->size());
    return entries;
}

bool fold_scales_into(Node& conv) {
    const auto weights = float_weights(conv.input(1));
    if (!weights || weights->dims.size() < 3) return false;
    const int64_t channels = weights->dims[0];
    std::vector<double> scales(channels, 1);
    std::vector<double> biases(channels, 0);
    if (conv.input(2) != nullptr) {
        const auto given = by_channel(conv.input(2), 2, channels);
        if (!given) return false;
        biases = *given;
    }
    Value* last = conv.output();
    for (Node* next = only_reader(*last); next != nullptr && (next->is("Mul") || next->is("Add"));
         next = only_reader(*last)) {
        const auto entries = by_channel(other_operand(*next, *last), weights->dims.size(), channels);
        if (!entries) break;
        for (size_t i = 0; i < scales.size(); ++i) {
            if (next->is("Mul")) scales[i] *= (*entries)[i];
            biases[i] = next->is("Mul") ? biases[i] * (*entries)[i] : biases[i] + (*entries)[i];
        }
        last = next->output();
    }
    if (last == conv.output()) return false;
    std::vector<double> scaled(weights->size());
    const size_t width = scaled.size() / channels;
    for (size_t i = 0; i < scaled.size(); ++i) scaled[i] = weights->real_at(i) * scales[i / width];
    Emitter e(conv);
    conv.set_inputs({conv.input(0), e.constant(Tensor::of_reals(DataType::Float, weights->dims, scaled)),
                     e.constant(Tensor::of_reals(DataType::Float, {channels}, biases))});
    Emitter::after(conv).replace(*last, Emitter::detach_output(conv));
    return true;
}

}  // namespace

size_t fold_scales(Model& model, const Analysis& /*facts*/) {
    return std::ranges::count_if(all_nodes(model.graph),
                                 [](Node* node) { return node->is("Conv") && fold_scales_into(*node); });
}

}  // namespace trtmend
