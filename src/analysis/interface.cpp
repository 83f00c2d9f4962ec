#include "analysis/interface.h"

#include <algorithm>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

void bind_values(const Value& input, InputRange& range) {
    const int64_t count = declared_size(input);
    if (std::ssize(range.opt) != count) {
        throw bad_input(
            "'{}' is a shape tensor, so the shape flags hold its {}, not its dimensions; you gave {}. Write, say, "
            "{}:{}.",
            input.name, counted(count, "value"), join(range.opt, "x"), input.name, join(Ints(count, 64), "x"));
    }
    range.holds_values = true;
}

void check_dims(const Value& input, const InputRange& range) {
    if (input.declared.shape && input.declared.shape->size() != range.opt.size()) {
        throw bad_input("'{}' has rank {}, {}, but the shape flags give it rank {}, {}. Give one size for each axis.",
                        input.name, input.declared.shape->size(), declared_shape_text(input), range.opt.size(),
                        join(range.opt, "x"));
    }
    for (const Ints* dims : {&range.min, &range.opt, &range.max}) {
        if (std::ranges::any_of(*dims, [](int64_t dim) { return !any_length.contains(dim); })) {
            throw bad_input("'{}' cannot have the shape {}. Give each axis a size from 0 to {}.", input.name,
                            join(*dims, "x"), longest_axis);
        }
        if (!fits_declaration(input, *dims)) {
            throw bad_input(
                "the model fixes '{}' as {}, so it cannot be {}. Correct the flag, or export with that axis dynamic.",
                input.name, declared_shape_text(input), join(*dims, "x"));
        }
    }
}

}  // namespace

std::set<const Value*> shape_tensor_inputs(const Model& model, const Analysis& unconditional) {
    Values pending;
    for (const Node* node : all_nodes(model.graph)) {
        for (const size_t index : size_operands(*node)) pending.push_back(node->input(index));
    }
    ValueSet seen(model);
    std::set<const Value*> found;
    while (!pending.empty()) {
        const Value* value = pending.back();
        pending.pop_back();
        const Facts& facts = unconditional[value];
        if (value == nullptr || !facts.elements || !seen.insert(*value)) continue;
        if (value->is_input() && facts.origin == Origin::InputValues && is_integer(facts.type)) found.insert(value);
        const Node* producer = value->producer;
        if (producer != nullptr && !is_one_of(producer->op, {"Shape", "Size", "Loop", "Scan"})) {
            const Values read = values_read_by(*producer);
            pending.insert(pending.end(), read.begin(), read.end());
        }
    }
    return found;
}

bool has_dynamic_shape(const Value& input) {
    return !input.declared.shape ||
           std::ranges::any_of(*input.declared.shape, [](const DeclaredDim& dim) { return !dim.size; });
}

int64_t declared_size(const Value& input) {
    int64_t count = 1;
    for (const DeclaredDim& dim : input.declared.shape.value()) count *= dim.size.value();
    return count;
}

bool names_values(const InputRange& range, const Value& input) {
    const auto& shape = input.declared.shape;
    if (has_dynamic_shape(input) || !shape || shape->size() > 1 || !is_integer(input.declared.type)) return false;
    const int64_t count = declared_size(input);
    const bool states_its_shape = fits_declaration(input, range.min) && fits_declaration(input, range.max);
    return std::ssize(range.opt) == count && count <= most_elements && (range.holds_values || !states_its_shape);
}

Profile bind_profile(const Profile& typed, const Model& model, const std::set<const Value*>& shape_inputs) {
    const Values inputs = model.inputs();
    Profile bound;
    for (auto [name, range] : typed) {
        const auto input = std::ranges::find(inputs, name, &Value::name);
        if (input == inputs.end()) {
            std::vector<std::string> names;
            for (const Value* one : inputs) names.push_back(one->name);
            throw bad_input("the shape flags name '{}', but the model has no such input. Its inputs are {}.{}", name,
                            input_names(model), did_you_mean(name, names));
        }
        if (shape_inputs.contains(*input)) {
            bind_values(**input, range);
        } else {
            check_dims(**input, range);
        }
        if (range.holds_values || has_dynamic_shape(**input)) bound[name] = range;
    }
    return bound;
}

Ints profile_point(const Tensor& tensor, const InputRange& range) {
    return range.holds_values ? tensor.integers() : tensor.dims;
}

std::optional<std::string> outside_profile(const Sample& sample, const Profile& profile) {
    for (const auto& [name, range] : profile) {
        const auto tensor = sample.inputs.find(name);
        if (tensor == sample.inputs.end()) continue;
        const Ints point = profile_point(tensor->second, range);
        if (range.contains(point)) continue;
        return fmt::format("'{}' has the {} {}, outside the profile ({} to {})", name,
                           range.holds_values ? "values" : "shape", join(point, "x"), join(range.min, "x"),
                           join(range.max, "x"));
    }
    return std::nullopt;
}

std::set<std::string> tied_dimension_names(const Model& model, const Profile& profile,
                                           const std::vector<Sample>& samples) {
    // For each name, what each of its axes was seen to be.
    std::map<std::string, std::vector<Ints>> observations;
    for (const Value* input : model.inputs()) {
        const auto dims = input->declared.shape.value_or(std::vector<DeclaredDim>{});
        for (size_t axis = 0; axis < dims.size(); ++axis) {
            if (dims[axis].size || is_one_of(dims[axis].name, {"", "?", "-1", "None"})) continue;
            Ints& seen = observations[dims[axis].name].emplace_back();
            for (const Sample& sample : samples) seen.push_back(sample.inputs.at(input->name).dims[axis]);
            if (const auto entry = profile.find(input->name); entry != profile.end()) {
                seen.insert(seen.end(), {entry->second.min[axis], entry->second.opt[axis], entry->second.max[axis]});
            }
        }
    }
    std::set<std::string> tied;
    for (const auto& [name, axes] : observations) {
        if (axes.size() > 1 && std::ranges::count(axes, axes[0]) == std::ssize(axes)) tied.insert(name);
    }
    return tied;
}

}  // namespace trtmend
