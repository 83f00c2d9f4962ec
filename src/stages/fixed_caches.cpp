#include "stages/fixed_caches.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "analysis/interface.h"
#include "base/error.h"
#include "contract/contract.h"
#include "rewrite/emitter.h"
#include "verify/input_space.h"

namespace trtmend {
namespace {

using enum SlotGroup::Role;

Value& value_named(const Values& values, const std::string& name) {
    return **std::ranges::find(values, name, &Value::name);
}

int64_t most_of(const SlotGroup& group) {
    if (group.typed) return group.typed->back();
    throw bad_input("--fixed-caches needs the sizes of '{}'. Give each of its axes with --sizes.",
                    group.slots[0].input->name);
}

FixedCaches plan_fixed_caches(const InputSpace& space) {
    FixedCaches plan{.most_tokens = most_of(*space.group_with(Past)), .added = space.new_tokens({})};
    if (const SlotGroup* fresh = space.group_with(New)) {
        plan.tokens = {fresh->slots[0].input->name, fresh->slots[0].index};
        plan.added = most_of(*fresh);
    }
    for (const Cache& cache : space.caches) plan.caches.push_back({cache.input->name, cache.output->name, cache.axis});
    for (const SlotGroup& group : space.groups()) {
        // A mask of another range is over something else, such as an encoder's tokens.
        const bool is_mask =
            group.role == Total && most_of(group) > plan.most_tokens && most_of(group) <= plan.length();
        for (const Slot& slot : group.slots) {
            if (is_mask) plan.masks.push_back({slot.input->name, slot.index});
            if (group.role != Past || space.is_cache(*slot.input)) continue;
            throw bad_input("'{}' is as long as the caches, but is not fed back. Drop --fixed-caches.",
                            slot.input->name);
        }
    }
    return plan;
}

/// The inputs whose length is fixed.
std::vector<InputAxis> fixed_axes(const FixedCaches& plan) {
    std::vector<InputAxis> axes = plan.masks;
    for (const CacheSpec& cache : plan.caches) {
        if (cache.axis) axes.push_back({cache.input, *cache.axis});
    }
    return axes;
}

void declare_length(Value& value, size_t axis, int64_t length) {
    auto dims = value.declared.shape;
    if (dims) dims->at(axis) = {length, ""};
    value.declared.set(value.declared.type, dims);
}

/// Its two axes keep it from counting as a shape tensor, whose values would be part of the profile.
Value& add_count(Graph& graph, std::string_view name) {
    Value& count = graph.add_value(std::string(name));
    count.declared.set(DataType::Int32, std::vector<DeclaredDim>(2, {1, ""}));
    return count;
}

void write_fixed_caches(Model& model, const FixedCaches& plan) {
    Graph& graph = model.graph;
    Emitter start = Emitter::at_start(graph);
    Value& count = add_count(graph, cached_tokens_input);
    graph.inputs.push_back(&count);
    // A lookup bounds the count, and ONNX Runtime refuses an index beyond it.
    Ints counts(plan.most_tokens + 1);
    std::iota(counts.begin(), counts.end(), 0);
    Value* given = start.cast(start.reshape(&count, {1}), DataType::Int64);
    Value* past = start.gather(start.ints(counts), given);
    Value* total =
        start.add(past, plan.tokens ? start.length(&value_named(graph.inputs, plan.tokens->input), plan.tokens->axis)
                                    : start.ints({plan.added}));
    for (const InputAxis& one : fixed_axes(plan)) {
        Value& input = value_named(graph.inputs, one.input);
        const std::vector<Use> uses = input.uses;
        const bool is_mask = std::ranges::count(plan.masks, one.input, &InputAxis::input) > 0;
        Value* filled = start.take_first(&input, one.axis, is_mask ? total : past);
        for (const Use& use : uses) use.node->set_input(use.index, filled);
        declare_length(input, one.axis, plan.length());
    }

    Emitter end = Emitter::at_end(graph);
    // Beyond its tokens, a cache repeats the last one.
    Value* places = end.smaller(end.positions(plan.length()), end.sub(total, end.ints({1})));
    Value* is_in_range = end.to_scalar(end.is_equal(past, given));
    for (Value* output : graph.outputs) {
        const auto cache = std::ranges::find(plan.caches, output->name, &CacheSpec::output);
        const DataType type = output->declared.type;
        if (cache != plan.caches.end() && cache->axis) {
            end.replace(*output, end.gather(Emitter::intercept(*output), places, *cache->axis));
            declare_length(*output, *cache->axis, plan.length());
        } else if (cache == plan.caches.end() && is_float(type) && output->producer != nullptr) {
            // TensorRT takes any index, so an engine shows a wrong count in its results.
            end.replace(*output, end.where(is_in_range, Emitter::intercept(*output), end.real(NAN, type)));
        }
    }
    Value* after = end.cast(end.reshape(total, {1, 1}), DataType::Int32);
    after->name = cached_tokens_output;
    after->declared.set(DataType::Int32, count.declared.shape);
    graph.outputs.push_back(after);
}

/// With zeros at the end of an axis.
Tensor lengthened(const Tensor& tensor, size_t axis, int64_t length) {
    Ints dims = tensor.dims;
    const auto count_of = [](auto first, auto last) { return element_count({first, last}).value_or(0); };
    const auto split = dims.begin() + static_cast<std::ptrdiff_t>(axis);
    const size_t entry = count_of(split + 1, dims.end()) * bits_of(tensor.type) / 8;
    const size_t row = entry * std::exchange(dims[axis], length);
    std::string bytes;
    for (int64_t i = 0, rows = count_of(dims.begin(), split); i < rows; ++i) {
        bytes += tensor.bytes.view.substr(i * row, row);
        bytes.resize((i + 1) * entry * length);
    }
    return {tensor.type, dims, Bytes::own(std::move(bytes))};
}

}  // namespace

bool fix_cache_lengths(Model& model, const Profile& typed) {
    Contract contract = read_contract(model);
    if (contract.fixed_caches) return false;
    {
        const Profile bound = bind_profile(typed, model, {});
        const InputSpace space(model, {bound, tied_dimension_names(model, bound, {})}, {});
        if (space.caches.empty())
            throw bad_input("the model has no cache that grows from step to step. Drop --fixed-caches.");
        const SlotGroup* past = space.group_with(Past);
        const SlotGroup* total = space.group_with(Total);
        // ONNX Runtime's attention can share one buffer between the steps.
        if (past == nullptr || (total != nullptr && most_of(*total) <= most_of(*past) && past->typed->front() > 0))
            return false;
        contract.fixed_caches = plan_fixed_caches(space);
    }
    write_fixed_caches(model, *contract.fixed_caches);
    write_contract(model, contract);
    return true;
}

void fit_to_fixed_caches(const FixedCaches& plan, Profile& profile) {
    for (const auto& [input, axis] : fixed_axes(plan)) {
        const auto entry = profile.find(input);
        if (entry == profile.end()) continue;
        for (Ints* end : {&entry->second.min, &entry->second.opt, &entry->second.max}) end->at(axis) = plan.length();
    }
}

void fit_to_fixed_caches(const FixedCaches& plan, Sample& sample) {
    const std::vector<InputAxis> axes = fixed_axes(plan);
    const int64_t past = sample.inputs.at(axes.back().input).dims.at(axes.back().axis);
    for (const auto& [input, axis] : axes) {
        Tensor& tensor = sample.inputs.at(input);
        if (past > plan.most_tokens || tensor.dims.at(axis) > plan.length())
            throw bad_input("in {}, '{}' is longer than --sizes allows. Widen them.", sample.origin, input);
        tensor = lengthened(tensor, axis, plan.length());
    }
    sample.inputs[std::string(cached_tokens_input)] = Tensor::of_integers(DataType::Int32, {1, 1}, {past});
}

}  // namespace trtmend
