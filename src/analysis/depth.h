#pragma once

#include "analysis/expr.h"

namespace trtmend {

/// For a symbol's definition or limit: nothing if the symbols in it are defined by too long a chain of others. Whatever
/// follows such a chain recurses, and a model may be a million nodes deep.
std::optional<Expr> unless_too_deep(const std::optional<Expr>& expr);

}  // namespace trtmend
