#include "analysis/depth.h"

#include <algorithm>
#include <unordered_map>

namespace trtmend {
namespace {

constexpr size_t longest_chain = 200;

size_t depth_of(const Expr& expr, std::unordered_map<const Symbol*, size_t>& known) {
    size_t deepest = 0;
    for (const Symbol* symbol : expr.symbols()) {
        if (!symbol->definition && !symbol->at_most) continue;
        if (!known.contains(symbol)) {
            const size_t defined = symbol->definition ? depth_of(*symbol->definition, known) : 0;
            const size_t limited = symbol->at_most ? depth_of(*symbol->at_most, known) : 0;
            known[symbol] = 1 + std::max(defined, limited);
        }
        deepest = std::max(deepest, known[symbol]);
    }
    return deepest;
}

}  // namespace

std::optional<Expr> unless_too_deep(const std::optional<Expr>& expr) {
    std::unordered_map<const Symbol*, size_t> known;
    return expr && depth_of(*expr, known) < longest_chain ? expr : std::nullopt;
}

}  // namespace trtmend
