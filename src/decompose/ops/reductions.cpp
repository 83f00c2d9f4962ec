// Reductions that the parser writes with the wrong formula.

#include <limits>
#include <numeric>

#include "decompose/recipe.h"

namespace trtmend {
namespace {

Ints axes_from(size_t first, size_t rank) {
    Ints axes(rank - std::min(first, rank));
    std::iota(axes.begin(), axes.end(), first);
    return axes;
}

Formula reduce_each(Formula x, const std::string& op, const Ints& axes) {
    for (const int64_t axis : axes) x = x.reduce(op, axis, true);
    return x;
}

/// Halves overflow in a sum.
Formula widened(Recipe& r) {
    if (!is_float(r.in(0).type())) Recipe::refuse("it reduces integers");
    return r.in(0).type() == DataType::Double ? r.in(0) : r.in(0).to(DataType::Float);
}

Values global_lp_pool(Recipe& r) {
    const auto power = static_cast<double>(r.subject.integer("p", 2));
    const Formula x = abs(widened(r));
    const Formula sum = reduce_each(x.op("Pow", {x.like(power)}), "ReduceSum", axes_from(2, r.shape(0).size()));
    return {sum.op("Pow", {x.like(1 / power)}).to(r.in(0).type())};
}

Values log_sum_exp(Recipe& r) {
    const int64_t rank = std::ssize(r.shape(0));
    Ints axes = r.has(1) ? r.constants(1) : r.subject.integers("axes");
    if (axes.empty() && !r.flag("noop_with_empty_axes")) axes = axes_from(0, rank);
    for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
    const Formula x = widened(r);
    const Formula top = reduce_each(x, "ReduceMax", axes);
    const Formula shift = where(abs(top) < std::numeric_limits<double>::infinity(), top, 0);
    const Formula y = (reduce_each((x - shift).op("Exp"), "ReduceSum", axes).op("Log") + shift).to(r.in(0).type());
    return {r.subject.integer("keepdims", 1) != 0 || axes.empty() ? y : y.squeeze(axes)};
}

Values last_extreme(Recipe& r) {
    if (!r.flag("select_last_index")) Recipe::refuse("it has no plainer form");
    const size_t axis = r.axis(0);
    const Expr& length = r.shape(0)[axis];
    const Formula last = r.size(length - 1);
    const Attributes attributes{{"axis", static_cast<int64_t>(axis)}, {"keepdims", r.subject.integer("keepdims", 1)}};
    return {last - r.of(r.op(r.subject.op, {r.in(0).gather(last - r.count_to(length), axis)}, attributes))};
}

}  // namespace

void add_reduction_recipes(Decompositions& all) {
    all.add({"ArgMax", "ArgMin"}, last_extreme);
    all.add({"GlobalLpPool"}, global_lp_pool);
    all.add({"ReduceLogSumExp"}, log_sum_exp);
}

}  // namespace trtmend
