#include "rewrite/fold.h"

#include <algorithm>
#include <map>

#include "ir/walk.h"
#include "runtime/constants.h"

namespace trtmend {
namespace {

constexpr size_t free_elements = 1 << 20;
constexpr int deepest_chain = 200;

class Folder {
public:
    explicit Folder(const Analysis& facts) : facts_(facts) {}

    std::optional<Tensor> value_of(const Value& value, int depth) {
        if (auto tensor = value.constant()) return tensor;
        if (auto tensor = facts_[&value].constant()) return tensor;
        if (!folded_.contains(&value)) folded_[&value] = compute(value, depth);
        return folded_[&value];
    }

private:
    std::optional<Tensor> compute(const Value& value, int depth) {
        const Node* node = value.producer;
        if (node == nullptr || depth > deepest_chain || is_random(*node) || !node->subgraphs().empty()) return std::nullopt;
        if (facts_[&value].origin == Origin::Data) return std::nullopt;
        std::vector<Tensor> operands;
        size_t budget = free_elements;
        for (const Value* input : node->inputs()) {
            const auto operand = input != nullptr ? value_of(*input, depth + 1) : Tensor{};
            if (!operand) return std::nullopt;
            operands.push_back(*operand);
            budget = std::max(budget, operand->size());
        }
        const auto& shape = facts_[&value].shape;
        if (!shape || static_cast<size_t>(volume(*shape).bounds().hi) > budget) return std::nullopt;
        const auto results = evaluate_node(*node, operands);
        if (!results) return std::nullopt;
        return (*results)[value.output_index()];
    }

    const Analysis& facts_;
    std::map<const Value*, std::optional<Tensor>> folded_;
};

}  // namespace

std::optional<Tensor> fold(const Value& value, const Analysis& facts) { return Folder(facts).value_of(value, 0); }

}  // namespace trtmend
