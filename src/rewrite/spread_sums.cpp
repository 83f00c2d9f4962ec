#include "rewrite/spread_sums.h"

#include <cmath>

#include "ir/walk.h"
#include "rewrite/edit.h"

namespace trtmend {
namespace {

/// A tile has this many pixels, and as many channels.
constexpr double side_of_a_tile = 128;
/// Three for each multiprocessor of a large GPU.
constexpr double most_usual_tiles = 384;
/// They take 256 MiB.
constexpr double most_tiles = 4096;
/// Adding the parts takes another kernel, which two of them do not make up for.
constexpr int64_t fewest_parts = 3;
constexpr int64_t most_parts = 12;
constexpr int64_t fewest_terms_in_a_part = 512;
/// The fast kernels take channels in multiples of this.
constexpr int64_t channels_in_a_step = 32;
/// From here on, Slice takes its ends as operands.
constexpr int opset_of_slice_operands = 10;

}  // namespace

int64_t cuts_to_spread(const Node& conv, SizeEstimates& sizes, int64_t sets) {
    if (!conv.is("Conv") || conv.integer("group", 1) != 1 || conv.graph->model->opset() < opset_of_slice_operands)
        return 0;
    const auto weights = weights_of(conv.input(1));
    if (!weights || weights->type != DataType::Float || weights->dims.size() != 4 || weights->size() == 0) return 0;
    const Ints& dims = weights->dims;
    const auto tiles_of = [channels = static_cast<double>(dims[0])](double elements) {
        return std::ceil(elements / channels / side_of_a_tile) * std::ceil(channels / side_of_a_tile);
    };
    int64_t best = 0;
    for (int64_t cuts = 1; cuts * sets <= most_parts && dims[1] % (cuts * channels_in_a_step) == 0; cuts *= 2) {
        if (cuts * sets < fewest_parts || dims[1] / cuts * dims[2] * dims[3] < fewest_terms_in_a_part) continue;
        const auto parts = static_cast<double>(cuts * sets);
        // A split product needs its sets anyway, so they still pay on a GPU that is twice as full.
        if (tiles_of(sizes.usual(conv.output())) * parts <= most_usual_tiles * (cuts == 1 ? 2 : 1) &&
            tiles_of(sizes.largest(conv.output())) * parts <= most_tiles)
            best = cuts;
    }
    return best;
}

Value* convolve_in_parts(Emitter& e, const Node& conv, Value* x, const std::vector<Tensor>& sets, int64_t cuts) {
    const Ints& dims = sets.front().dims;
    const int64_t outputs = dims[0];
    const int64_t parts = cuts * std::ssize(sets);
    const size_t run = sets.front().bytes.view.size() / outputs / cuts;
    std::string bytes;
    for (int64_t part = 0; part < parts; ++part) {
        for (int64_t output = 0; output < outputs; ++output)
            bytes += sets[part / cuts].bytes.view.substr(((output * cuts) + (part % cuts)) * run, run);
    }
    const Tensor weights{
        DataType::Float, {parts * outputs, dims[1] / cuts, dims[2], dims[3]}, Bytes::own(std::move(bytes))};
    Node& grouped = e.node("Conv", {x, e.constant(weights)}, conv.attributes);
    grouped.set("group", parts);
    // Unlike a ReduceSum, these fuse with whatever follows.
    Value* sum = e.slice(grouped.output(), 1, 0, outputs);
    for (int64_t part = 1; part < parts; ++part)
        sum = e.add(sum, e.slice(grouped.output(), 1, part * outputs, (part + 1) * outputs));
    return conv.input(2) != nullptr ? e.add(sum, e.along(conv.input(2), 1, dims.size())) : sum;
}

}  // namespace trtmend
