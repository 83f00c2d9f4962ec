#include "reduce/cutter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "analysis/interface.h"
#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "rewrite/fold.h"

namespace trtmend {
namespace {
constexpr std::array profile_ends{&InputRange::min, &InputRange::opt, &InputRange::max};
}

void Cutter::remove(const std::vector<Node*>& nodes) {
    for (Node* node : nodes | std::views::reverse) {
        const auto is_read = [](const Value* value) {
            return value != nullptr && (!value->uses.empty() || (value->is_output() && !value->is_model_output()));
        };
        const auto blocks = [&](const Value* value) { return is_read(value) && !has_stand_in(*value); };
        if (node->graph == nullptr || std::ranges::any_of(node->outputs(), blocks)) continue;
        for (Value* output : node->outputs()) {
            std::erase(specimen_.model->graph.outputs, output);
            if (is_read(output)) redirect(*output, stand_in(*output));
        }
        node->graph->remove(*node);
    }
}

void Cutter::redirect(Value& old, Value* fresh) {
    replace_uses(old, fresh);
    Graph& graph = *old.graph;
    for (Value*& output : graph.outputs) {
        if (output != &old) continue;
        const bool can_leave = fresh->graph == &graph && fresh->producer != nullptr && !fresh->is_output();
        output = can_leave ? fresh : Emitter::at_end(graph).op("Identity", {fresh});
        if (output->declared.type == DataType::Undefined) output->declared.set(old.declared.type);
    }
}

bool Cutter::has_stand_in(const Value& value) const {
    const Facts& facts = facts_[&value];
    return facts.shape && !facts.is_sequence && facts.type != DataType::Undefined;
}

/// A size becomes its value at the profile's optimum, and data becomes an input.
Value* Cutter::stand_in(const Value& value) {
    const Facts& facts = facts_[&value];
    const std::string name = fmt::format("{}_cut", value.name);
    const auto entries = facts.origin != Origin::Data ? facts.integers() : std::nullopt;
    if (const auto tensor = facts.origin == Origin::Constant ? fold(value, facts_) : std::nullopt)
        return add_initializer(*specimen_.model, name, *tensor);
    if (!entries || !is_numeric(facts.type)) return add_input(name, facts);
    Ints numbers;
    for (const Expr& entry : *entries) numbers.push_back(size_at(entry, &InputRange::opt));
    const Tensor sizes = Tensor::of_integers(DataType::Int64, facts.static_shape().value(), numbers);
    return add_initializer(*specimen_.model, name, sizes.cast(facts.type));
}

Value* Cutter::add_input(const std::string& name, const Facts& like) {
    Graph& graph = specimen_.model->graph;
    Value& input = graph.add_value(name);
    const Values taken = own_values(graph);
    while (std::ranges::count(taken, input.name, &Value::name) > 0) input.name += "_";
    graph.inputs.push_back(&input);
    std::vector<DeclaredDim> dims;
    InputRange range;
    for (const Expr& dim : like.shape.value()) {
        for (const auto end : profile_ends) (range.*end).push_back(std::max<int64_t>(size_at(dim, end), 0));
        range.min.back() = std::min(range.min.back(), range.opt.back());
        range.max.back() = std::max(range.max.back(), range.opt.back());
        const Symbol* own = dim.as_symbol();
        const bool is_input_axis = own != nullptr && own->part == Symbol::Part::Dimension &&
                                   own->source->is_model_input() && own->source->declared.shape;
        const std::string fresh = is_input_axis ? (*own->source->declared.shape)[own->index].name
                                                : fmt::format("{}_{}", input.name, dims.size());
        dims.push_back(
            {dim.constant(), dim.is_constant() ? "" : dimension_names_.try_emplace(dim, fresh).first->second});
    }
    input.declared.set(like.type, dims);
    if (has_dynamic_shape(input)) specimen_.profile[input.name] = range;
    return &input;
}

/// What depends on data gets a few small values that it can have.
int64_t Cutter::size_at(const Expr& size, Ints InputRange::* end) const {
    const int64_t small = 1 + (std::ranges::find(profile_ends, end) - profile_ends.begin());
    const auto value_of = [&](const Atom& atom) -> std::optional<Expr> {
        if (atom.kind != Atom::Kind::Symbol) return std::nullopt;
        const Symbol& symbol = atom.symbol;
        const auto entry = specimen_.profile.find(symbol.source->name);
        const bool is_typed = symbol.source->is_model_input() && entry != specimen_.profile.end() &&
                              entry->second.holds_values == (symbol.part == Symbol::Part::Element);
        if (is_typed) return (entry->second.*end).at(symbol.index);
        if (symbol.definition) return size_at(*symbol.definition, end);
        return std::max(std::min(small, symbol.bounds.hi), symbol.bounds.lo);
    };
    try {
        return size.substitute(value_of).constant().value_or(small);
    } catch (const ExprOverflow&) {
        return small;
    }
}

}  // namespace trtmend
