#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "speed/speedups.h"

// An attention makes its queries, keys and values from one tensor, and cuts each into heads. TensorRT-RTX then spends
// a kernel on each of the three, often on streams of their own. If the heads of one product are split instead, a
// single kernel does that, and the product adds the bias itself.

namespace trtmend {
namespace {

/// A merged result with more entries is too much to hold at once, or to store as a bias.
constexpr int64_t most_entries = 1 << 20;

/// A MatMul with weights, then maybe a bias and a factor, and a Reshape of the last axis into heads.
struct Projection {
    Node* product;
    Tensor weights;
    std::optional<Tensor> bias;
    double factor = 1;
    Value* heads = nullptr;
    int64_t head_size = 0;
    /// It reads the sum of these two. The offset is a position embedding, which the values of an attention do not get.
    Value* source = nullptr;
    std::optional<Tensor> offset;
};

std::optional<Projection> projection_at(Node& product, const Analysis& facts) {
    const auto weights = product.is("MatMul") ? float_weights(product.input(1)) : std::nullopt;
    if (!weights || weights->dims.size() != 2) return std::nullopt;
    Projection found{&product, *weights};
    Value* last = product.output();
    const auto take = [&](std::string_view op, const Ints& dims) -> std::optional<Tensor> {
        const Node* next = only_reader(*last);
        auto operand = next != nullptr && next->is(op) ? float_weights(other_operand(*next, *last)) : std::nullopt;
        if (!operand || operand->dims != dims) return std::nullopt;
        last = next->output();
        return operand;
    };
    found.bias = take("Add", {weights->dims[1]});
    if (const auto factor = take("Mul", {})) found.factor = factor->real_at(0);
    const Node* reshape = only_reader(*last);
    if (reshape == nullptr || !reshape->is("Reshape")) return std::nullopt;
    const auto& flat = facts[last].shape;
    const auto& cut = facts[reshape->output()].shape;
    if (!flat || !cut || cut->size() != flat->size() + 1 || !std::equal(flat->begin(), flat->end() - 1, cut->begin()) ||
        !cut->back().is_constant() || cut->back().offset() <= 0 || weights->dims[1] % cut->back().offset() != 0)
        return std::nullopt;
    found.source = product.input(0);
    found.heads = reshape->output();
    found.head_size = cut->back().offset();
    return found;
}

/// Looks behind a constant that is added to what other projections read as it is.
void split_off_offset(Projection& part, const std::set<const Value*>& sources, const Analysis& facts) {
    const Node* sum = part.source->producer;
    for (size_t i = 0; sum != nullptr && sum->is("Add") && i < 2; ++i) {
        Value* source = sum->input(i);
        const auto offset = sources.contains(source) ? float_weights(sum->input(1 - i)) : std::nullopt;
        if (!offset || offset->dims.empty() || offset->dims.back() != part.weights.dims[0] ||
            std::cmp_greater(offset->size(), most_entries) || facts[source].shape != facts[sum->output()].shape)
            continue;
        part.source = source;
        part.offset = offset;
        return;
    }
}

/// The dimensions of the merged bias, but for the last. Nothing if the offsets disagree on them.
std::optional<Ints> positions_of(const std::vector<Projection>& parts) {
    std::set<Ints> all;
    for (const Projection& part : parts) {
        if (part.offset) all.emplace(part.offset->dims.begin(), part.offset->dims.end() - 1);
    }
    if (all.size() > 1) return std::nullopt;
    return all.empty() ? Ints{} : *all.begin();
}

/// What a projection adds at one position: its bias, and the product of its offset.
std::vector<double> bias_at(const Projection& part, size_t position) {
    const size_t rows = part.weights.dims[0];
    std::vector<double> bias(part.weights.dims[1]);
    for (size_t i = 0; part.bias && i < bias.size(); ++i) bias[i] = part.bias->real_at(i);
    for (size_t row = 0; part.offset && row < rows; ++row) {
        const double offset = part.offset->real_at((position * rows) + row);
        for (size_t i = 0; i < bias.size(); ++i) bias[i] += offset * part.weights.real_at((row * bias.size()) + i);
    }
    for (double& entry : bias) entry *= part.factor;
    return bias;
}

/// More than three are the keys and values of many layers, which would all have to be held at once.
bool is_worth_merging(const std::vector<Projection>& parts, const Analysis& facts) {
    if (parts.size() < 2 || !positions_of(parts)) return false;
    int64_t entries = 0;
    for (const Projection& part : parts)
        entries += element_count(facts[part.heads].static_shape().value_or(Ints{-1})).value_or(most_entries);
    return parts.size() <= 3 || entries <= most_entries;
}

void merge(const std::vector<Projection>& parts, size_t rank) {
    const int64_t rows = parts[0].weights.dims[0];
    const int64_t head_size = parts[0].head_size;
    Ints head_counts;
    int64_t columns = 0;
    for (const Projection& part : parts) {
        head_counts.push_back(part.weights.dims[1] / head_size);
        columns += part.weights.dims[1];
    }
    Ints bias_dims = positions_of(parts).value();
    std::vector<double> bias;
    for (int64_t position = 0; position < element_count(bias_dims); ++position) {
        for (const Projection& part : parts) std::ranges::copy(bias_at(part, position), std::back_inserter(bias));
    }
    bias_dims.push_back(columns);
    std::vector<double> weights;
    weights.reserve(rows * columns);
    for (int64_t row = 0; row < rows; ++row) {
        for (const Projection& part : parts) {
            const int64_t width = part.weights.dims[1];
            for (int64_t i = 0; i < width; ++i)
                weights.push_back(part.weights.real_at((row * width) + i) * part.factor);
        }
    }
    // The first product stays, so that the reports still have its name.
    Node& product = *parts[0].product;
    product.set_inputs(
        {parts[0].source, Emitter(product).constant(Tensor::of_reals(DataType::Float, {rows, columns}, weights))});
    Emitter e = Emitter::after(product);
    Value* joined = Emitter::detach_output(product);
    if (std::ranges::any_of(parts, [](const Projection& part) { return part.bias || part.offset; }))
        joined = e.add(joined, e.constant(Tensor::of_reals(DataType::Float, bias_dims, bias)));
    // A zero keeps the length that the axis has.
    Ints dims(rank - 1, 0);
    dims.insert(dims.end(), {columns / head_size, head_size});
    const Node& split = e.split(e.reshape(joined, dims), rank - 1, head_counts);
    for (size_t i = 0; i < parts.size(); ++i) e.replace(*parts[i].heads, split.output(i));
}

}  // namespace

size_t merge_projections(Model& model, const Analysis& facts) {
    std::vector<Projection> all;
    std::set<const Value*> sources;
    for (Node* node : all_nodes(model.graph)) {
        auto found = projection_at(*node, facts);
        if (!found) continue;
        sources.insert(found->source);
        all.push_back(std::move(*found));
    }
    // By the id of the tensor that they read, that of their graph, and the size of a head.
    std::map<std::tuple<size_t, size_t, int64_t>, std::vector<Projection>> groups;
    for (Projection& part : all) {
        split_off_offset(part, sources, facts);
        groups[{part.source->id, part.product->graph->id, part.head_size}].push_back(part);
    }
    std::erase_if(groups, [&](const auto& entry) { return !is_worth_merging(entry.second, facts); });
    for (const auto& [key, parts] : groups) merge(parts, facts[parts[0].heads].shape.value().size() - 1);
    return groups.size();
}

}  // namespace trtmend
