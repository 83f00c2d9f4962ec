#include "verify/decoding.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/interface.h"
#include "contract/contract.h"
#include "system/deadline.h"
#include "verify/generator.h"

namespace trtmend {
namespace {

constexpr size_t most_steps = 32;
constexpr int64_t prompt_tokens = 8;
/// An input that picks among so few entries is a kind of token, and no position.
constexpr int64_t most_token_types = 16;

/// The largest entry of the last row, for each of the batch.
Ints greedy_choices(const Tensor& logits) {
    const size_t width = logits.dims.back();
    const size_t stride = logits.size() / logits.dims[0];
    Ints choices;
    for (size_t end = stride; end <= logits.size(); end += stride) {
        size_t best = end - width;
        for (size_t i = best; i < end; ++i) best = logits.real_at(i) > logits.real_at(best) ? i : best;
        choices.push_back(static_cast<int64_t>(best - (end - width)));
    }
    return choices;
}

/// Makes each step's inputs from the last one's outputs. It knows an input by its type and its axes, not by its name.
class Decoding {
public:
    using enum SlotGroup::Role;

    Decoding(const InputSpace& space, const Profile& range)
        : space_(space), generator_(space, range), sizes_(generator_.at(&InputRange::opt)) {
        const Sizes min = generator_.at(&InputRange::min);
        const Sizes max = generator_.at(&InputRange::max);
        const int64_t least = space.size_of(Past, min);
        const int64_t room = space.size_of(Past, max);
        has_fixed_length_ =
            counted_ || (space.group_with(Total) != nullptr && least == room && space.size_of(Total, max) <= room);
        step_tokens_ = space.group_with(New) != nullptr ? 1 : space.new_tokens(min);
        // Where the profile has no empty cache, the prompt is not compared, and only fills the cache.
        prompt_tokens_ = least > 0 && !has_fixed_length_
                             ? least
                             : std::clamp(prompt_tokens, space.new_tokens(min), space.new_tokens(max));
        if (space.group_with(New) == nullptr) prompt_tokens_ = step_tokens_;
        tokens_ = find_tokens();
    }

    Sample first(const Sample* start) {
        if (start == nullptr) return make(prompt_tokens_, {}, {});
        for (auto& [slot, size] : sizes_) {
            if (slot.part == Symbol::Part::Dimension) size = start->inputs.at(slot.input->name).dims.at(slot.index);
        }
        seen_ = (has_fixed_length_ ? 0 : space_.size_of(Past, sizes_)) + space_.new_tokens(sizes_);
        if (counted_) seen_ += start->inputs.at(std::string(cached_tokens_input)).integer_at(0);
        return *start;
    }

    bool is_full() const {
        if (counted_) return seen_ > counted_->most_tokens;
        return has_fixed_length_ && seen_ + step_tokens_ > space_.size_of(Total, sizes_);
    }

    Sample after(const Sample& last, const Tensors& outputs) {
        Tensors kept = last.inputs;
        std::erase_if(kept, [&](const auto& entry) { return changes(entry.first); });
        for (const Cache& cache : space_.caches) {
            const Tensor& present = outputs.at(cache.output->name);
            if (cache.axis || present.size() > 0) kept[cache.input->name] = present;
            if (cache.axis && !has_fixed_length_) seen_ = present.dims.at(*cache.axis);
        }
        for (const Value* output : space_.model.graph.outputs) {
            const Tensor& logits = outputs.at(output->name);
            const bool is_cache = std::ranges::count(space_.caches, output, &Cache::output) > 0;
            if (!is_cache && is_float(logits.type) && logits.dims.size() > 1 && logits.size() > 0)
                return make(step_tokens_, std::move(kept), greedy_choices(logits));
        }
        return make(step_tokens_, std::move(kept), {});
    }

private:
    static bool is_count(const Value& input) { return input.name == cached_tokens_input; }

    bool is_mask(const Value& input) const {
        return counted_ ? std::ranges::count(counted_->masks, input.name, &InputAxis::input) > 0
                        : space_.has_axis(input, Total);
    }

    int64_t limit_of(const Value& input) const { return index_limit(input, space_.facts, sizes_).value_or(0); }

    /// The input that picks from as many entries as an output scores, or else the first that picks from any.
    const Value* find_tokens() const {
        Values indices = space_.model.inputs();
        std::erase_if(indices, [&](const Value* input) {
            return !is_integer(input->declared.type) || is_count(*input) || limit_of(*input) < 1;
        });
        for (const Value* output : space_.model.graph.outputs) {
            const Shape shape = space_.facts[output].shape.value_or(Shape{});
            const auto scored = std::ranges::find_if(
                indices, [&](const Value* input) { return !shape.empty() && shape.back() == limit_of(*input); });
            if (scored != indices.end()) return *scored;
        }
        return indices.empty() ? nullptr : indices[0];
    }

    bool is_switch(const Value& input) const {
        return input.declared.type == DataType::Bool && space_.facts[&input].is_single() && !has_dynamic_shape(input);
    }

    bool holds_positions(const Value& input) const {
        if (!is_integer(input.declared.type) || &input == tokens_ || is_count(input) || is_mask(input)) return false;
        const bool has_one_for_each_token =
            space_.has_axis(input, New) ||
            (tokens_ != nullptr && space_.facts[&input].shape == space_.facts[tokens_].shape);
        return has_one_for_each_token && (limit_of(input) == 0 || limit_of(input) > most_token_types);
    }

    /// The others stay as they were, such as what an encoder has computed.
    bool changes(const std::string& name) const {
        const Values inputs = space_.model.inputs();
        const Value& input = **std::ranges::find(inputs, name, &Value::name);
        return &input == tokens_ || is_switch(input) || holds_positions(input) || space_.has_axis(input, New) ||
               is_mask(input) || is_count(input);
    }

    Sample make(int64_t fresh, Tensors kept, const Ints& chosen) {
        const Sizes grown = space_.with_tokens(sizes_, seen_, fresh);
        for (const SlotGroup& group : space_.groups()) {
            if (has_fixed_length_ && group.role != New) continue;
            for (const Slot& slot : group.slots) sizes_[slot] = grown.at(slot);
        }
        Sample sample{fmt::format("step {} of generating", ++count_), std::move(kept)};
        for (const Value* input : space_.model.inputs()) {
            if (!sample.inputs.contains(input->name)) sample.inputs[input->name] = value_of(*input, fresh, chosen);
        }
        seen_ += fresh;
        return sample;
    }

    Tensor value_of(const Value& input, int64_t fresh, const Ints& chosen) {
        const DataType type = input.declared.type;
        const Ints dims = space_.dims_of(input, sizes_);
        const auto filled = [&](const auto& entry) {
            Ints values(element_count(dims).value_or(0));
            for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = entry(i);
            return Tensor::of_integers(type, dims, values);
        };
        if (is_switch(input)) return filled([&](int64_t) { return seen_ > 0; });
        if (is_count(input)) return filled([&](int64_t) { return seen_; });
        if (holds_positions(input)) return filled([&](int64_t i) { return seen_ + i % fresh; });
        if (is_mask(input) && !is_float(type))
            return filled([&](int64_t i) { return i % dims.back() < seen_ + fresh; });
        if (&input == tokens_ && !chosen.empty())
            return filled([&](int64_t i) { return chosen[i / fresh % chosen.size()] % limit_of(input); });
        return generator_.make_value(input, sizes_);
    }

    const InputSpace& space_;
    std::optional<FixedCaches> counted_ = read_contract(space_.model).fixed_caches;
    Generator generator_;
    Sizes sizes_;
    /// Null for a model that takes embeddings.
    const Value* tokens_ = nullptr;
    /// Whether the caches have room for all tokens from the start, and a mask or a count says how much of it is filled.
    bool has_fixed_length_ = false;
    int64_t prompt_tokens_ = 1;
    int64_t step_tokens_ = 1;
    int64_t seen_ = 0;
    size_t count_ = 0;
};

}  // namespace

std::vector<Sample> decoding_steps(Reference& original, const InputSpace& space, const Profile& range,
                                   const Sample* start, Seconds time_limit) {
    std::vector<Sample> steps;
    if (space.caches.empty()) return steps;
    const auto deadline = time_after(time_limit);
    Decoding decoding(space, range);
    Sample sample = decoding.first(start);
    for (size_t count = 0; count < 2 * most_steps && steps.size() < most_steps && Clock::now() < deadline; ++count) {
        const bool is_inside = !outside_profile(sample, range);
        if (!is_inside && !steps.empty()) break;
        const RunResult result = original.run(sample, deadline - Clock::now() + shortest_time_limit, true);
        if (!result.ok()) break;
        if (is_inside && (start == nullptr || count > 0)) steps.push_back(sample);
        if (decoding.is_full()) break;
        sample = decoding.after(sample, result.outputs);
    }
    return steps;
}

}  // namespace trtmend
