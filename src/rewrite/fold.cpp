#include "rewrite/fold.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/walk.h"
#include "runtime/constants.h"

namespace trtmend {
namespace {

constexpr size_t free_elements = 1 << 20;
constexpr int deepest_chain = 200;

class Folder {
public:
    Folder(const Analysis& facts, const KnownTensors& given)
        : facts_(facts), has_given_(!given.empty()), folded_(given.begin(), given.end()) {}

    std::optional<Tensor> value_of(const Value& value, int depth) {
        if (auto tensor = value.constant()) return tensor;
        if (auto tensor = facts_[&value].constant()) return tensor;
        if (!folded_.contains(&value)) folded_[&value] = compute(value, depth);
        return folded_[&value];
    }

private:
    std::optional<Tensor> compute(const Value& value, int depth) {
        const Node* node = value.producer;
        if (node == nullptr || depth > deepest_chain || is_random(*node) || !node->subgraphs().empty())
            return std::nullopt;
        if (facts_[&value].origin == Origin::Data && !has_given_) return std::nullopt;
        std::vector<Tensor> operands;
        size_t budget = free_elements;
        for (const Value* input : node->inputs()) {
            const auto operand = input != nullptr ? value_of(*input, depth + 1) : Tensor{};
            if (!operand) return std::nullopt;
            operands.push_back(*operand);
            budget = std::max(budget, operand->size());
        }
        const auto& shape = facts_[&value].shape;
        // With given tensors the sizes are not those of the facts, and only a size operand can make a result much
        // larger.
        const auto is_modest = [&](size_t index) { return Range::of(operands[index]).within(Range::between(-1, 64)); };
        const bool is_small = has_given_ && (node->is("Slice") || std::ranges::all_of(size_operands(*node), is_modest));
        if (!is_small && (!shape || std::cmp_greater(volume(*shape).bounds().hi, budget))) return std::nullopt;
        const auto results = evaluate_node(*node, operands);
        if (!results) return std::nullopt;
        return (*results)[value.output_index()];
    }

    const Analysis& facts_;
    bool has_given_;
    std::map<const Value*, std::optional<Tensor>> folded_;
};

}  // namespace

std::optional<Tensor> fold(const Value& value, const Analysis& facts, const KnownTensors& given) {
    return Folder(facts, given).value_of(value, 0);
}

KnownTensors fold_all(const Values& values, const Analysis& facts) {
    Folder folder(facts, {});
    KnownTensors folded;
    for (const Value* value : values) {
        if (auto tensor = folder.value_of(*value, 0)) folded[value] = std::move(*tensor);
    }
    return folded;
}

}  // namespace trtmend
