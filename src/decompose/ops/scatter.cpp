// Scatters, turned round: each row of the data looks for the updates that are meant for it. Unlike atomic writes, that
// gives the same result in every run.

#include <limits>

#include "base/text.h"
#include "decompose/shared.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

/// Rows are numbered in floats, which every release sorts and reduces exactly.
constexpr int64_t most_numbered_rows = 1 << 24;
constexpr int64_t most_comparisons = 1 << 26;
constexpr int64_t most_masked_entries = 1 << 22;

struct Scatter {
    std::string reduction;
    Expr rows;
    Expr count;
    Expr width;
    /// [rows, width], [count] and [count, width].
    Formula data;
    Formula targets;
    Formula updates;

    Formula combine(const Formula& old, const Formula& fresh) const {
        if (reduction == "add") return old + fresh;
        if (reduction == "mul") return old * fresh;
        return reduction == "none" ? fresh : where(reduction == "max" ? old < fresh : fresh < old, fresh, old);
    }
};

/// The updates follow the rows in one table, so the highest number wins.
Formula by_numbering(Recipe& r, const Scatter& s) {
    const Formula own = r.count_to(s.rows).unsqueeze({1});
    const Formula offers =
        where(is_equal(own, s.targets), (r.count_to(s.count) + r.size(s.rows)).to(DataType::Float), 0);
    return s.data.join(s.updates, 0)
        .gather(own.to(DataType::Float).join(offers, 1).reduce("ReduceMax", 1).to(DataType::Int64));
}

Formula by_masking(Recipe& r, const Scatter& s) {
    static const std::map<std::string, std::pair<std::string, double>> reductions{
        {"add", {"ReduceSum", 0}},
        {"mul", {"ReduceProd", 1}},
        {"max", {"ReduceMax", -std::numeric_limits<double>::infinity()}},
        {"min", {"ReduceMin", std::numeric_limits<double>::infinity()}}};
    const auto& [op, neutral] = reductions.at(s.reduction);
    const Formula is_meant = is_equal(r.count_to(s.rows).unsqueeze({1}), s.targets).unsqueeze({2});
    return s.data.unsqueeze({1}).join(where(is_meant, s.updates, neutral), 1).reduce(op, 1);
}

/// Sorts the updates by their rows, accumulates each run of equal rows, and finds the runs' ends by binary search.
Formula by_sorting(Recipe& r, const Scatter& s) {
    // One update for no row keeps the list from being empty, and ends every search.
    const Expr length = s.count + 1;
    const int64_t longest = length.bounds().hi;
    const DataType type = s.data.type();
    const Formula unsorted = s.targets.to(DataType::Float);
    const auto ranked = r.top_k(unsorted.join(unsorted.like(-1).expand({1}), 0), length, 0);
    Value* sorted = ranked.first;
    Formula totals = s.updates.join(s.data.like(0).expand({1, s.width}), 0).gather(ranked.second);
    Value* own = r.positions(length);
    Value* rows = r.count_to(s.rows, DataType::Float);
    Value* last = r.size(length - 1);
    if (s.reduction != "none") {
        const auto accumulate = [&](Emitter& turn, Value* so_far, Value* step) {
            const Formula keys(turn, sorted, DataType::Float);
            const Formula sums(turn, so_far, type);
            const Formula back = Formula(turn, own, DataType::Int64) - Formula(turn, step, DataType::Int64);
            const Formula earlier = where(back > 0, back, 0);
            const Formula is_in_run = (back > -1) & is_equal(keys.gather(earlier), keys);
            return where(is_in_run.unsqueeze({1}), s.combine(sums.gather(earlier), sums), sums);
        };
        totals = r.of(for_powers_of_two(r, longest - 1, true, totals, type, accumulate), type);
    }
    const auto search = [&](Emitter& turn, Value* so_far, Value* step) {
        Value* tried = turn.smaller(turn.add(so_far, step), last);
        return turn.where(turn.is_less(turn.gather(sorted, tried), rows), so_far, tried);
    };
    Value* end = for_powers_of_two(r, longest - 1, false, r.size(0).expand({s.rows}), DataType::Int64, search);
    const Formula has_updates = r.of(r.is_equal(r.gather(sorted, end), rows), DataType::Bool);
    return where(has_updates.unsqueeze({1}), s.combine(s.data, totals.gather(end)), s.data);
}

Values scatter(Recipe& r) {
    const Shape& shape = r.shape(0);
    const Shape& indices = r.shape(1);
    const bool takes_rows = r.subject.is("ScatterND");
    const auto [spanned, targets] = takes_rows ? flat_row_indices(r) : std::pair(shape.size(), flat_element_indices(r));
    Scatter s{r.subject.text("reduction", "none"), volume(shape, 0, spanned),
              volume(indices, 0, indices.size() - (takes_rows ? 1 : 0)), volume(shape, spanned)};
    if (!is_one_of(s.reduction, {"none", "add", "mul", "max", "min"})) Recipe::refuse("its reduction is unknown");
    if (r.known(1).shape_origin() == Origin::Data) Recipe::refuse("the number of its indices depends on data");
    if (s.rows.bounds().hi + s.count.bounds().hi > most_numbered_rows)
        Recipe::refuse("no profile keeps its places and its indices below 2^24");
    s.data = r.in(0).reshape({s.rows, s.width});
    s.targets = targets.flatten();
    s.updates = r.in(2).reshape({s.count, s.width});
    const Interval pairs = s.rows.bounds() * s.count.bounds();
    if (s.reduction == "none")
        return {(pairs.hi <= most_comparisons ? by_numbering(r, s) : by_sorting(r, s)).reshape(shape)};
    if (s.data.type() == DataType::Bool) Recipe::refuse("it reduces bools");
    const bool masks = is_float(s.data.type()) && (pairs * s.width.bounds()).hi <= most_masked_entries;
    return {(masks ? by_masking(r, s) : by_sorting(r, s)).reshape(shape)};
}

Values tensor_scatter(Recipe& r) {
    const Shape& cache = r.shape(0);
    const size_t axis = r.axis(-2);
    const Expr& count = r.shape(1, cache.size())[axis];
    if (axis == 0) Recipe::refuse("it writes along the batch");
    // [batch, 1, place, 1], for tensors that are reshaped to match.
    Formula offset = r.count_to(cache[axis]).unsqueeze({0, 1, 3});
    if (r.has(2)) offset = offset - r.in(2).along(0, 4);
    if (r.subject.text("mode", "linear") == "circular") offset = floor_mod(offset, r.size(max(cache[axis], 1)));
    const Expr heads = volume(cache, 1, axis);
    const Expr width = volume(cache, axis + 1);
    const Expr length = cache[axis] + count;
    const Formula both = r.in(0)
                             .reshape({cache[0], heads, cache[axis], width})
                             .join(r.in(1).reshape({cache[0], heads, count, width}), 2);
    const Formula source = where((offset > -1) & (offset < r.size(count)), offset + r.size(cache[axis]),
                                 r.count_to(cache[axis]).unsqueeze({1}));
    const Formula starts = (r.count_to(cache[0] * heads) * r.size(length)).reshape({cache[0], heads, 1, 1});
    return {both.reshape({cache[0] * heads * length, width}).gather(starts + source).reshape(cache)};
}

}  // namespace

void add_scatter_recipes(Decompositions& all) {
    all.add({"Scatter", "ScatterElements", "ScatterND"}, scatter);
    all.add({"TensorScatter"}, tensor_scatter);
}

}  // namespace trtmend
