#pragma once

#include <initializer_list>

#include "bound/lowering.h"

namespace trtmend {

using Axes = std::vector<size_t>;

/// The lowering of one node: what an operator's padding rule reads its operands from and gives its results to. Values
/// that its methods take as `old` are the model's own; those that they return are padded.
class Step : public Emitter {
public:
    Step(Lowering& whole, Node& source);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() = default;

    Lowering& lowering;
    Node& subject;

    Value* in(size_t input) const { return subject.input(input); }
    Value* out(size_t output = 0) const { return subject.output(output); }
    const Facts& facts(const Value* old) const { return lowering.facts[old]; }
    const Shape& shape(const Value* old) const { return known_shape(lowering.facts, old); }
    DataType type(const Value* old) const { return facts(old).type; }
    Axes all_axes(const Value* old) const;
    [[noreturn]] void refuse(std::string_view reason) const;

    bool is_padded(const Expr& size) const { return lowering.hidden.hides(size); }
    bool is_padded(const Value* old) const { return lowering.hidden.pads(old); }
    /// Refuses if an axis of the value, from `first` on, is padded.
    void require_plain(const Value* old, size_t first = 0) const;
    Expr bound(const Expr& size) const { return lowering.bound(size); }
    Shape bounds(const Shape& sizes) const;
    /// One of the sizes of `x`, as an int64[1]: by its formula or, where that is long, from the tensor.
    Value* known_length(Value* x, const Shape& sizes, size_t axis);
    /// A bool vector at the size's bound.
    Value* is_valid(const Expr& size);
    /// Broadcasts to the shape's bounds, and is true where all these axes are valid. Null if none of them is padded.
    Value* validity(const Shape& sizes, const Axes& axes);

    /// At its bounds.
    Value* padded(Value* old);
    /// With the scalar `fill` in the padding of these axes.
    Value* masked(Value* old, const Axes& axes, Value* fill);
    /// At the bounds of other sizes, which equal its own whenever the model runs.
    Value* fitted(Value* old, const Shape& sizes);
    /// For an element-wise operator with this result: at its bounds, or of length one.
    Value* broadcast(Value* old, const Shape& result);

    Picks whole(const Shape& sizes) const;
    Value* positions_of(const Pick& pick) {
        return pick.positions != nullptr ? pick.positions : positions(pick.length);
    }
    /// What an operand of size `own` gives to this pick of a result of size `result`, if the operand broadcasts.
    Pick stretched(const Pick& pick, const Expr& own, const Expr& result);
    Sampled sample(Value* old, const Picks& picks);
    Value* sample_fully(Value* old, const Picks& picks) { return filled(sample(old, picks), picks); }
    /// Of a new tensor with these lengths.
    Value* pick_from(Value* x, Shape lengths, DataType element_type, const Picks& picks);
    bool is_costly(const Value* old) const;
    /// Whether all its entries are one value, so that it does not matter which are picked.
    bool is_uniform(const Value* old) const;
    bool is_lowered(const Node& other) const { return lowering.now_.done.contains(&other); }

    /// The same operator with other operands.
    Node& again(const Values& operands);
    /// Gives a result, which must be at its bounds.
    void set(size_t output, Value* result);
    void set_all(const Node& made);
    /// Gives a result that has these lengths.
    void set(size_t output, Value* result, const Shape& lengths);
    void set_lazily(size_t output, Sampler sampler, Laziness laziness = Laziness::Stored);
    /// For a Loop or an If, whose values stay and only change their shapes.
    void keep(Value* old);
    /// Says how many entries are valid, for a size that arises at this node.
    void define(const Expr& size, Value* count);
    /// Counts a tensor of the rule's own towards the bounds of these sizes.
    void note_scratch(const Shape& sizes, const Expr& elements, DataType element_type) const;
    /// Runs once every node has found its rule.
    void on_commit(std::function<void()> edit) const;

private:
    Value* filled(const Sampled& sampled, const Picks& picks);
};

using PaddingRule = void (*)(Step&);

class PaddingRules {
public:
    void add(std::initializer_list<std::string_view> ops, PaddingRule rule) {
        for (const std::string_view op : ops) by_operator[op] = rule;
    }
    std::unordered_map<std::string_view, PaddingRule> by_operator;
};

/// Null if there is none. A plugin never has one.
PaddingRule padding_rule_for(const Node& node);

// One for each file in ops/.
void add_arithmetic_padding(PaddingRules& rules);
void add_control_flow_padding(PaddingRules& rules);
void add_indexing_padding(PaddingRules& rules);
void add_movement_padding(PaddingRules& rules);
void add_network_padding(PaddingRules& rules);
void add_reshape_padding(PaddingRules& rules);
void add_resize_padding(PaddingRules& rules);
void add_selection_padding(PaddingRules& rules);
void add_suppression_padding(PaddingRules& rules);

}  // namespace trtmend
