#include "bound/step.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ir/walk.h"

namespace trtmend {
namespace {

/// TensorRT copies each size that a formula starts from to the GPU, in every run.
bool has_long_formula(const Expr& size) {
    constexpr size_t most_atoms = 16;
    return size.weight() > most_atoms ||
           std::ranges::any_of(size.symbols(), [](const Symbol* one) { return one->definition.has_value(); });
}

}  // namespace

PaddingRule padding_rule_for(const Node& node) {
    static const PaddingRules rules = [] {
        PaddingRules all;
        for (const auto add : {add_arithmetic_padding, add_control_flow_padding, add_indexing_padding,
                               add_movement_padding, add_network_padding, add_reshape_padding, add_resize_padding,
                               add_selection_padding, add_suppression_padding}) {
            add(all);
        }
        return all;
    }();
    const auto found = rules.by_operator.find(node.op);
    return found != rules.by_operator.end() && node.domain.empty() ? found->second : nullptr;
}

Step::Step(Lowering& whole_model, Node& source) : Emitter(source), lowering(whole_model), subject(source) {
    read_symbol = [this](const Symbol& symbol) { return lowering.read(symbol); };
}

Axes Step::all_axes(const Value* old) const {
    Axes axes(shape(old).size());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

void Step::refuse(std::string_view reason) const {
    throw CannotRewrite(fmt::format("{} would get a padded tensor, but {}", describe(subject), reason));
}

void Step::require_plain(const Value* old, size_t first) const {
    for (size_t axis = first; is_padded(old) && axis < shape(old).size(); ++axis) {
        if (is_padded(shape(old)[axis]))
            refuse(fmt::format("has no rule for padding on axis {} of '{}'", axis, old->name));
    }
}

Shape Step::bounds(const Shape& sizes) const {
    Shape lengths = sizes;
    for (Expr& one : lengths) one = bound(one);
    return lengths;
}

Value* Step::known_length(Value* x, const Shape& sizes, size_t axis) {
    // TensorRT may take a whole shape for data if one of its sizes is.
    const auto is_plain = [&](const Expr& one) { return !is_padded(one) && one.origin() <= Origin::InputDims; };
    return has_long_formula(sizes[axis]) && std::ranges::all_of(sizes, is_plain) ? length(x, axis)
                                                                                 : compute(sizes[axis]);
}

Value* Step::is_valid(const Expr& size) { return is_less(positions(bound(size)), compute(size)); }

Value* Step::validity(const Shape& sizes, const Axes& axes) {
    Value* all = nullptr;
    for (const size_t axis : axes) {
        if (is_padded(sizes[axis])) all = both(all, along(is_valid(sizes[axis]), axis, sizes.size()));
    }
    return all;
}

Value* Step::padded(Value* old) {
    const auto found = lowering.now_.values.find(old);
    if (found == lowering.now_.values.end()) {
        if (is_padded(old) && old->producer != nullptr) throw std::logic_error("'" + old->name + "' was not lowered");
        return old;
    }
    Lowering::Lowered& lowered = found->second;
    if (lowered.stored == nullptr) {
        Step at_home(lowering, *old->producer);
        const Picks picks = whole(shape(old));
        note_scratch(shape(old), volume(bounds(shape(old))), type(old));
        lowered.stored = at_home.filled(lowered.sampler(at_home, picks), picks);
    }
    return lowered.stored;
}

Value* Step::masked(Value* old, const Axes& axes, Value* fill) {
    Value* valid = validity(shape(old), axes);
    return valid != nullptr ? choose(type(old), valid, padded(old), fill) : padded(old);
}

Value* Step::fitted(Value* old, const Shape& sizes) {
    Picks picks = whole(sizes);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
        if (!is_padded(sizes[axis]) && !is_padded(shape(old).at(axis))) picks[axis].length = shape(old)[axis];
    }
    return sample_fully(old, picks);
}

Value* Step::broadcast(Value* old, const Shape& result) {
    const Shape& own = shape(old);
    Picks picks;
    for (size_t axis = 0; axis < own.size(); ++axis) {
        const Expr& size = result.at(result.size() - own.size() + axis);
        picks.push_back(is_padded(size) || is_padded(own[axis]) ? stretched({bound(size)}, own[axis], size)
                                                                : Pick{own[axis]});
    }
    return sample_fully(old, picks);
}

Picks Step::whole(const Shape& sizes) const {
    Picks picks;
    for (const Expr& size : sizes) picks.push_back({bound(size)});
    return picks;
}

Pick Step::stretched(const Pick& pick, const Expr& own, const Expr& result) {
    if (own == result || refuted(equal(own, 1))) return pick;
    if (own == 1) return {1};
    return {pick.length, where(is_equal(compute(own), integer(1)), integer(0), positions_of(pick))};
}

Sampled Step::sample(Value* old, const Picks& picks) {
    const auto found = lowering.now_.values.find(old);
    if (found != lowering.now_.values.end() && found->second.laziness != Laziness::Stored &&
        (found->second.stored == nullptr || found->second.laziness == Laziness::Cheap))
        return found->second.sampler(*this, picks);
    return {pick_from(padded(old), bounds(shape(old)), type(old), picks)};
}

Value* Step::pick_from(Value* x, Shape lengths, DataType element_type, const Picks& picks) {
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
        const Pick& pick = picks.at(axis);
        Expr& available = lengths[axis];
        if (pick.positions == nullptr && proven(less_equal(pick.length, available))) {
            if (pick.length != available) x = slice(x, axis, 0, pick.length);
        } else {
            const Expr spare = proven(less(0, available)) ? 0 : 1;
            Value* last = spare == 1 ? known_length(x, lengths, axis) : compute(available - 1);
            x = append(x, lengths, axis, spare, scalar(element_type, 0));
            Value* indices = smaller(positions_of(pick), last);
            x = gather(x, pick.positions != nullptr ? larger(indices, integer(0)) : indices, axis);
        }
        available = pick.length;
    }
    return x;
}

Value* Step::filled(const Sampled& sampled, const Picks& picks) {
    if (sampled.is_full || picks.empty()) return sampled.value;
    Shape lengths;
    for (const Pick& pick : picks) lengths.push_back(pick.length);
    return expand_to(sampled.value, lengths);
}

bool Step::is_costly(const Value* old) const {
    const auto found = lowering.now_.values.find(old);
    return found != lowering.now_.values.end() && found->second.laziness == Laziness::Costly &&
           found->second.stored == nullptr;
}

bool Step::is_uniform(const Value* old) const {
    const Node* maker = old->producer;
    return maker != nullptr && (maker->is("ConstantOfShape") ||
                                (maker->is("Expand") && volume(facts(maker->input(0)).shape.value_or(Shape{0})) == 1));
}

Node& Step::again(const Values& operands) {
    return node(subject.op, operands, subject.attributes, subject.outputs().size());
}

void Step::set(size_t output, Value* result) {
    lowering.now_.done.insert(&subject);
    Value* old = out(output);
    if (old == nullptr) return;
    note_scratch(shape(old), volume(bounds(shape(old))), type(old));
    lowering.now_.values[old].stored = result;
    if (!is_padded(old)) on_commit([old, result, &maker = subject] { Emitter(maker).replace(*old, result); });
}

void Step::set_all(const Node& made) {
    for (size_t i = 0; i < made.outputs().size(); ++i) set(i, made.output(i));
}

void Step::set(size_t output, Value* result, const Shape& lengths) {
    if (out(output) != nullptr) set(output, pick_from(result, lengths, type(out(output)), whole(shape(out(output)))));
}

void Step::set_lazily(size_t output, Sampler sampler, Laziness laziness) {
    Value* old = out(output);
    if (old == nullptr) return;
    if (!is_padded(old)) {
        const Picks picks = whole(shape(old));
        set(output, filled(sampler(*this, picks), picks));
        return;
    }
    const auto has_no_bound = [&](const Expr& size) { return !lowering.bounder_->upper(size); };
    if (std::ranges::any_of(subject.inputs(), [&](const Value* operand) { return is_costly(operand); }) ||
        (laziness == Laziness::Stored && std::ranges::any_of(shape(old), has_no_bound)))
        laziness = Laziness::Costly;
    lowering.now_.values[old] = {nullptr, std::move(sampler), laziness};
}

void Step::keep(Value* old) {
    if (old == nullptr || !is_padded(old)) return;
    note_scratch(shape(old), volume(bounds(shape(old))), type(old));
    lowering.now_.values[old].stored = old;
    if (!old->is_model_output()) on_commit([old, kind = type(old)] { old->declared.set(kind); });
}

void Step::define(const Expr& size, Value* count) {
    const Symbol* symbol = size.as_symbol();
    if (symbol == nullptr || symbol->source->producer != &subject || symbol->definition) return;
    lowering.now_.counts[size] = lowering.within_assumed(*this, size, count);
}

void Step::note_scratch(const Shape& sizes, const Expr& elements, DataType element_type) const {
    lowering.record_usage(sizes, elements, element_type);
}

void Step::on_commit(std::function<void()> edit) const { lowering.now_.edits.push_back(std::move(edit)); }

}  // namespace trtmend
