#include "rewrite/vectorize.h"

#include <algorithm>

#include "base/text.h"
#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rewrite/loops.h"

namespace trtmend {
namespace {

/// Computes, in front of a Loop, what a single number of its body is in each iteration.
class Vectorizer {
public:
    Vectorizer(Node& loop, const Analysis& facts, Expr trips)
        : loop_(loop), body_(loop.subgraph("body")), facts_(facts), trips_(std::move(trips)), e_(loop) {
        varying_.insert(body_.inputs.begin(), body_.inputs.end());
        for (const Node* node : body_.nodes) {
            const auto varies = [this](const Value* value) { return varying_.contains(value); };
            if (is_random(*node) || !node->subgraphs().empty() || std::ranges::any_of(node->inputs(), varies))
                varying_.insert(node->outputs().begin(), node->outputs().end());
        }
        varying_.erase(nullptr);
    }

    /// A vector with one entry for each iteration, or a scalar if they are all equal.
    Value* each(Value* value) {
        if (volume(known_shape(facts_, value)) != 1) throw CannotRewrite("its terms come from larger tensors");
        Value*& known = vectors_[value];
        if (known == nullptr) known = varying_.contains(value) ? each_varying(value) : e_.to_scalar(hoisted(value));
        return known;
    }

private:
    Value* each_varying(const Value* value) {
        if (value == body_.inputs[0]) return e_.positions(trips_);
        const Node* node = value->producer;
        if (node == nullptr) throw CannotRewrite("its terms depend on a carried value");
        if (node->is("Gather") && !varying_.contains(node->input(0)))
            return e_.gather(e_.reshape(hoisted(node->input(0)), {-1}), each(node->input(1)));
        if (node->domain.empty() && is_one_of(node->op, {"Identity", "Reshape", "Squeeze", "Unsqueeze"}))
            return each(node->input(0));
        if (!node->domain.empty() ||
            !is_one_of(node->op, {"Abs", "Add", "And", "Cast", "Equal", "Greater", "GreaterOrEqual", "Less",
                                  "LessOrEqual", "Max", "Min", "Mul", "Neg", "Not", "Or", "Sub", "Where"}))
            throw CannotRewrite(describe(*node) + " cannot run for all iterations at once");
        Values operands = node->inputs();
        for (Value*& operand : operands) operand = each(operand);
        return e_.op(node->op, operands, node->attributes);
    }

    Value* hoisted(Value* value) {
        if (value == nullptr || value->graph != &body_ || cloner_.values.contains(value)) return cloner_[value];
        if (value->producer == nullptr) return cloner_.values[value] = e_.constant(value->initializer.value());
        for (Value* operand : value->producer->inputs()) hoisted(operand);
        cloner_.clone(*value->producer, *loop_.graph, &loop_);
        return cloner_[value];
    }

    Node& loop_;
    const Graph& body_;
    const Analysis& facts_;
    Expr trips_;
    Emitter e_;
    Cloner cloner_;
    std::unordered_set<const Value*> varying_;
    std::unordered_map<const Value*, Value*> vectors_;
};

}  // namespace

Refusal sum_outside(Node& loop, size_t index, const Analysis& facts) {
    const Graph& body = loop.subgraph("body");
    const Value* own = body.inputs[index + 2];
    const Node* add = source_of_copy(body.outputs[index + 1])->producer;
    const auto trips = exact_trips(loop, facts);
    if (add == nullptr || !add->is("Add") || std::ranges::count(add->inputs(), own) != 1 || !trips ||
        !is_integer(facts[own].type))
        return "";
    Value* term = add->input(add->input(0) == own ? 1 : 0);
    if (!facts[term].shape || facts[term].rank() > facts[loop.input(index + 2)].rank()) return "";
    // What moves out must be something that the Loop would have run.
    if (!proven(less(0, *trips))) return "the Loop may not run at all";
    // TensorRT 8 sums integers as floats.
    const Interval totals = facts[term].range.integers() * Interval{0, trips->bounds().hi};
    if (!Range::of(totals).within(exact_integers(DataType::Float))) return "the sum may be too large for a float";

    Value* terms = Vectorizer(loop, facts, *trips).each(term);
    Emitter e(loop);
    Value* result = e.add(loop.input(index + 2), e.reduce("ReduceSum", e.expand_to(terms, {*trips}), 0, false));
    Emitter::after(loop).replace(*loop.output(index), result);
    return std::nullopt;
}

}  // namespace trtmend
