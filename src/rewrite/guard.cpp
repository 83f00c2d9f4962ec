#include "rewrite/guard.h"

#include <algorithm>

#include "rewrite/emitter.h"

namespace trtmend {
namespace {

/// Amounts that are all zero if and only if the inputs keep to the assumptions.
std::vector<Expr> violations(const Model& model, const Analysis& unconditional, const Assumptions& assumptions) {
    std::vector<Expr> amounts;
    std::map<std::string, Expr> tied;
    for (Value* input : model.inputs()) {
        const auto declared = input->declared.shape.value_or(std::vector<DeclaredDim>{});
        const Shape shape = unconditional[input].shape.value_or(Shape{});
        for (size_t axis = 0; axis < declared.size(); ++axis) {
            if (declared[axis].size || !assumptions.tied_names.contains(declared[axis].name)) continue;
            const Expr first = tied.try_emplace(declared[axis].name, shape[axis]).first->second;
            amounts.push_back(max(first - shape[axis], shape[axis] - first));
        }
        const auto entry = assumptions.profile.find(input->name);
        if (entry == assumptions.profile.end()) continue;
        const InputRange& range = entry->second;
        for (size_t i = 0; i < range.min.size(); ++i) {
            const auto part = range.holds_values ? Symbol::Part::Element : Symbol::Part::Dimension;
            const Expr size = !range.holds_values && i < shape.size() ? shape[i] : Expr(Symbol{input, part, i, {INT32_MIN, INT32_MAX}});
            amounts.push_back(max(max(size - range.max[i], range.min[i] - size), 0));
        }
    }
    std::erase(amounts, Expr(0));
    return amounts;
}

/// Best is an output that is dynamic anyway, and whose size TensorRT knows before it runs.
int unsuitability(const Facts& output) {
    if (output.is_sequence || output.type == DataType::Undefined) return 4;
    if (!output.shape || output.shape_origin() == Origin::Data) return 3;
    if (output.shape->empty()) return 2;
    return output.static_shape() ? 1 : 0;
}

Value* reshape_unless_zero(Emitter& e, Value* x, Value* miss, const std::optional<Shape>& shape) {
    if (!shape || shape->empty()) {
        Value* sizes = e.concat({e.add(e.ints({1}), miss), e.op("Shape", {x})});
        // A leading 1 would shift the axes that a 0 copies, so it is there before the Reshape.
        return e.squeeze(e.op("Reshape", {e.unsqueeze(x, {0}), shape ? e.add(e.ints({1}), miss) : sizes}), {0});
    }
    // Every dynamic axis grows, so that an empty output fails too. Static ones stay visible to TensorRT.
    const bool is_static = constants_of(*shape).has_value();
    Values sizes;
    for (size_t axis = 0; axis < shape->size(); ++axis) {
        const auto fixed = (*shape)[axis].constant();
        Value* size = fixed ? e.ints({*fixed}) : e.compute(Expr(Symbol{x, Symbol::Part::Dimension, axis, any_length}));
        sizes.push_back(!fixed || (is_static && axis == 0) ? e.add(size, miss) : size);
    }
    return e.op("Reshape", {x, e.concat(sizes)});
}

}  // namespace

bool add_guard(Model& model, const Assumptions& assumptions) {
    const Analysis unconditional(model);
    const std::vector<Expr> amounts = violations(model, unconditional, assumptions);
    if (amounts.empty()) return true;
    const auto rank = [&](const Value* output) { return output->producer != nullptr ? unsuitability(unconditional[output]) : 4; };
    Value& output = *std::ranges::min(model.graph.outputs, {}, rank);
    if (rank(&output) == 4) return false;

    Value* computed = Emitter::intercept(output);
    Emitter e = Emitter::at_end(model.graph);
    Value* miss = e.compute(amounts[0]);
    for (size_t i = 1; i < amounts.size(); ++i) miss = e.add(miss, e.compute(amounts[i]));
    Value* guarded = reshape_unless_zero(e, computed, miss, unconditional[&output].shape);
    // The name is what the user will see in the error.
    Node* reshape = guarded->producer->is("Reshape") ? guarded->producer : guarded->producer->input(0)->producer;
    reshape->name = "trtmend_guard/inputs_are_outside_the_profile_of_the_repair";
    e.replace(output, guarded);
    return true;
}

}  // namespace trtmend
