#pragma once

#include <functional>
#include <optional>

#include "search/largest_subset.h"
#include "verify/budget.h"

namespace trtmend {

/// Items in a row, each of which adds an error of its own.
struct CostlyItems {
    /// What choosing each is worth.
    std::vector<size_t> worth;
    /// By a quick run, in any unit.
    std::function<double(const std::set<size_t>&)> error_of;
    std::function<BudgetTrial(const std::set<size_t>&)> try_out;
};

/// Chooses what is worth most and passes, given that all of the items take `share` of the budget. Independent errors
/// add up in their squares, so it measures stretches of the row, halves only those that do not fit, and tries out what
/// the sum allows. Returns nothing if the errors do not behave so.
std::optional<Subset> fill_error_budget(const CostlyItems& items, double share, size_t most_runs, size_t most_trials);

}  // namespace trtmend
