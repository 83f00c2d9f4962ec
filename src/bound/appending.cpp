#include <algorithm>
#include <utility>

#include "bound/box.h"
#include "bound/boxing.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

/// A carried value that each iteration appends to, and does not read.
struct Appended {
    size_t index;
    size_t axis;
    Values parts;
    Expr length;

    static std::optional<Appended> of(const Node& loop, size_t index, const Analysis& facts) {
        const Graph& body = loop.subgraph("body");
        const auto& first = facts[loop.input(index + 2)].shape;
        if (!first || loop.output(index) == nullptr) return std::nullopt;
        std::optional<Appended> found;
        for (const Value* so_far = body.outputs[index + 1]; so_far != body.inputs[index + 2];
             so_far = so_far->producer->input(0)) {
            const Node* maker = so_far->producer;
            if (maker == nullptr || maker->graph != &body || maker->input(0) == nullptr) return std::nullopt;
            if (so_far->uses.size() + std::ranges::count(body.outputs, so_far) != 1) return std::nullopt;
            if (maker->is("Identity")) continue;
            if (!maker->is("Concat") || first->empty()) return std::nullopt;
            const size_t axis = axis_of(*maker, 0, first->size());
            if (found.value_or(Appended{index, axis}).axis != axis) return std::nullopt;
            if (!found) found = {index, axis};
            found->parts.insert(found->parts.begin(), maker->inputs().begin() + 1, maker->inputs().end());
        }
        if (!found || found->parts.empty() || body.inputs[index + 2]->uses.size() != 1) return std::nullopt;
        for (const Value* part : found->parts) {
            if (facts[part].rank() != first->size()) return std::nullopt;
            Shape shape = known_shape(facts, part);
            found->length = found->length + std::exchange(shape[found->axis], (*first)[found->axis]);
            if (!std::ranges::equal(shape, *first, [](const Expr& a, const Expr& b) { return !refuted(equal(a, b)); }))
                return std::nullopt;
        }
        return found;
    }
};

/// The parts of one iteration, with the other axes stated as those of the first value, which Concat requires them to
/// be.
Value* joined_parts(Emitter& e, const Appended& appended, const Shape& first, const Analysis& facts) {
    Values parts = appended.parts;
    for (Value*& part : parts) {
        const Shape own = known_shape(facts, part);
        for (size_t axis = 0; axis < first.size(); ++axis) {
            if (axis != appended.axis && own[axis] != first[axis])
                part = e.gather(part, e.positions(first[axis]), axis);
        }
    }
    return e.concat(parts, static_cast<int64_t>(appended.axis));
}

void collect_as_scan_output(Node& loop, const Appended& appended, const Capacity& capacity, const Analysis& facts,
                            std::map<Expr, Value*>& valid_rows, BoundLedger& ledger) {
    Graph& body = loop.subgraph("body");
    const size_t axis = appended.axis;
    Value* start = loop.input(appended.index + 2);
    Value& output = *loop.output(appended.index);
    const Shape& first = known_shape(facts, start);
    const DataType type = facts[start].type;
    const bool is_ragged = !is_visible_outside(appended.length, body);

    Emitter inside = Emitter::at_end(body);
    Value* part = joined_parts(inside, appended, first, facts);
    Value* stacked = add_scan_output(loop, is_ragged ? box(inside, part, first.size(), axis, capacity.length) : part,
                                     type, first.size());
    Value*& rows = valid_rows[appended.length];
    if (is_ragged && rows == nullptr) {
        capacity.watch(inside, inside.compute(appended.length), output, ledger);
        Value* lengths = add_scan_output(loop, inside.compute(appended.length), DataType::Int64, 1);
        Emitter e = Emitter::after(loop);
        Value* is_valid = e.is_less(e.positions(capacity.length), e.reshape(lengths, {-1, 1}));
        rows = e.squeeze(e.op("NonZero", {e.reshape(e.cast(is_valid, DataType::Float), {-1})}), {0});
    }
    Emitter::detach_output(loop, output.output_index());
    Emitter e = Emitter::after(is_ragged ? *rows->producer : loop);
    Values sizes;
    for (const Expr& size : first) sizes.push_back(e.compute(size));
    sizes[axis] = e.mul(e.length(stacked, 0), e.compute(is_ragged ? capacity.length : appended.length));
    Value* all = e.op("Reshape", {e.move_axis(stacked, first.size() + 1, 0, axis), e.concat(sizes)});
    if (is_ragged) all = e.gather(all, rows, axis);
    e.replace(output, first[axis] == 0 ? all : e.concat({start, all}, static_cast<int64_t>(axis)));
}

}  // namespace

Refusal append_by_scan_outputs(Node& loop, const Analysis& facts, BoundLedger& ledger) {
    const Graph& body = loop.subgraph("body");
    std::vector<std::pair<Appended, Capacity>> all;
    for (size_t i = 0; i < carried_count(loop); ++i) {
        const auto appended = Appended::of(loop, i, facts);
        if (!appended) continue;
        const bool is_ragged = !is_visible_outside(appended->length, body);
        all.emplace_back(*appended, Capacity(is_ragged ? Bounder(varies_within(body)).upper(appended->length) : Expr(1),
                                             *loop.output(i), ledger));
    }
    if (all.empty()) return "";
    std::map<Expr, Value*> valid_rows;
    for (const auto& [appended, capacity] : all)
        collect_as_scan_output(loop, appended, capacity, facts, valid_rows, ledger);
    return std::nullopt;
}

}  // namespace trtmend
