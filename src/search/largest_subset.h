#pragma once

#include <functional>
#include <set>
#include <vector>

namespace trtmend {

struct Subset {
    std::set<size_t> chosen;
    /// Adding any one of these has failed.
    std::vector<size_t> rejected;
    /// The search ended before it got to them.
    std::vector<size_t> untried;
};

using SubsetTrial = std::function<bool(const std::set<size_t>&)>;

/// Chooses as many of the items as pass together, given that all of them do not. They are ranked, the most harmless
/// first. It takes the longest run that passes, skips the item after it, and goes on with the rest.
Subset largest_subset(const std::vector<size_t>& ranked, const SubsetTrial& passes, size_t most_trials);

}  // namespace trtmend
