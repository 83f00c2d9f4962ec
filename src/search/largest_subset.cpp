#include "search/largest_subset.h"

#include <optional>
#include <span>

#include "search/search.h"

namespace trtmend {
namespace {

/// So many in a row show that there is no room left, and the items after them are ranked worse.
constexpr size_t most_rejections_in_a_row = 3;

struct LongestRuns : SearchPolicy {
    LongestRuns(const std::vector<size_t>& ranked, const SubsetTrial& trial) : passes(trial), rest(ranked) {}

    bool has_next() const override { return !rest.empty() && rejections < most_rejections_in_a_row; }

    bool try_next() override {
        if (failing == 1) {
            found.rejected.push_back(rest[0]);
            rest = rest.subspan(1);
            failing.reset();
            ++rejections;
            return false;
        }
        // After a rejection, one trial of the next item tells whether a bisection is worth its trials.
        const size_t count = !failing ? rest.size() : rejections > 0 ? 1 : *failing / 2;
        std::set<size_t> tried = found.chosen;
        tried.insert(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(count));
        if (passes(tried)) {
            found.chosen = tried;
            rest = rest.subspan(count);
            if (failing) *failing -= count;
            rejections = 0;
        } else {
            failing = count;
        }
        return true;
    }

    const SubsetTrial& passes;
    std::span<const size_t> rest;
    /// So many of the rest are known to fail together.
    std::optional<size_t> failing = rest.size();
    size_t rejections = 0;
    Subset found;
};

}  // namespace

Subset largest_subset(const std::vector<size_t>& ranked, const SubsetTrial& passes, size_t most_trials) {
    LongestRuns policy(ranked, passes);
    search(policy, {most_trials});
    policy.found.untried.assign(policy.rest.begin(), policy.rest.end());
    return policy.found;
}

}  // namespace trtmend
