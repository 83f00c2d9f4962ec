#include <algorithm>

#include "analysis/bounder.h"
#include "analysis/inference.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

/// A symbol for a size that leaves these subgraphs as one of `dims`.
Expr exported_symbol(const Inference& n, const std::vector<std::pair<Expr, const Graph*>>& dims, size_t output,
                     size_t axis) {
    Interval bounds = dims[0].first.bounds();
    Origin origin = Origin::Constant;
    std::optional<Expr> limit = 0;
    for (const auto& [dim, inner] : dims) {
        bounds = hull(bounds, dim.bounds());
        origin = std::max(origin, dim.origin());
        const auto upper = Bounder(defined_in(*inner)).upper(dim);
        limit = limit && upper ? std::optional(max(*limit, *upper)) : std::nullopt;
    }
    Expr exported = n.unknown_dim(axis, bounds, origin, output);
    if (exported.is_constant()) return exported;
    Symbol symbol = *exported.as_symbol();
    symbol.at_most = limit;
    return Expr(symbol);
}

Expr exported_dim(const Inference& n, const Expr& dim, const Graph& inner, size_t output, size_t axis) {
    return is_visible_outside(dim, inner) ? dim : exported_symbol(n, {{dim, &inner}}, output, axis);
}

struct Branch {
    const Graph& graph;
    const Facts& facts;
};

Facts merge_branches(const Inference& n, size_t output, const Branch& a, const Branch& b) {
    const auto condition = n.in(0).scalar();
    const auto choice = [&](const std::optional<Expr>& x, const std::optional<Expr>& y) -> std::optional<Expr> {
        if (!x || !y || !is_visible_outside(*x, a.graph) || !is_visible_outside(*y, b.graph)) return std::nullopt;
        if (*x == *y) return x;
        return condition ? std::optional(select(*condition, *x, *y)) : std::nullopt;
    };
    Facts merged{.type = a.facts.type != DataType::Undefined ? a.facts.type : b.facts.type,
                 .is_sequence = a.facts.is_sequence,
                 .range = hull(a.facts.range, b.facts.range)};
    const auto& shape_a = a.facts.shape;
    const auto& shape_b = b.facts.shape;
    if (!shape_a || !shape_b || shape_a->size() != shape_b->size()) return merged;

    Shape& shape = merged.shape.emplace();
    for (size_t axis = 0; axis < shape_a->size(); ++axis) {
        const Expr& x = (*shape_a)[axis];
        const Expr& y = (*shape_b)[axis];
        const auto dim = choice(x, y);
        shape.push_back(dim ? *dim : exported_symbol(n, {{x, &a.graph}, {y, &b.graph}}, output, axis));
    }
    if (!a.facts.elements || !b.facts.elements || *shape_a != *shape_b) return merged;
    auto& elements = merged.elements.emplace();
    for (size_t i = 0; i < a.facts.elements->size(); ++i) {
        const Element& x = a.facts.elements->at(i);
        const Element& y = b.facts.elements->at(i);
        elements.push_back({choice(x.exact, y.exact), hull(x.range, y.range)});
    }
    return merged;
}

void conditional(Inference& n) {
    const auto decided = n.analysis().decided_branch(n.node);
    std::vector<const Graph*> working;
    for (const bool condition : {true, false}) {
        const Graph& branch = n.node.branch(condition);
        n.visit(branch);
        if (decided.value_or(condition) != condition) continue;
        const Validity validity = n.analysis().validity(branch);
        if (validity != Validity::Safe) n.doubt();
        if (validity != Validity::Fails) working.push_back(&branch);
    }
    for (size_t i = 0; i < n.node.outputs().size(); ++i)
        n.out(i).type = n.analysis()[n.node.branch(true).outputs[i]].type;
    if (working.empty()) n.fail("every branch that it can take fails");
    for (size_t i = 0; i < n.node.outputs().size(); ++i) {
        if (n.node.output(i) == nullptr) continue;
        const auto side = [&](const Graph* graph) { return Branch{*graph, n.analysis()[graph->outputs[i]]}; };
        const Origin origin = n.out(i).origin;
        n.out(i) = merge_branches(n, i, side(working.front()), side(working.back()));
        n.out(i).origin = origin;
    }
}

/// What is known of a carried value in every iteration: the part of its first shape that the body keeps.
class CarriedValue {
public:
    CarriedValue(Value& inside, const Facts& initial)
        : inside_(inside),
          facts_{.type = initial.type,
                 .is_sequence = initial.is_sequence,
                 .shape = initial.shape,
                 .origin = Origin::Data} {}

    const Facts& facts() const { return facts_; }
    void set_values(const Facts& values) {
        facts_.elements = values.elements;
        facts_.range = values.range;
    }
    Value& inside() const { return inside_; }

    /// Gives up whatever `next` does not keep. Returns whether anything was given up.
    bool widen(const Facts& next) {
        if (!facts_.shape) return false;
        if (!next.shape || next.shape->size() != facts_.shape->size()) {
            facts_.shape.reset();
            return true;
        }
        bool has_changed = false;
        for (size_t axis = 0; axis < next.shape->size(); ++axis) {
            Expr& dim = (*facts_.shape)[axis];
            const Symbol* symbol = dim.as_symbol();
            if (dim == (*next.shape)[axis] || (symbol != nullptr && symbol->source == &inside_)) continue;
            // A size that merely cannot be followed through the body is not known to depend on data.
            const Origin origin = std::max({dim.origin(), (*next.shape)[axis].origin(), Origin::InputDims});
            dim = Expr(Symbol{&inside_, Symbol::Part::Dimension, axis, any_length, origin});
            has_changed = true;
        }
        return has_changed;
    }

private:
    Value& inside_;
    Facts facts_;
};

/// What the body adds to an integer that it carries, if that is all it does to it.
const Value* increment_of(const Inference& n, const Graph& body, size_t index) {
    const Node* sum = source_of_copy(body.outputs[index + 1])->producer;
    if (sum == nullptr || !sum->is("Add") || !is_integer(n.in(index + 2).type) || !n.in(index + 2).scalar())
        return nullptr;
    for (const size_t side : {0, 1}) {
        if (source_of_copy(sum->input(side)) == body.inputs[index + 2]) return sum->input(1 - side);
    }
    return nullptr;
}

/// A counter's value after some iterations, if its step is a constant.
std::optional<Element> counter_after(const Inference& n, const Graph& body, size_t index, const Expr& iterations) {
    const Value* increment = increment_of(n, body, index);
    const auto step = increment != nullptr ? increment->constant() : std::nullopt;
    if (!step || step->size() != 1) return std::nullopt;
    return Element{n.scalar(index + 2) + iterations * step->integer_at(0)}.stored_as(n.in(index + 2).type);
}

/// Runs the body until the carried shapes settle, then sets the node's first outputs from them.
void settle(Inference& n, const Graph& body, size_t count, size_t first_input, size_t first_output,
            const std::optional<Expr>& iteration = std::nullopt) {
    std::vector<CarriedValue> carried;
    carried.reserve(count);
    for (size_t i = 0; i < count; ++i) {
        CarriedValue& value = carried.emplace_back(*body.inputs[first_input + i], n.in(first_input + i));
        if (source_of_copy(body.outputs[first_output + i]) == &value.inside()) value.set_values(n.in(first_input + i));
        const auto counter = iteration ? counter_after(n, body, i, *iteration) : std::nullopt;
        if (counter && counter->exact) value.set_values({.elements = {{*counter}}, .range = counter->range});
    }
    for (bool has_changed = true; has_changed;) {
        for (const CarriedValue& value : carried) n.set(value.inside(), value.facts());
        n.visit(body);
        has_changed = false;
        for (size_t i = 0; i < count; ++i)
            has_changed |= carried[i].widen(n.analysis()[body.outputs[first_output + i]]);
    }
    for (size_t i = 0; i < n.node.outputs().size(); ++i) {
        const Facts& last = n.analysis()[body.outputs[first_output + i]];
        n.out(i) = i < count ? carried[i].facts() : Facts{.type = last.type, .origin = Origin::Data};
        n.out(i).elements.reset();
        n.out(i).range = i < count ? hull(n.in(first_input + i).range, last.range) : last.range;
        if (auto& shape = n.out(i).shape; shape && n.node.output(i) != nullptr) {
            for (size_t axis = 0; axis < shape->size(); ++axis)
                (*shape)[axis] = exported_dim(n, (*shape)[axis], body, i, axis);
        }
    }
}

/// Sets the shape of an output that stacks one body output per iteration.
void stack(Inference& n, const Graph& body, size_t output, const Value* each, const Expr& length, int64_t given_axis) {
    const auto& inner = n.analysis()[each].shape;
    if (!inner || n.node.output(output) == nullptr) return;
    const size_t stacked = n.axis(given_axis, inner->size() + 1);
    Shape shape;
    for (size_t axis = 0; axis <= inner->size(); ++axis) {
        shape.push_back(
            axis == stacked ? length : exported_dim(n, (*inner)[axis < stacked ? axis : axis - 1], body, output, axis));
    }
    n.out(output).shape = shape;
}

/// A sum whose terms are bounded is bounded by their number.
void bound_counter(Inference& n, const Graph& body, size_t index, const Expr& trips, bool is_exact) {
    const Value* increment = increment_of(n, body, index);
    if (increment == nullptr || n.node.output(index) == nullptr || !n.analysis()[increment].scalar()) return;
    Facts& out = n.out(index);
    if (const auto last = is_exact ? counter_after(n, body, index, trips) : std::nullopt; last && last->exact) {
        out.elements = {*last};
        return;
    }
    const Interval step = n.analysis()[increment].range.integers();
    const Expr first = n.scalar(index + 2);
    const Interval bounds = first.bounds() + Interval{0, trips.bounds().hi} * step;
    if (!bounds.is_bounded() || !Range::of(bounds).within(Range::of(out.type))) return;
    out.elements = {Element::of(Expr(Symbol{n.node.output(index), Symbol::Part::Element, 0, bounds, Origin::Data,
                                            first + trips * std::max<int64_t>(step.hi, 0)}))};
}

void loop(Inference& n) {
    n.doubt();
    const Graph& body = n.node.subgraph("body");
    const auto limit = n.has(0) ? n.in(0).scalar() : std::nullopt;
    const bool is_limited = limit && limit->bounds().is_bounded();
    const int64_t most = n.analysis().assumptions().short_loop == &n.node ? short_loop_trips - 1 : longest_axis;
    const Interval iterations{0, is_limited ? std::clamp<int64_t>(limit->bounds().hi - 1, 0, most) : most};
    const Expr iteration(Symbol{body.inputs[0], Symbol::Part::Element, 0, iterations, Origin::Data,
                                is_limited ? std::optional(*limit - 1) : std::nullopt});
    // ONNX Runtime gives these two the shape that the body declares: a scalar, or [1].
    const auto single = [](const Value* input) {
        return Shape(input->declared.shape && !input->declared.shape->empty() ? 1 : 0, 1);
    };
    n.set(*body.inputs[0], {.type = DataType::Int64,
                            .shape = single(body.inputs[0]),
                            .elements = {{Element::of(iteration)}},
                            .origin = Origin::Data});
    n.set(*body.inputs[1], {.type = DataType::Bool,
                            .shape = single(body.inputs[1]),
                            .elements = {{Element::of(1)}},
                            .origin = Origin::Data});
    const size_t carried = body.inputs.size() - 2;
    // Beyond `longest_axis` the interval of the iteration number is only an assumption, on which no counter may rest.
    settle(n, body, carried, 2, 1, iterations.hi < longest_axis ? std::optional(iteration) : std::nullopt);

    const bool never_stops_early = n.analysis()[body.outputs[0]].scalar() == 1 && (!n.has(1) || n.in(1).scalar() == 1);
    const auto trips = is_limited ? std::optional(max(*limit, 0)) : std::nullopt;
    for (size_t i = 0; trips && i < std::min(carried, n.node.outputs().size()); ++i)
        bound_counter(n, body, i, *trips, never_stops_early);
    for (size_t i = carried; i < n.node.outputs().size(); ++i) {
        if (n.node.output(i) == nullptr) continue;
        const Expr length = trips && never_stops_early ? *trips : n.dim_up_to(0, trips, Origin::Data, i);
        stack(n, body, i, body.outputs[i + 1], length, 0);
    }
}

void scan(Inference& n) {
    n.doubt();
    for (size_t i = 0; i < n.output_count(); ++i) n.out(i).type = DataType::Undefined;
    const Graph& body = n.node.subgraph("body");
    const auto scanned = static_cast<size_t>(n.node.integer("num_scan_inputs", 0));
    const size_t carried = body.inputs.size() - scanned;
    const bool fits = body.inputs.size() == n.node.inputs().size() && body.outputs.size() == n.node.outputs().size() &&
                      scanned <= body.inputs.size() && carried <= body.outputs.size();
    if (!fits) n.give_up();
    const auto axis_of = [&](const char* attribute, size_t index) {
        const Ints axes = n.node.integers(attribute);
        return index < axes.size() ? axes[index] : 0;
    };
    std::optional<Expr> length;
    for (size_t i = carried; i < body.inputs.size(); ++i) {
        Facts slice{.type = n.in(i).type, .shape = n.in(i).shape, .range = n.in(i).range, .origin = Origin::Data};
        if (slice.shape) {
            const auto axis = slice.shape->begin() + static_cast<std::ptrdiff_t>(n.axis(
                                                         axis_of("scan_input_axes", i - carried), slice.shape->size()));
            length = *axis;
            slice.shape->erase(axis);
        }
        n.set(*body.inputs[i], slice);
    }
    settle(n, body, carried, 0, 0);
    for (size_t i = carried; i < body.outputs.size(); ++i) {
        stack(n, body, i, body.outputs[i], n.need(length), axis_of("scan_output_axes", i - carried));
    }
}

}  // namespace

void add_control_flow_rules(OperatorRules& rules) {
    rules.add({"If"}, conditional);
    rules.add({"Loop"}, loop);
    rules.add({"Scan"}, scan);
}

}  // namespace trtmend
