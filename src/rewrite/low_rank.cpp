#include "rewrite/low_rank.h"

#include <algorithm>
#include <numeric>

#include "analysis/bounder.h"
#include "base/text.h"
#include "ir/walk.h"
#include "rewrite/emitter.h"

namespace trtmend {
namespace {

/// Gives each value as a tensor of low rank with the same entries in the same order.
class Flattener {
public:
    Flattener(Node& place, const Analysis& facts) : e_(place), facts_(facts) {}

    Value* entries_of(Value* value) {
        if (known_shape(facts_, value).size() <= highest_rank) return value;
        Value*& known = flat_[value];
        if (known == nullptr) known = compute(*value);
        return known;
    }

private:
    Value* compute(const Value& value) {
        if (auto tensor = value.constant()) {
            tensor->dims = {static_cast<int64_t>(tensor->size())};
            return e_.constant(*tensor);
        }
        const Node* node = value.producer;
        if (node == nullptr) throw CannotRewrite("an input has that rank");
        if (is_view(*node)) return entries_of(node->input(0));
        if (node->is("Transpose")) return transposed(*node);
        if (!node->domain.empty() || !is_one_of(node->op, {"Abs", "Add", "Cast", "Div", "Exp", "Expand", "Max", "Min",
                                                           "Mul", "Neg", "Relu", "Sigmoid", "Sub", "Tanh", "Where"}))
            throw CannotRewrite(describe(*node) + " has no form with merged axes");
        return broadcast(*node);
    }

    /// Moves each run of axes that stay together to its place. One such move needs only rank 4.
    Value* transposed(const Node& node) {
        const Shape& shape = known_shape(facts_, node.input(0));
        Ints now(shape.size());
        std::iota(now.begin(), now.end(), 0);
        const Ints wanted = node.integers("perm", {now.rbegin(), now.rend()});
        const auto size_of = [&](auto first, auto last) {
            return std::accumulate(first, last, Expr(1),
                                   [&](const Expr& product, int64_t axis) { return product * shape.at(axis); });
        };
        Value* x = entries_of(node.input(0));
        while (now != wanted) {
            const auto [place, goal] = std::ranges::mismatch(now, wanted);
            const auto first = std::find(place, now.end(), *goal);
            if (first == now.end()) throw CannotRewrite("its permutation is not one");
            const auto last = std::mismatch(first, now.end(), goal, wanted.end()).first;
            x = e_.transpose(e_.reshape_to(x, {size_of(now.begin(), place), size_of(place, first), size_of(first, last),
                                               size_of(last, now.end())}),
                             {0, 2, 1, 3});
            std::rotate(place, first, last);
        }
        return x;
    }

    /// Merges neighbouring axes along which the same operands are stretched.
    Value* broadcast(const Node& node) {
        const Shape& result = known_shape(facts_, node.output());
        Values operands = node.is("Expand") ? Values{node.input(0)} : node.inputs();
        std::vector<Shape> merged(operands.size() + 1);
        std::vector<bool> previous;
        for (size_t axis = 0; axis < result.size(); ++axis) {
            if (result[axis] == 1) continue;
            std::vector<bool> is_full;
            for (const Value* operand : operands) {
                const Shape& own = known_shape(facts_, operand);
                const Expr size = axis + own.size() < result.size() ? 1 : own[axis + own.size() - result.size()];
                if (size != 1 && size != result[axis]) throw CannotRewrite("it is not known which operands broadcast");
                is_full.push_back(size != 1);
            }
            is_full.push_back(true);
            for (size_t i = 0; i < merged.size(); ++i) {
                if (is_full != previous) merged[i].emplace_back(1);
                if (is_full[i]) merged[i].back() = merged[i].back() * result[axis];
            }
            previous = is_full;
        }
        if (merged.back().size() > highest_rank) throw CannotRewrite("too few of its axes can be merged");
        for (size_t i = 0; i < operands.size(); ++i) operands[i] = e_.reshape_to(entries_of(operands[i]), merged[i]);
        return node.is("Expand") ? e_.expand_to(operands[0], merged.back()) : e_.op(node.op, operands, node.attributes);
    }

    Emitter e_;
    const Analysis& facts_;
    std::unordered_map<const Value*, Value*> flat_;
};

}  // namespace

Refusal avoid_high_rank(const Value& first, const Analysis& facts) {
    std::vector<const Value*> region{&first};
    std::vector<Node*> exits;
    for (size_t i = 0; i < region.size(); ++i) {
        if (region[i]->is_output()) return "an output has that rank";
        for (const Use& use : region[i]->uses) {
            const Value* result = use.node->output();
            const bool is_high = facts[result].rank() > highest_rank;
            if (is_high && std::ranges::count(region, result) == 0) region.push_back(result);
            if (is_high) continue;
            if (!is_view(*use.node) && !(use.node->is("Shape") && facts[result].integers()))
                return describe(*use.node) + " has no form with merged axes";
            exits.push_back(use.node);
        }
    }
    Values results;
    for (Node* exit : exits) {
        Emitter e(*exit);
        const auto is_from_region = [&](const Symbol& symbol) {
            return std::ranges::count(region, symbol.source) > 0 || symbol.source == exit->output();
        };
        const Shape sizes =
            exit->is("Shape") ? facts[exit->output()].integers().value() : known_shape(facts, exit->output());
        if (std::ranges::any_of(sizes, [&](const Expr& size) { return mentions(size, is_from_region); }))
            return "its sizes have no formula";
        if (exit->is("Shape")) {
            results.push_back(e.compute(sizes));
            continue;
        }
        Value* entries = Flattener(*exit, facts).entries_of(exit->input(0));
        results.push_back(e.reshape_to(entries, sizes));
    }
    for (size_t i = 0; i < exits.size(); ++i) replace_node(*exits[i], {results[i]});
    return std::nullopt;
}

}  // namespace trtmend
