#include "precision/blocks.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/walk.h"
#include "precision/products.h"

namespace trtmend {
namespace {

/// A bottleneck has three convolutions, and one more on its shortcut.
constexpr size_t longest_block = 4;

/// For each node, how many tensors have been computed before it and are still to be read.
std::map<const Node*, size_t> tensors_in_flight(const Graph& graph, const Analysis& facts) {
    const std::vector<Node*> nodes(graph.nodes.begin(), graph.nodes.end());
    std::map<const Node*, size_t> counts;
    std::set<const Value*> awaited;
    for (const Node* node : nodes | std::views::reverse) {
        for (const Value* result : node->outputs()) awaited.erase(result);
        for (const Value* operand : values_read_by(*node)) {
            if (facts[operand].origin >= Origin::InputValues) awaited.insert(operand);
        }
        counts[node] = awaited.size();
    }
    return counts;
}

}  // namespace

std::vector<std::set<size_t>> blocks_of(const std::vector<Node*>& products, const Analysis& facts, bool quantizes) {
    if (products.empty()) return {};
    auto in_flight = quantizes ? tensors_in_flight(*products[0]->graph, facts) : std::map<const Node*, size_t>();
    // Inside a block, its input is in flight too.
    const auto continues_block = [&](size_t index) {
        if (!quantizes || index == 0 || !products[index]->is("Conv") || !products[index - 1]->is("Conv")) return false;
        const auto has_fewer = [&](size_t other) { return in_flight[products[other]] < in_flight[products[index]]; };
        bool has_start = false;
        bool has_end = false;
        for (size_t distance = 1; distance < longest_block; ++distance) {
            has_start |= distance <= index && has_fewer(index - distance);
            has_end |= index + distance >= products.size() || has_fewer(index + distance);
        }
        return has_start && has_end;
    };
    std::vector<std::set<size_t>> blocks;
    for (size_t i = 0; i < products.size(); ++i) {
        const Node* mate = continues_block(i) ? products[i - 1] : partner_in_attention(*products[i]);
        const auto own = std::ranges::find_if(
            blocks, [&](const std::set<size_t>& block) { return mate != nullptr && block.contains(mate->id); });
        (own != blocks.end() ? *own : blocks.emplace_back()).insert(products[i]->id);
    }
    return blocks;
}

}  // namespace trtmend
