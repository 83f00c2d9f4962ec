#include "verify/decoder_sizes.h"

#include <algorithm>

#include "analysis/interface.h"
#include "base/text.h"
#include "contract/contract.h"

namespace trtmend {
namespace {

using enum SlotGroup::Role;

std::unique_ptr<InputSpace> space_of_decoder(const Model& model) {
    const auto has_rank = [](const Value* input) { return input->declared.shape.has_value(); };
    if (!std::ranges::all_of(model.inputs(), has_rank) || find_caches(model).empty()) return nullptr;
    return std::make_unique<InputSpace>(model, Assumptions{{}, tied_dimension_names(model, {}, {})},
                                        std::set<const Value*>{});
}

std::optional<AxisRange> range_of(const SlotGroup& group, const AxisRanges& named) {
    for (const Slot& slot : group.slots) {
        const auto axes = named.find(slot.input->name);
        if (axes != named.end() && axes->second.contains(slot.index)) return axes->second.at(slot.index);
    }
    if (group.demanded) return AxisRange{*group.demanded, *group.demanded, *group.demanded};
    return std::nullopt;
}

}  // namespace

AxisRanges with_implied_sizes(const Model& model, AxisRanges named) {
    const auto space = named.empty() ? nullptr : space_of_decoder(model);
    if (!space) return named;
    const auto range_in = [&](SlotGroup::Role role) {
        const SlotGroup* group = space->group_with(role);
        return group != nullptr ? range_of(*group, named) : std::nullopt;
    };
    const auto past = range_in(Past);
    const int64_t fixed = space->new_tokens({});
    const auto fresh = space->group_with(New) != nullptr ? range_in(New) : AxisRange{fixed, fixed, fixed};
    for (const SlotGroup& group : space->groups()) {
        std::optional<AxisRange> range = group.role == Past ? past : range_of(group, named);
        const Slot& first = group.slots[0];
        // Some exports call the total "past + 1", although they take many tokens at once.
        const bool is_formula = contains(first.input->declared.shape.value()[first.index].name, "+");
        const bool is_total = group.role == Total && past && fresh && (!range || is_formula);
        if (is_total) range = {past->min + fresh->min, past->opt + fresh->opt, past->max + fresh->max};
        for (const Slot& slot : range ? group.slots : std::vector<Slot>{}) {
            auto& axes = named[slot.input->name];
            if (is_total || !axes.contains(slot.index)) axes[slot.index] = *range;
        }
    }
    return named;
}

std::vector<Profile> prompt_and_step(const Model& model, const Profile& whole) {
    const auto is_sized = [&](const Value* input) { return !has_dynamic_shape(*input) || whole.contains(input->name); };
    const auto space = std::ranges::all_of(model.inputs(), is_sized) ? space_of_decoder(model) : nullptr;
    if (!space) return {whole};
    const Sizes min = space->sizes_at(whole, &InputRange::min);
    const Sizes opt = space->sizes_at(whole, &InputRange::opt);
    const Sizes max = space->sizes_at(whole, &InputRange::max);
    const int64_t longest = space->new_tokens(max);
    const bool has_past = space->size_of(Past, max) > 0 || read_contract(model).fixed_caches;
    if (space->new_tokens(min) != 1 || longest == 1 || !has_past) return {whole};

    const auto with = [&](const Sizes& base, int64_t past, int64_t fresh) {
        Sizes sizes = space->with_tokens(base, past, fresh);
        for (auto& [slot, size] : sizes) size = std::clamp(size, min.at(slot), max.at(slot));
        return sizes;
    };
    const int64_t least = space->size_of(Past, min);
    const int64_t most = space->size_of(Past, max);
    const int64_t usual = space->size_of(Past, opt);
    const Sizes prompt = space->new_tokens(opt) > 1 ? opt : with(opt, least, (longest + 2) / 2);
    const Sizes step = with(opt, usual > 0 ? usual : (most + 1) / 2, 1);
    return {space->profile(min, prompt, max), space->profile(min, step, with(max, most, 1))};
}

}  // namespace trtmend
