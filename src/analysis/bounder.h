#pragma once

#include <functional>
#include <map>
#include <optional>

#include "analysis/expr.h"
#include "ir/graph.h"

namespace trtmend {

using SymbolTest = std::function<bool(const Symbol&)>;

/// Whether the expression, or the definition of one of its symbols, has a symbol that passes the test.
bool mentions(const Expr& expr, const SymbolTest& test);
/// Its symbols, with each that has a definition replaced by the symbols of that.
std::vector<Expr> root_symbols(const Expr& expr);

/// Whether a symbol belongs to this graph, or to one inside it.
SymbolTest defined_in(const Graph& graph);
/// An expression may leave a subgraph only if it mentions nothing defined inside.
bool is_visible_outside(const Expr& expr, const Graph& inner);

/// Bounds expressions by others that do without some symbols: `min(count, 100)` is at most `min(N, 100)`.
class Bounder {
public:
    /// `assumed` holds, for some symbols, a magnitude that they are taken not to exceed.
    explicit Bounder(SymbolTest is_unknown, std::map<Expr, int64_t> assumed = {})
        : is_unknown_(std::move(is_unknown)), assumed_(std::move(assumed)) {}

    /// Where set, it may loosen the upper bound of each symbol, and so of all that is derived from that.
    std::function<Expr(const Expr&)> round_up;

    /// Nothing if only the range of an integer type limits it.
    std::optional<Expr> upper(const Expr& expr) { return extreme(expr, true); }

private:
    std::optional<Expr> extreme(const Expr& expr, bool is_upper);
    std::optional<Expr> extreme_of_sum(const Expr& expr, bool is_upper);
    std::optional<Expr> extreme_of_atom(const Atom& atom, bool is_upper);
    std::optional<Expr> extreme_of_symbol(const Symbol& symbol, bool is_upper);

    SymbolTest is_unknown_;
    std::map<Expr, int64_t> assumed_;
    std::map<std::pair<Expr, bool>, std::optional<Expr>> known_;
};

}  // namespace trtmend
