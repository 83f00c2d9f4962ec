#include "bound/nms.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "bound/nms_plugin.h"
#include "rewrite/sorting.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

/// 128 MiB as floats.
constexpr int64_t largest_overlap_matrix = 1 << 25;
/// Up to here, picking one box at a time takes fewer steps than a fixed point is likely to.
constexpr int64_t few_kept = 32;
/// Each test of a Loop's condition stops the GPU to ask the host.
constexpr int rounds_between_tests = 4;
constexpr int64_t longest_searched_row = 8192;
constexpr int64_t shortest_shortlist = 512;
/// Odd, so that every box that the last round keeps is surely kept.
constexpr int rounds_for_a_shortlist = 5;
/// The key of a box that is no candidate, or no longer one; the lowest key of any other; and a value between them.
/// They are finite, since TopK must still return an index.
constexpr double gone = -3e38;
constexpr double lowest_key = -1e38;
constexpr double between = -2e38;

struct Boxes {
    enum Part : uint8_t { Low0, Low1, High0, High1, Area };
    std::array<Value*, 5> parts{};

    template <typename Function>
    Boxes map(Function function) const {
        Boxes result;
        for (size_t i = 0; i < parts.size(); ++i) result.parts.at(i) = function(parts.at(i));
        return result;
    }
};

/// Each part is [batches, boxes].
Boxes corners_of(Emitter& e, const NmsProblem& p) {
    const auto column = [&](size_t index) {
        return e.gather(p.coordinates, e.integer(static_cast<int64_t>(index)), 2);
    };
    Boxes boxes;
    Values sides;
    for (const size_t axis : {0, 1}) {
        Value* a = column(axis);
        Value* b = column(axis + 2);
        Value* half = p.has_centres ? e.div(b, e.real(2)) : nullptr;
        boxes.parts.at(Boxes::Low0 + axis) = p.has_centres ? e.sub(a, half) : e.op("Min", {a, b});
        boxes.parts.at(Boxes::High0 + axis) = p.has_centres ? e.add(a, half) : e.op("Max", {a, b});
        sides.push_back(p.has_centres ? b
                                      : e.sub(boxes.parts.at(Boxes::High0 + axis), boxes.parts.at(Boxes::Low0 + axis)));
    }
    boxes.parts[Boxes::Area] = e.mul(sides[0], sides[1]);
    return boxes;
}

/// The same values. TensorRT fuses the gathers that made them into the matrix of pairs, and repeats them for each
/// pair. Behind a scatter it does not, nor does TensorRT 8 behind the larger of two copies.
Value* stored(Emitter& e, const Target& target, Value* x, const Shape& shape) {
    if (target.limit("long-scatter-compiles-for-minutes") != nullptr) {
        Value* copy = e.unsqueeze(x, {0});
        return e.reduce("ReduceMax", e.concat({copy, copy}), 0, false);
    }
    Value* own_rows = e.expand_to(e.along(e.positions(shape.front()), 0, shape.size()), shape);
    return e.op("ScatterElements", {e.expand_to(e.real(0), shape), own_rows, x});
}

Boxes stored(Emitter& e, const Target& target, const Boxes& boxes, Shape shape) {
    const Boxes rows = boxes.map([&](Value* x) { return e.unsqueeze(x, {0}); });
    shape.insert(shape.begin(), std::ssize(rows.parts));
    Value* table = stored(e, target, e.concat(Values(rows.parts.begin(), rows.parts.end())), shape);
    int64_t row = 0;
    return boxes.map([&](Value*) { return e.gather(table, e.integer(row++)); });
}

/// Two empty boxes give 0 / 0, which exceeds no threshold.
Value* overlaps(Emitter& e, const Boxes& a, const Boxes& b, Value* threshold) {
    const auto shared = [&](size_t axis) {
        Value* low = e.op("Max", {a.parts.at(Boxes::Low0 + axis), b.parts.at(Boxes::Low0 + axis)});
        return e.op("Relu",
                    {e.sub(e.op("Min", {a.parts.at(Boxes::High0 + axis), b.parts.at(Boxes::High0 + axis)}), low)});
    };
    Value* first = shared(0);
    Value* intersection = e.mul(first, shared(1));
    return e.is_less(threshold,
                     e.div(intersection, e.sub(e.add(a.parts[Boxes::Area], b.parts[Boxes::Area]), intersection)));
}

/// Whether each box overlaps each other, along a new axis before the last of `rank`.
Value* overlap_matrix(Emitter& e, const Boxes& boxes, int64_t rank, Value* threshold) {
    return overlaps(e, boxes.map([&](Value* x) { return e.unsqueeze(x, {rank}); }),
                    boxes.map([&](Value* x) { return e.unsqueeze(x, {rank - 1}); }), threshold);
}

/// Turns indices [batches, classes, n] into rows of a table that has all batches' boxes.
Value* table_rows(Emitter& e, const NmsProblem& p, Value* indices) {
    if (p.batches == 1) return indices;
    return e.add(indices, e.along(e.mul(e.positions(p.batches), e.compute(p.boxes)), 0, 3));
}

struct Round {
    /// The candidates that no kept box of the round before beats.
    Value* kept = nullptr;
    /// Of a reduction: 1 for each box that one does beat, [batches, classes, boxes].
    Value* beaten = nullptr;
};

/// Tells for each box whether any of some chosen boxes bears on it. The pairs lie along the last two of four axes.
struct Pairs {
    explicit Pairs(const Target& target) : is_reduced(target.limit("slow/vector-times-matrix") != nullptr) {}

    /// A reduction along the last axis takes the place of a MatMul. It reads a byte for each pair, and not four.
    bool is_reduced;

    /// Both take [batches, classes, n].
    Value* as_chosen(Emitter& e, Value* x) const { return e.unsqueeze(x, {is_reduced ? 2 : 3}); }
    Value* as_other(Emitter& e, Value* x) const { return e.unsqueeze(x, {is_reduced ? 3 : 2}); }
    /// Both take [n].
    Value* along_chosen(Emitter& e, Value* x) const { return is_reduced ? x : e.unsqueeze(x, {1}); }
    Value* along_other(Emitter& e, Value* x) const { return is_reduced ? e.unsqueeze(x, {1}) : x; }
    /// In the type that `beats` takes.
    Value* typed(Emitter& e, Value* flags) const { return is_reduced ? flags : e.cast(flags, DataType::Float); }

    /// Whether the chosen box overlaps the other and comes before it: by a higher key or, among equal ones, an earlier
    /// place. No step of it is a square of constants, which TensorRT would compute while it builds, and store.
    Value* beats(Emitter& e, Value* overlapping, Value* keys, const Expr& length) const {
        Value* place = e.cast(e.positions(length), DataType::Float);
        Value* chosen = as_chosen(e, keys);
        Value* other = as_other(e, keys);
        Value* if_equal = e.where(e.is_less(other, chosen), e.real(-gone), along_other(e, place));
        Value* is_before = e.is_less(along_chosen(e, place), e.where(e.is_less(chosen, other), e.real(0), if_equal));
        return is_reduced ? e.both(is_before, overlapping) : e.where(is_before, overlapping, e.real(0));
    }

    Round next_round(Emitter& e, Value* candidates, Value* kept, Value* beats) const {
        if (!is_reduced) return {e.op("Relu", {e.sub(candidates, e.op("MatMul", {kept, beats}))})};
        Value* hits = e.cast(e.both(beats, e.is_less(e.real(0), kept)), DataType::Float);
        Value* beaten = e.reduce("ReduceMax", hits, 3, false);
        return {e.op("Relu", {e.sub(candidates, e.unsqueeze(beaten, {2}))}), beaten};
    }

    /// Zero where two rounds agree. If it read `last.kept`, each row of the next reduction would store all of that.
    Value* change(Emitter& e, Value* candidates, const Round& last, const Round& next) const {
        if (!is_reduced) return e.sub(next.kept, last.kept);
        return e.mul(e.squeeze(candidates, {2}), e.sub(next.beaten, last.beaten));
    }

    /// For each other box, the sum of its `values` with the chosen boxes that `counts` marks: [batches, classes, n].
    Value* total(Emitter& e, Value* counts, Value* values) const {
        if (is_reduced) return e.reduce("ReduceSum", e.mul(counts, values), 3, false);
        return e.squeeze(e.op("MatMul", {counts, values}), {2});
    }
};

/// The boxes as rows of 0 and 1, [batches, classes, 1, boxes].
Value* candidates_among(Emitter& e, Value* keys) {
    return e.unsqueeze(e.cast(e.is_less(e.real(between), keys), DataType::Float), {2});
}

std::pair<Value*, Value*> best_kept(Emitter& e, const NmsProblem& p, Value* kept, Value* keys) {
    Value* is_kept = e.is_less(e.real(0), e.squeeze(kept, {2}));
    return e.top_k(e.where(is_kept, keys, e.real(gone)), p.kept, 2);
}

/// `keep = candidate and no kept box before it overlaps it` has one fixed point, which is greedy NMS. It takes as many
/// rounds as the longest chain of overlaps, and no sort.
NmsResult by_fixed_point(Emitter& e, const Target& target, const NmsProblem& p, Boxes boxes, Value* keys) {
    if (target.limit("gathers-again-for-each-pair") != nullptr) {
        boxes = stored(e, target, boxes, {p.batches, p.boxes});
        keys = stored(e, target, keys, {p.batches, p.classes, p.boxes});
    }
    const Pairs pairs(target);
    Value* overlapping = e.unsqueeze(pairs.typed(e, overlap_matrix(e, boxes, 2, p.iou_threshold)), {1});
    Value* beats = pairs.beats(e, overlapping, keys, p.boxes);
    Value* candidates = candidates_among(e, keys);

    Value* most_turns = e.integer((p.boxes.offset() / rounds_between_tests) + 1);
    Node& loop = make_loop(e, most_turns, e.scalar(DataType::Bool, 1));
    const Carried keep = add_carried(loop, candidates, DataType::Float);
    Graph& body = loop.subgraph("body");
    Emitter round = Emitter::at_end(body);
    Round last;
    Round next{keep.inside};
    for (int i = 0; i < rounds_between_tests; ++i) {
        last = next;
        next = pairs.next_round(round, candidates, last.kept, beats);
    }
    Value* changes = round.op("Abs", {pairs.change(round, candidates, last, next)});
    Value* change = round.op("ReduceMax", {changes}, {{"keepdims", int64_t{0}}});
    set_next(keep, next.kept);
    set_graph_output(body, 0, round.is_less(round.real(0), change), DataType::Bool);

    const auto [best, indices] = best_kept(e, p, keep.result, keys);
    return {indices, e.is_less(e.real(between), best), p.batches * p.classes * p.boxes * p.boxes};
}

/// The highest keys of each class, and their places. A GPU gives one row to one multiprocessor, so a long row is cut
/// into many.
std::pair<Value*, Value*> best_of(Emitter& e, const NmsProblem& p, Value* keys, int64_t count) {
    const int64_t length = p.boxes.constant().value_or(0);
    if (length <= longest_searched_row) return e.top_k(keys, count, 2);
    const auto width = static_cast<int64_t>(std::ceil(std::sqrt(length * count)));
    const int64_t rows = (length + width - 1) / width;
    Value* filled = e.extend(keys, {p.batches, p.classes, length}, 2, rows * width, e.real(gone));
    const auto [each, within] = e.top_k(e.reshape_to(filled, {p.batches, p.classes, rows, width}), count, 3);
    const auto joined = [&](Value* x) { return e.reshape_to(x, {p.batches, p.classes, rows * count}); };
    const auto [best, place] = e.top_k(joined(each), count, 2);
    Value* column = e.op("GatherElements", {joined(within), place}, {{"axis", int64_t{2}}});
    Value* row = count > 1 ? e.div(place, e.integer(count)) : place;
    return {best, e.smaller(e.add(e.mul(row, e.integer(width)), column), e.integer(length - 1))};
}

Boxes boxes_at(Emitter& e, const Boxes& table, Value* rows) {
    return table.map([&](Value* x) { return e.gather(x, rows); });
}

Boxes table_of(Emitter& e, const NmsProblem& p, const Boxes& boxes) {
    return boxes.map([&](Value* x) { return e.reshape_to(x, {p.batches * p.boxes}); });
}

int64_t shortlist_length(const NmsProblem& p) {
    return std::min(p.boxes.bounds().hi, std::max(shortest_shortlist, 2 * p.kept.bounds().hi));
}

/// The keys and the indices of the best boxes that a few rounds among the best alone show to be kept.
std::pair<Value*, Value*> surely_kept(Emitter& e, const NmsProblem& p, const Pairs& pairs, const Boxes& table,
                                      Value* keys) {
    const int64_t length = shortlist_length(p);
    const auto [listed, indices] = best_of(e, p, keys, length);
    Value* overlapping = overlap_matrix(e, boxes_at(e, table, table_rows(e, p, indices)), 3, p.iou_threshold);
    Value* beats = pairs.beats(e, pairs.typed(e, overlapping), listed, length);
    Value* candidates = candidates_among(e, listed);
    Value* kept = candidates;
    for (int i = 0; i < rounds_for_a_shortlist; ++i) kept = pairs.next_round(e, candidates, kept, beats).kept;
    const auto [best, places] = best_kept(e, p, kept, listed);
    return {best, e.op("GatherElements", {indices, places}, {{"axis", int64_t{2}}})};
}

/// For too many boxes to compare each with each. A turn finds boxes that are surely kept, and drops all that they
/// overlap, until no undecided box comes before the last of them. It decides at least one, and mostly all.
NmsResult by_shortlists(Emitter& e, const Target& target, const NmsProblem& p, const Boxes& boxes, Value* keys) {
    // A box's fate counts the taken boxes that overlap it, and is at least this if it is one of them.
    constexpr double itself = 4096;
    static_assert(itself > largest_k);
    const Boxes table = table_of(e, p, boxes);
    const Pairs pairs(target);
    const Boxes all = boxes.map([&](Value* x) { return pairs.as_other(e, e.unsqueeze(x, {1})); });
    Value* own = e.positions(p.boxes);
    Value* others = pairs.along_other(e, own);
    Value* no_keys = e.expand_to(e.real(gone), {p.batches, p.classes, p.kept});
    Value* no_indices = e.expand_to(e.integer(0), {p.batches, p.classes, p.kept});

    Node& loop = make_loop(e, e.integer(p.kept.offset()), e.scalar(DataType::Bool, 1));
    const Carried left = add_carried(loop, keys, DataType::Float);
    const Carried kept_keys = add_carried(loop, no_keys, DataType::Float);
    const Carried kept_indices = add_carried(loop, no_indices, DataType::Int64);
    Graph& body = loop.subgraph("body");
    Emitter turn = Emitter::at_end(body);
    const auto [best, indices] = surely_kept(turn, p, pairs, table, left.inside);
    set_next(kept_keys, best);
    set_next(kept_indices, indices);

    Boxes taken = boxes_at(turn, table, table_rows(turn, p, indices));
    if (pairs.is_reduced) taken = stored(turn, target, taken, {p.batches, p.classes, p.kept});
    taken = taken.map([&](Value* x) { return pairs.as_chosen(turn, x); });
    Value* relations = turn.where(turn.is_equal(pairs.as_chosen(turn, indices), others), turn.real(itself),
                                  turn.cast(overlaps(turn, taken, all, p.iou_threshold), DataType::Float));
    Value* fate = pairs.total(turn, candidates_among(turn, best), relations);
    Value* undecided = turn.where(turn.is_less(turn.real(0), fate), turn.real(gone), left.inside);
    set_next(left, turn.where(turn.is_less(fate, turn.real(itself)), undecided, left.inside));

    const auto last_of = [&](Value* x) { return turn.slice(x, 2, p.kept - 1, p.kept); };
    Value* bar = turn.op("Max", {last_of(best), turn.real(between)});
    Value* wins_tie = turn.both(turn.is_equal(undecided, bar), turn.is_less(own, last_of(indices)));
    Value* is_ahead = turn.cast(turn.either(turn.is_less(bar, undecided), wins_tie), DataType::Float);
    Value* any_ahead = turn.op("ReduceMax", {is_ahead}, {{"keepdims", int64_t{0}}});
    set_graph_output(body, 0, turn.is_less(turn.real(0), any_ahead), DataType::Bool);
    return {kept_indices.result, e.is_less(e.real(between), kept_keys.result),
            p.batches * p.classes * p.kept * p.boxes};
}

bool suits_shortlists(const NmsProblem& p) {
    const int64_t length = shortlist_length(p);
    const Expr largest = p.batches * p.classes * max(p.kept * p.boxes, length * length);
    return p.kept.is_constant() && length <= largest_k && largest.bounds().hi <= largest_overlap_matrix;
}

/// Takes the best box of every class at once, as often as boxes are kept. The overlaps come from one matrix that all
/// classes share or, where that would be too large, are computed for the taken boxes alone.
NmsResult greedily(Emitter& e, const Target& target, const NmsProblem& p, const Boxes& boxes, Value* keys,
                   bool has_matrix) {
    Value* own = e.positions(p.boxes);
    Value* ceilings = nullptr;
    if (has_matrix) {
        Value* removes = e.either(overlap_matrix(e, boxes, 2, p.iou_threshold), e.is_equal(e.unsqueeze(own, {1}), own));
        ceilings = e.reshape_to(e.where(removes, e.real(gone), e.real(-gone)), {p.batches * p.boxes, p.boxes});
    }
    const Boxes table = table_of(e, p, boxes);
    const Boxes all = boxes.map([&](Value* x) { return e.unsqueeze(x, {1}); });

    // A condition keeps TensorRT from unrolling the Loop.
    const bool must_stay_rolled = target.limit("loop/unrolls-wrongly") != nullptr && p.kept.bounds().hi <= few_kept;
    Node& loop =
        make_loop(e, e.squeeze(e.compute(p.kept), {0}), must_stay_rolled ? e.scalar(DataType::Bool, 1) : nullptr);
    const Carried left = add_carried(loop, keys, DataType::Float);
    Emitter turn = Emitter::at_end(loop.subgraph("body"));
    const auto [best, index] = best_of(turn, p, left.inside, 1);
    Value* rows = table_rows(turn, p, index);
    if (has_matrix) {
        set_next(left, turn.op("Min", {left.inside, turn.gather(ceilings, turn.squeeze(rows, {2}))}));
    } else {
        const Boxes taken = boxes_at(turn, table, rows);
        Value* removes = turn.either(overlaps(turn, taken, all, p.iou_threshold), turn.is_equal(index, own));
        set_next(left, turn.where(removes, turn.real(gone), left.inside));
    }
    const auto by_class = [&](Value* each, DataType type) {
        return e.transpose(add_scan_output(loop, turn.squeeze(each, {2}), type, 2), {1, 2, 0});
    };
    Value* indices = by_class(index, DataType::Int64);
    return {indices, e.is_less(e.real(between), by_class(best, DataType::Float)),
            p.batches * p.boxes * (has_matrix ? max(p.boxes, p.classes) : p.classes)};
}

}  // namespace

NmsResult suppress(Emitter& e, const Target& target, const NmsProblem& problem) {
    const Boxes boxes = corners_of(e, problem);
    if (const auto plugin = fitting_plugin(target, problem)) {
        const auto column = [&](Boxes::Part part) { return e.unsqueeze(boxes.parts.at(part), {2}); };
        Value* corners =
            e.concat({column(Boxes::Low0), column(Boxes::Low1), column(Boxes::High0), column(Boxes::High1)}, 2);
        return suppress_by_plugin(e, *plugin, problem, corners);
    }

    Value* keys = e.op("Max", {problem.scores, e.real(lowest_key)});
    if (problem.is_candidate != nullptr) keys = e.where(problem.is_candidate, keys, e.real(gone));
    const Interval pairs = problem.batches.bounds() * problem.boxes.bounds() * problem.boxes.bounds();
    const bool has_while = target.limit("loop/ignores-condition") == nullptr &&
                           (!problem.is_in_a_loop || target.limit("loop/keeps-inner-condition") == nullptr);
    const bool has_matrix = pairs.hi <= largest_overlap_matrix;
    if (has_while && problem.boxes.is_constant() && problem.kept.bounds().hi > few_kept) {
        if ((pairs * problem.classes.bounds()).hi <= largest_overlap_matrix)
            return by_fixed_point(e, target, problem, boxes, keys);
        if (!has_matrix && suits_shortlists(problem)) return by_shortlists(e, target, problem, boxes, keys);
    }
    return greedily(e, target, problem, boxes, keys, has_matrix);
}

}  // namespace trtmend
