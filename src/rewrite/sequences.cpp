#include "rewrite/sequences.h"

#include <algorithm>
#include <set>

#include "analysis/bounder.h"
#include "ir/walk.h"
#include "rewrite/emitter.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

constexpr int64_t most_listed_pieces = 256;

/// The pieces of a SplitToSequence.
class Pieces {
public:
    static std::optional<Pieces> of(const Node& split, const Analysis& facts) {
        const auto& shape = facts[split.input(0)].shape;
        if (!split.is("SplitToSequence") || !shape || shape->empty()) return std::nullopt;
        const auto sizes = split.input(1) != nullptr ? facts[split.input(1)].integers() : Shape{1};
        const bool is_even = split.input(1) == nullptr || facts[split.input(1)].rank() == 0;
        if (!sizes || (is_even && !proven(less(0, sizes->front())))) return std::nullopt;
        const int64_t rank = std::ssize(*shape);
        const size_t axis = (split.integer("axis", 0) % rank + rank) % rank;
        return Pieces(split, axis, *sizes, is_even,
                      is_even ? ceil_div((*shape)[axis], sizes->front()) : std::ssize(*sizes));
    }

    const Expr& count() const { return count_; }

    /// Null if the pieces differ in size and the index is not a constant.
    Value* at(Emitter& e, const Expr& given) const {
        const Expr index = select(less(given, 0), given + count_, given);
        Value* whole = split_->input(0);
        if (split_->input(1) == nullptr) {
            const bool keeps_axis = split_->integer("keepdims", 1) != 0;
            return e.gather(whole, keeps_axis ? e.compute(index) : e.squeeze(e.compute(index), {0}), axis_);
        }
        if (is_even_) return e.slice(whole, axis_, index * sizes_[0], (index + 1) * sizes_[0]);
        if (!index.is_constant() || index.offset() < 0 || index.offset() >= std::ssize(sizes_)) return nullptr;
        Expr start = 0;
        for (int64_t i = 0; i < index.offset(); ++i) start = start + sizes_[i];
        return e.slice(whole, axis_, start, start + sizes_[index.offset()]);
    }

private:
    Pieces(const Node& split, size_t axis, Shape sizes, bool is_even, Expr count)
        : split_(&split), axis_(axis), sizes_(std::move(sizes)), is_even_(is_even), count_(std::move(count)) {}

    const Node* split_;
    size_t axis_;
    Shape sizes_;
    bool is_even_;
    Expr count_;
};

/// The tensors of a sequence whose length is a constant.
std::optional<Values> items_of(Emitter& e, Value* sequence, const Analysis& facts) {
    const Node* maker = source_of_copy(sequence)->producer;
    if (maker == nullptr) return std::nullopt;
    if (maker->is("SequenceEmpty") || maker->is("SequenceConstruct")) return maker->inputs();
    if (const auto pieces = Pieces::of(*maker, facts)) {
        const int64_t count = pieces->count().constant().value_or(INT64_MAX);
        if (count > most_listed_pieces) return std::nullopt;
        Values items;
        for (int64_t i = 0; i < count; ++i) items.push_back(pieces->at(e, i));
        return items;
    }
    const bool inserts = maker->is("SequenceInsert");
    auto items = inserts || maker->is("SequenceErase") ? items_of(e, maker->input(0), facts) : std::nullopt;
    if (!items) return std::nullopt;
    const int64_t last = std::ssize(*items) - (inserts ? 0 : 1);
    const Value* given = maker->input(inserts ? 2 : 1);
    const auto position = given != nullptr ? facts[given].scalar() : Expr(last);
    if (!position || !position->is_constant()) return std::nullopt;
    const int64_t index = position->offset() + (position->offset() < 0 ? std::ssize(*items) : 0);
    if (index < 0 || index > last) return std::nullopt;
    if (inserts) items->insert(items->begin() + index, maker->input(1));
    if (!inserts) items->erase(items->begin() + index);
    return items;
}

/// Builds, beside a sequence that Loops and Ifs append to, the concatenation of its tensors.
class Joiner {
public:
    Joiner(const Analysis& facts, int64_t axis, bool adds_axis) : facts_(facts), axis_(axis), adds_axis_(adds_axis) {}

    /// Null, and the graph untouched, if the sequence is changed otherwise than by appending.
    Value* join_all(Value* sequence, const Graph& place) {
        if (!collect_items(sequence) || items_.empty()) return nullptr;
        const Facts& item = facts_[items_[0]];
        if (!item.shape) return nullptr;
        type_ = item.type;
        empty_ = *item.shape;
        const int64_t rank = std::ssize(empty_) + (adds_axis_ ? 1 : 0);
        if (axis_ < -rank || axis_ >= rank) return nullptr;
        if (axis_ < 0) axis_ += rank;
        if (adds_axis_) empty_.insert(empty_.begin() + axis_, 0);
        empty_[axis_] = 0;
        const auto is_out_of_reach = [&](const Symbol& symbol) {
            const auto encloses_start = [&](const Graph* start) { return encloses(*symbol.source->graph, *start); };
            return !encloses(*symbol.source->graph, place) || !std::ranges::all_of(starts_, encloses_start);
        };
        if (std::ranges::any_of(empty_, [&](const Expr& dim) { return mentions(dim, is_out_of_reach); }))
            return stack_as_scan_output(source_of_copy(sequence));
        return join(sequence);
    }

    /// Whether all its tensors are known to have one shape.
    bool is_uniform(Value* sequence) {
        return collect_items(sequence) && std::ranges::all_of(items_, [&](const Value* item) {
                   const auto& shape = facts_[item].shape;
                   const auto is_from_data = [](const Expr& dim) { return dim.origin() == Origin::Data; };
                   return shape && shape == facts_[items_[0]].shape && std::ranges::none_of(*shape, is_from_data);
               });
    }

private:
    bool collect_items(Value* copy) {
        Value* sequence = source_of_copy(copy);
        if (!seen_.insert(sequence).second) return true;
        const Node* maker = sequence->producer;
        if (maker == nullptr) {
            // Inside a Loop: whatever that Loop returns may have been appended before.
            const Node* loop = sequence->graph->owner;
            const Values& inputs = sequence->graph->inputs;
            const size_t index = std::ranges::find(inputs, sequence) - inputs.begin();
            return loop != nullptr && loop->is("Loop") && loop->output(index - 2) != nullptr &&
                   seen_.contains(loop->output(index - 2));
        }
        const size_t index = sequence->output_index();
        if (maker->is("Loop")) {
            return collect_items(maker->input(index + 2)) && collect_items(maker->subgraph("body").outputs[index + 1]);
        }
        if (maker->is("If")) {
            return collect_items(maker->branch(true).outputs[index]) &&
                   collect_items(maker->branch(false).outputs[index]);
        }
        if (maker->is("SequenceInsert") && maker->input(2) == nullptr) {
            items_.push_back(maker->input(1));
            return collect_items(maker->input(0));
        }
        if (maker->is("SequenceEmpty")) starts_.push_back(maker->graph);
        if (maker->is("SequenceConstruct")) std::ranges::copy(maker->inputs(), std::back_inserter(items_));
        return maker->is("SequenceEmpty") || maker->is("SequenceConstruct");
    }

    /// The plainest case needs no shapes: a Loop that appends one tensor to an empty sequence in every iteration.
    Value* stack_as_scan_output(Value* sequence) const {
        Node* loop = sequence->producer;
        if (!adds_axis_ || items_.size() != 1 || !loop->is("Loop")) return nullptr;
        const size_t index = sequence->output_index();
        const Graph& body = loop->subgraph("body");
        const Node* append = source_of_copy(body.outputs[index + 1])->producer;
        if (append == nullptr || !append->is("SequenceInsert") ||
            source_of_copy(append->input(0)) != body.inputs[index + 2])
            return nullptr;
        Value* stacked = add_scan_output(*loop, items_[0], type_, empty_.size() - 1);
        return Emitter::after(*loop).move_axis(stacked, empty_.size(), 0, axis_);
    }

    Value* join(Value* copy) {
        Value* sequence = source_of_copy(copy);
        if (const auto found = joined_.find(sequence); found != joined_.end()) return found->second;
        Node& maker = *sequence->producer;
        const size_t index = sequence->output_index();
        if (maker.is("Loop")) {
            const Graph& body = maker.subgraph("body");
            const Carried carried = add_carried(maker, join(maker.input(index + 2)), type_);
            joined_[body.inputs[index + 2]] = carried.inside;
            set_next(carried, join(body.outputs[index + 1]));
            return joined_[sequence] = carried.result;
        }
        if (maker.is("If")) {
            Value* if_true = join(maker.branch(true).outputs[index]);
            return joined_[sequence] = add_if_output(maker, if_true, join(maker.branch(false).outputs[index]), type_);
        }
        Emitter e(maker);
        if (maker.is("SequenceEmpty")) return joined_[sequence] = e.expand_to(e.scalar(type_, 0), empty_);
        Values parts;
        for (Value* input : maker.inputs()) {
            if (input == nullptr) continue;
            const bool is_earlier_part = maker.is("SequenceInsert") && parts.empty();
            if (is_earlier_part) parts.push_back(join(input));
            if (!is_earlier_part) parts.push_back(adds_axis_ ? e.unsqueeze(input, {axis_}) : input);
        }
        return joined_[sequence] = e.concat(parts, axis_);
    }

    const Analysis& facts_;
    int64_t axis_;
    bool adds_axis_;
    Values items_;
    std::vector<const Graph*> starts_;
    std::set<const Value*> seen_;
    DataType type_ = DataType::Undefined;
    /// The shape of the concatenation of no tensor.
    Shape empty_;
    std::map<const Value*, Value*> joined_;
};

Value* concatenation(Emitter& e, const Node& reader, const Analysis& facts, int64_t axis, bool adds_axis) {
    auto items = items_of(e, reader.input(0), facts);
    if (!items) return Joiner(facts, axis, adds_axis).join_all(reader.input(0), *reader.graph);
    for (Value*& item : *items) item = adds_axis ? e.unsqueeze(item, {axis}) : item;
    return items->empty() ? nullptr : e.concat(*items, axis);
}

Value* item_or_length(Emitter& e, const Node& reader, const Analysis& facts) {
    const bool wants_length = reader.is("SequenceLength");
    const auto index = facts[reader.input(1)].scalar();
    const Node* maker = source_of_copy(reader.input(0))->producer;
    if (const auto pieces = maker != nullptr ? Pieces::of(*maker, facts) : std::nullopt) {
        if (wants_length) return e.squeeze(e.compute(pieces->count()), {0});
        return index ? pieces->at(e, *index) : nullptr;
    }
    if (const auto items = items_of(e, reader.input(0), facts)) {
        const int64_t count = std::ssize(*items);
        if (wants_length) return e.integer(count);
        const int64_t position = index ? index->constant().value_or(count) : count;
        if (position >= -count && position < count) return (*items)[(position + count) % count];
    }
    Value* stacked =
        Joiner(facts, 0, true).is_uniform(reader.input(0)) ? concatenation(e, reader, facts, 0, true) : nullptr;
    if (stacked == nullptr) return nullptr;
    return wants_length ? e.squeeze(e.length(stacked, 0), {0}) : e.gather(stacked, e.to_scalar(reader.input(1)));
}

}  // namespace

Refusal read_without_sequence(Node& reader, const Analysis& facts) {
    Emitter e(reader);
    Value* result = reader.is("ConcatFromSequence")
                        ? concatenation(e, reader, facts, reader.integer("axis", 0), reader.integer("new_axis", 0) != 0)
                        : item_or_length(e, reader, facts);
    if (result == nullptr) return "its sequence is neither a fixed list nor one that is only appended to";
    replace_node(reader, {result});
    // The sizes of an empty start may be read from tensors that are computed later.
    for (Graph* graph : all_graphs(result->graph->model->graph)) sort_nodes(*graph);
    return std::nullopt;
}

}  // namespace trtmend
