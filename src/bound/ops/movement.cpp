// Operators that fill, cut, repeat and join. Each is an index map.

#include <algorithm>
#include <numeric>

#include "analysis/inference.h"
#include "bound/compaction.h"
#include "bound/step.h"
#include "decompose/shared.h"

namespace trtmend {
namespace {

/// Each part of a sampled Concat costs as much as the whole.
constexpr size_t most_sampled_parts = 3;

Pick shifted(Step& s, const Pick& pick, const Expr& start, int64_t step = 1) {
    if (start == 0 && step == 1) return pick;
    Value* scaled = step == 1 ? s.positions_of(pick) : s.mul(s.positions_of(pick), s.integer(step));
    return {pick.length, start == 0 ? scaled : s.add(scaled, s.compute(start))};
}

void shape_of(Step& s) {
    const auto sizes = s.facts(s.out()).integers();
    if (!sizes) s.refuse("its result has no formula");
    s.set(0, s.subject.is("Size") ? s.squeeze(s.compute(*sizes), {0}) : s.compute(*sizes));
}

void constant_of_shape(Step& s) {
    const auto* given = s.subject.find<Tensor>("value");
    Tensor fill = given != nullptr ? *given : Tensor::of_reals(DataType::Float, {}, {0});
    fill.dims.clear();
    s.set_lazily(0, [fill](Step& e, const Picks&) { return Sampled{e.constant(fill), false}; }, Laziness::Cheap);
}

void range(Step& s) {
    const DataType type = s.type(s.out());
    Value* start = s.to_scalar(s.in(0));
    Value* step = s.to_scalar(s.in(2));
    Value* steps = s.div(s.cast(s.sub(s.in(1), start), DataType::Float), s.cast(step, DataType::Float));
    s.define(s.shape(s.out())[0], s.reshape(s.cast(s.op("Relu", {s.op("Ceil", {steps})}), DataType::Int64), {1}));
    const bool is_plain = s.facts(s.in(0)).scalar() == 0 && s.facts(s.in(2)).scalar() == 1;
    const auto sampler = [=](Step& e, const Picks& picks) {
        Value* numbers = type == DataType::Int64 ? e.positions_of(picks[0]) : e.cast(e.positions_of(picks[0]), type);
        return Sampled{is_plain ? numbers : e.add(start, e.mul(numbers, step))};
    };
    s.set_lazily(0, sampler, Laziness::Cheap);
}

void expand(Step& s) {
    const auto sampler = [x = s.in(0), result = s.shape(s.out())](Step& e, const Picks& picks) {
        const Shape& own = e.shape(x);
        const size_t added = result.size() - own.size();
        Picks inner;
        for (size_t axis = 0; axis < own.size(); ++axis)
            inner.push_back(own[axis] == 1 ? Pick{1}
                                           : e.stretched(picks[added + axis], own[axis], result[added + axis]));
        const Sampled sampled = e.sample(x, inner);
        return Sampled{sampled.value,
                       sampled.is_full && std::ranges::equal(inner, picks, {}, &Pick::length, &Pick::length)};
    };
    s.set_lazily(0, sampler, Laziness::Cheap);
}

void tile(Step& s) {
    s.set_lazily(0, [x = s.in(0), result = s.shape(s.out())](Step& e, Picks picks) {
        for (size_t axis = 0; axis < picks.size(); ++axis) {
            const Expr& own = e.shape(x)[axis];
            if (own != result[axis])
                picks[axis].positions = e.remainder(e.positions_of(picks[axis]), e.compute(max(own, 1)));
        }
        return e.sample(x, picks);
    });
}

void set_part(Step& s, size_t output, const std::vector<SliceAxis>& parts) {
    Value* x = s.in(0);
    const auto is_plain = [&](const SliceAxis& part) {
        return part.step > 0 && !s.is_padded(part.start) && !s.is_padded(part.length);
    };
    const auto is_known = [&](const SliceAxis& part) { return is_plain(part) && !s.is_padded(s.shape(x)[part.axis]); };
    if (s.is_costly(x) || !std::ranges::all_of(parts, is_known)) {
        s.set_lazily(output, [x, parts](Step& e, Picks picks) {
            for (const SliceAxis& part : parts) picks[part.axis] = shifted(e, picks[part.axis], part.start, part.step);
            return e.sample(x, picks);
        });
        return;
    }
    Value* result = s.padded(x);
    for (const SliceAxis& part : parts) {
        if (part.step == 1 && part.length == s.shape(x)[part.axis]) continue;
        result = s.op("Slice", {result, s.compute(part.start), s.compute(part.start + part.length * part.step),
                                s.ints({static_cast<int64_t>(part.axis)}), s.ints({part.step})});
    }
    s.set(output, result);
}

void slice(Step& s) {
    const auto parts = slice_axes(s.subject, s.lowering.facts);
    if (!parts) s.refuse("its axes or steps are not constants");
    set_part(s, 0, *parts);
}

void split(Step& s) {
    const size_t axis = axis_of(s.subject, 0, s.shape(s.in(0)).size());
    Expr start = 0;
    for (size_t i = 0; i < s.subject.outputs().size(); ++i) {
        const Expr length = s.shape(s.out(i))[axis];
        set_part(s, i, {{axis, start, length}});
        start = start + length;
    }
}

void pad(Step& s) {
    const Shape& own = s.shape(s.in(0));
    const auto given = s.facts(s.in(1)).integers();
    const auto listed = s.facts(s.in(3)).constant();
    if (!given || (s.in(3) != nullptr && !listed)) s.refuse("its pads have no formula");
    Shape before(own.size());
    Shape after(own.size());
    for (size_t i = 0, count = given->size() / 2; i < count; ++i) {
        const size_t axis = listed ? (listed->integer_at(i) + own.size()) % own.size() : i;
        before.at(axis) = (*given)[i];
        after.at(axis) = (*given)[i + count];
    }
    Axes changed = s.all_axes(s.in(0));
    std::erase_if(changed, [&](size_t axis) { return before[axis] == 0 && after[axis] == 0; });
    const auto is_plain = [&](size_t axis) {
        return !s.is_padded(own[axis]) && !s.is_padded(before[axis]) && !s.is_padded(after[axis]);
    };
    if (!s.is_costly(s.in(0)) && std::ranges::all_of(changed, is_plain)) {
        Values operands = s.subject.inputs();
        operands[0] = s.padded(operands[0]);
        operands[1] = s.compute(*given);
        s.set_all(s.again(operands));
        return;
    }
    const std::string mode = s.subject.text("mode", "constant");
    const auto may_crop = [&](size_t axis) { return !proven(less_equal(0, min(before[axis], after[axis]))); };
    if (mode != "constant" && mode != "edge" && std::ranges::any_of(changed, may_crop))
        s.refuse("it may crop before it mirrors");
    Value* fill = s.in(2) != nullptr ? s.to_scalar(s.in(2)) : s.scalar(s.type(s.out()), 0);
    s.set_lazily(0, [=, x = s.in(0)](Step& e, Picks picks) {
        Value* inside = nullptr;
        for (const size_t axis : changed) {
            picks[axis] = shifted(e, picks[axis], -before[axis]);
            Value* at = e.positions_of(picks[axis]);
            if (mode != "constant") {
                picks[axis].positions = source_of_padding(e, at, own[axis], mode);
                continue;
            }
            Value* is_within =
                e.both(e.is_less(at, e.compute(own[axis])), before[axis] == 0 ? nullptr : e.is_less(e.integer(-1), at));
            inside = e.both(inside, e.along(is_within, axis, picks.size()));
        }
        const Sampled sampled = e.sample(x, picks);
        return Sampled{inside != nullptr ? e.choose(e.type(x), inside, sampled.value, fill) : sampled.value,
                       sampled.is_full};
    });
}

Sampled sample_parts(Step& e, const Values& parts, size_t axis, Picks picks) {
    const Pick pick = picks[axis];
    Sampled result;
    Expr start = 0;
    for (Value* part : parts) {
        picks[axis] = e.is_uniform(part) ? pick : shifted(e, pick, -start);
        const Sampled own = e.sample(part, picks);
        Value* is_earlier = result.value != nullptr
                                ? e.along(e.is_less(e.positions_of(pick), e.compute(start)), axis, picks.size())
                                : nullptr;
        result = is_earlier != nullptr ? Sampled{e.choose(e.type(part), is_earlier, result.value, own.value),
                                                 result.is_full || own.is_full}
                                       : own;
        start = start + e.shape(part)[axis];
    }
    return result;
}

void concat(Step& s) {
    const Shape& result = s.shape(s.out());
    const size_t axis = axis_of(s.subject, 0, result.size());
    Values parts = s.subject.inputs();
    std::erase_if(parts, [&](const Value* part) { return s.shape(part)[axis] == 0; });
    if (parts.empty()) parts = {s.in(0)};
    // Padding at the very end needs no moving.
    const bool has_gaps = std::any_of(parts.begin(), parts.end() - 1,
                                      [&](const Value* part) { return s.is_padded(s.shape(part)[axis]); });
    if ((has_gaps && parts.size() <= most_sampled_parts) ||
        std::ranges::any_of(parts, [&](const Value* part) { return s.is_costly(part); })) {
        s.set_lazily(0, [parts, axis](Step& e, const Picks& picks) { return sample_parts(e, parts, axis, picks); });
        return;
    }
    Values pieces;
    Values masks;
    Shape lengths = s.bounds(result);
    lengths[axis] = 0;
    for (Value* part : parts) {
        Shape sizes = result;
        sizes[axis] = s.shape(part)[axis];
        pieces.push_back(s.fitted(part, sizes));
        if (has_gaps) masks.push_back(s.is_valid(sizes[axis]));
        lengths[axis] = lengths[axis] + s.bound(sizes[axis]);
    }
    Picks picks = s.whole(result);
    if (has_gaps)
        picks[axis].positions =
            compact(s, s.lowering.target, s.concat(masks), lengths[axis], picks[axis].length).positions;
    s.set(0, s.pick_from(s.concat(pieces, static_cast<int64_t>(axis)), lengths, s.type(s.out()), picks));
}

}  // namespace

void add_movement_padding(PaddingRules& rules) {
    rules.add({"Shape", "Size"}, shape_of);
    rules.add({"ConstantOfShape"}, constant_of_shape);
    rules.add({"Range"}, range);
    rules.add({"Expand"}, expand);
    rules.add({"Tile"}, tile);
    rules.add({"Slice"}, slice);
    rules.add({"Split"}, split);
    rules.add({"Pad"}, pad);
    rules.add({"Concat"}, concat);
}

}  // namespace trtmend
