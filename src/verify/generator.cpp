#include "verify/generator.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "base/text.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

constexpr int attempts_per_branch = 200;
constexpr int64_t largest_sought_size = 4096;

/// The lengths of the axes that `use` indexes into.
Shape indexed_lengths(const Use& use, const Analysis& facts) {
    const Node& node = *use.node;
    if (node.is("OneHot") && use.index == 0) return facts[node.input(1)].integers().value_or(Shape{});
    const auto& data = facts[node.input(0)].shape;
    if (!data || data->empty()) return {};
    if (is_one_of(node.op, {"LSTM", "GRU", "RNN"}) && use.index == 4) return {data->front() + 1};
    if (use.index != 1) return {};
    if (is_one_of(node.op, {"Gather", "GatherElements", "Scatter", "ScatterElements"})) {
        const int64_t rank = std::ssize(*data);
        return {(*data)[((node.integer("axis", 0) % rank) + rank) % rank]};
    }
    const auto& indices = facts[node.input(1)].shape;
    if (!is_one_of(node.op, {"GatherND", "ScatterND"}) || !indices || indices->empty()) return {};
    const int64_t first = std::clamp<int64_t>(node.integer("batch_dims", 0), 0, std::ssize(*data));
    return {data->begin() + first,
            data->begin() + std::clamp(first + indices->back().constant().value_or(1), first, std::ssize(*data))};
}

/// How many values an input may take if it ends up as an index.
std::optional<int64_t> index_limit(const Value& input, const Analysis& facts, const Sizes& sizes) {
    std::optional<int64_t> limit;
    std::vector<const Value*> pending{&input};
    std::set<const Value*> seen;
    while (!pending.empty()) {
        const Value* value = pending.back();
        pending.pop_back();
        if (value == nullptr || !seen.insert(value).second) continue;
        for (const Use& use : value->uses) {
            for (const Expr& length : indexed_lengths(use, facts)) {
                limit = std::min(limit.value_or(INT64_MAX),
                                 InputSpace::evaluate(length, sizes).value_or(length.bounds().lo));
            }
            const bool passes_on =
                use.node->is("Concat") ||
                (use.index == 0 &&
                 is_one_of(use.node->op, {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose",
                                          "Expand", "Tile", "Slice", "Split", "Gather"}));
            if (passes_on) pending.insert(pending.end(), use.node->outputs().begin(), use.node->outputs().end());
        }
    }
    return limit;
}

/// The values near which a condition changes.
void collect_landmarks(const Expr& expr, Ints& landmarks) {
    if (const int64_t offset = expr.offset(); offset != INT64_MIN && std::abs(offset) < INT32_MAX) {
        landmarks.insert(landmarks.end(), {offset, -offset});
        for (const Term& term : expr.terms()) landmarks.push_back(-offset / term.coefficient);
    }
    for (const Term& term : expr.terms()) {
        for (const AtomPtr& atom : term.factors) {
            for (const Expr& operand : atom->operands) collect_landmarks(operand, landmarks);
        }
    }
}

/// Truth values that must all be 1 for a graph to run.
std::vector<Expr> conditions_for(const Graph& graph, const Analysis& facts) {
    std::vector<Expr> conditions;
    for (const Graph* inner = &graph; inner->owner != nullptr; inner = inner->parent()) {
        const Node& owner = *inner->owner;
        const auto tested = facts[owner.input(0)].scalar();
        if (tested && owner.is("If")) conditions.push_back(inner == &owner.branch(true) ? *tested : 1 - *tested);
        if (tested && owner.is("Loop")) conditions.push_back(less(0, *tested));
    }
    return conditions;
}

}  // namespace

Generator::Generator(const InputSpace& space, Profile range) : space_(space), range_(std::move(range)) {
    for (const Node* node : all_nodes(space.model.graph)) {
        if (!is_one_of(node->op, {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"})) continue;
        for (const Value* operand : node->inputs()) {
            const Facts& facts = space.facts[operand];
            if (is_float(facts.type) && facts.range.is_point() && std::isfinite(facts.range.lo))
                thresholds_.push_back(facts.range.lo);
        }
    }
}

Sizes Generator::between() {
    const Sizes min = at(&InputRange::min);
    const Sizes max = at(&InputRange::max);
    Sizes sizes;
    for (const SlotGroup& group : space_.groups()) {
        const int64_t lo = min.at(group.slots[0]);
        const int64_t hi = max.at(group.slots[0]);
        int64_t size = pick(lo, hi);
        if (!group.typed && group.demanded != lo) {
            // A multiple of a size that works tends to work too.
            constexpr int64_t small = 64;
            size = lo == hi || pick(0, 1) == 0 ? std::max<int64_t>(lo, 1) * pick(1, lo < small ? 4 : 2) : size;
        }
        for (const Slot& slot : group.slots) sizes[slot] = size;
    }
    return sizes;
}

std::optional<Sizes> Generator::leading_into(const Graph& graph) {
    const std::vector<Expr> conditions = conditions_for(graph, space_.facts);
    Ints landmarks{0, 1};
    std::map<Slot, Interval> involved;
    for (const Expr& condition : conditions) {
        collect_landmarks(condition, landmarks);
        for (const Symbol* symbol : condition.symbols()) {
            if (symbol->source->is_model_input()) involved[Slot::of(*symbol)] = symbol->bounds;
        }
    }
    for (int attempt = 0; attempt < attempts_per_branch; ++attempt) {
        Sizes sizes = attempt % 2 == 0 ? at(&InputRange::opt) : between();
        for (const auto& [slot, bounds] : involved) {
            const int64_t value = landmarks[pick(0, std::ssize(landmarks) - 1)] + pick(-1, 1);
            const bool is_too_large =
                slot.part == Symbol::Part::Dimension && value > largest_sought_size && bounds.hi == longest_axis;
            if (!bounds.contains(value) || is_too_large) continue;
            sizes[slot] = value;
            for (const SlotGroup& group : space_.groups()) {
                if (std::ranges::count(group.slots, slot) == 0) continue;
                for (const Slot& tied : group.slots) sizes[tied] = value;
            }
        }
        if (std::ranges::all_of(conditions,
                                [&](const Expr& condition) { return InputSpace::evaluate(condition, sizes) != 0; }))
            return sizes;
    }
    return std::nullopt;
}

Tensor Generator::integers_for(const Value& input, const Ints& dims, const Sizes& sizes, size_t style) {
    const DataType type = input.declared.type;
    // A large int32 or int64 might be a size or a trip count. The other types should meet their overflows.
    const bool is_narrow = type != DataType::Int32 && type != DataType::Int64;
    constexpr auto modest = std::to_array<Interval>({{1, 1}, {0, 1}, {1, 4}, {0, 20}, {-3, 8}});
    Interval range = modest[style % modest.size()];
    if (is_narrow) range = style % 3 == 2 && type != DataType::Bool ? Interval{0, 9} : Range::of(type).integers();
    if (const auto limit = index_limit(input, space_.facts, sizes)) {
        range = {0, std::min(*limit - 1, Range::of(type).integers().hi)};
    }
    Ints values(element_count(dims).value_or(0));
    for (size_t i = 0; i < values.size(); ++i) {
        const auto given = i < most_elements ? sizes.find({&input, Symbol::Part::Element, i}) : sizes.end();
        values[i] = given != sizes.end() ? given->second : pick(range.lo, range.hi);
    }
    return Tensor::of_integers(type, dims, values);
}

Tensor Generator::reals_for(DataType type, const Ints& dims, size_t style) {
    struct Spread {
        double low;
        double high;
    };
    constexpr auto spreads = std::to_array<Spread>({{0.05, 1}, {-2, 2}, {-1, 1}, {-8, 8}, {-2, 0}, {0, 30}});
    Spread spread = spreads[style % spreads.size()];
    if (style >= spreads.size() && style % 2 == 0 && !thresholds_.empty()) {
        const double threshold = thresholds_[pick(0, std::ssize(thresholds_) - 1)];
        const double value = threshold + (static_cast<double>(pick(-1, 1)) * (1 + std::abs(threshold)) / 4);
        spread = {value, value};
    }
    std::uniform_real_distribution<double> uniform;
    std::vector<double> values(element_count(dims).value_or(0));
    for (double& value : values) value = spread.low + ((spread.high - spread.low) * uniform(random_));
    return Tensor::of_reals(type, dims, values);
}

Sample Generator::make(const Sizes& sizes, size_t style, std::string origin) {
    Sample sample{std::move(origin)};
    for (const Value* input : space_.model.inputs()) {
        const DataType type = input->declared.type;
        const Ints dims = space_.dims_of(*input, sizes);
        // The run then fails for want of this input, and the sample is dropped.
        if (!is_numeric(type) || element_count(dims).value_or(INT64_MAX) > limits::generated_elements) continue;
        sample.inputs[input->name] =
            is_float(type) ? reals_for(type, dims, style) : integers_for(*input, dims, sizes, style);
    }
    return sample;
}

}  // namespace trtmend
