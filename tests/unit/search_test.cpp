#include "search/search.h"

#include <cmath>

#include "search/bisection.h"
#include "search/error_budget.h"
#include "search/largest_subset.h"
#include "support.h"
#include "system/deadline.h"

namespace trtmend {
namespace {

using testing::ElementsAre;

class FixedSteps : public SearchPolicy {
public:
    FixedSteps(size_t count, std::function<bool(size_t)> step) : count_(count), step_(std::move(step)) {}
    bool has_next() const override { return done_ < count_; }
    bool try_next() override { return step_(done_++); }

private:
    size_t count_;
    size_t done_ = 0;
    std::function<bool(size_t)> step_;
};

bool work_until_interrupted(size_t /*step*/) {
    while (true) Deadline::check();
}

TEST(Search, StopsAtItsNumberOfTrials) {
    FixedSteps policy(10, [](size_t) { return true; });
    const SearchResult result = search(policy, {.most_trials = 3});
    EXPECT_EQ(result.trials, 3);
    EXPECT_TRUE(result.ran_out_of_budget);
}

TEST(Search, ChargesNothingForAStepWithoutATrial) {
    FixedSteps policy(6, [](size_t step) { return step % 2 == 1; });
    const SearchResult result = search(policy, {.most_trials = 3});
    EXPECT_EQ(result.trials, 3);
    EXPECT_FALSE(result.ran_out_of_budget);
}

TEST(Search, InterruptsATrialAtItsDeadline) {
    FixedSteps policy(1, work_until_interrupted);
    const SearchResult result = search(policy, {.deadline = Clock::now() + std::chrono::milliseconds(5)});
    EXPECT_EQ(result.trials, 0);
    EXPECT_TRUE(result.ran_out_of_budget);
}

TEST(Search, LeavesAnOuterDeadlineToTheOuterSearch) {
    const Deadline outer(Clock::now() + std::chrono::milliseconds(5));
    FixedSteps policy(1, work_until_interrupted);
    EXPECT_THROW(search(policy), OutOfTime);
}

TEST(Search, BisectionFindsEachStepInFewTrials) {
    for (size_t bad = 0; bad < 16; ++bad) {
        size_t trials = 0;
        const auto is_good_after = [&](size_t steps) {
            ++trials;
            return steps <= bad;
        };
        EXPECT_EQ(first_bad_step(16, is_good_after), bad);
        EXPECT_EQ(trials, 4);
    }
}

TEST(Search, TheLargestSubsetLacksOnlyWhatFails) {
    const auto passes = [](const std::set<size_t>& chosen) { return !chosen.contains(2) && !chosen.contains(5); };
    const Subset subset = largest_subset({0, 1, 2, 3, 4, 5, 6, 7}, passes, 32);
    EXPECT_THAT(subset.chosen, ElementsAre(0, 1, 3, 4, 6, 7));
    EXPECT_THAT(subset.rejected, testing::UnorderedElementsAre(2, 5));
    EXPECT_THAT(subset.untried, testing::IsEmpty());
}

TEST(Search, TheLargestSubsetEndsOnceTheRoomIsUsedUp) {
    size_t trials = 0;
    const auto passes = [&](const std::set<size_t>& chosen) { return ++trials > 0 && chosen.size() <= 2; };
    const Subset subset = largest_subset({7, 6, 5, 4, 3, 2, 1, 0}, passes, 32);
    EXPECT_THAT(subset.chosen, ElementsAre(6, 7));
    EXPECT_THAT(subset.rejected, ElementsAre(5, 4, 3));
    EXPECT_THAT(subset.untried, ElementsAre(2, 1, 0));
    EXPECT_EQ(trials, 7);
}

/// Errors that add up in their squares, against a budget of 1. A quick run sees `quick_gain` times as much.
struct Errors {
    std::vector<double> own;
    double quick_gain = 3;
    size_t runs = 0;
    size_t trials = 0;

    double of(const std::set<size_t>& chosen) const {
        double sum = 0;
        for (const size_t index : chosen) sum = std::hypot(sum, own[index]);
        return sum;
    }

    std::optional<Subset> fill(double share_of_all, size_t most_runs = 32) {
        const CostlyItems items{
            .worth = std::vector<size_t>(own.size(), 1),
            .error_of = [&](const std::set<size_t>& some) { return ++runs > 0 ? quick_gain * of(some) : 0; },
            .try_out =
                [&](const std::set<size_t>& some) { return BudgetTrial{++trials > 0 && of(some) <= 1, of(some)}; }};
        return fill_error_budget(items, share_of_all, most_runs, 4);
    }
};

TEST(Search, ACulpritAmongManyIsFoundInAFewRunsAndOneTrial) {
    Errors errors{std::vector(64, 0.1)};
    errors.own[21] = 10;
    const Subset subset = errors.fill(10.03).value();
    EXPECT_THAT(subset.rejected, ElementsAre(21));
    EXPECT_EQ(subset.chosen.size(), 63);
    EXPECT_LE(errors.runs, 12);
    EXPECT_EQ(errors.trials, 1);
}

TEST(Search, EvenErrorsFillTheBudget) {
    Errors errors{std::vector(16, 0.3)};
    EXPECT_EQ(errors.fill(1.2).value().chosen.size(), 10);
}

TEST(Search, AWrongEstimateOfTheBudgetIsCorrectedByTheTrials) {
    for (const double share : {1.2, 4.0}) {
        Errors errors{std::vector(64, 0.25)};
        const Subset subset = errors.fill(share).value();
        EXPECT_LE(errors.of(subset.chosen), 1);
        EXPECT_GE(subset.chosen.size(), 8);
    }
}

TEST(Search, ErrorsThatAreNoNumbersFillNoBudget) {
    EXPECT_FALSE(Errors{std::vector(8, 0.5)}.fill(INFINITY));
    EXPECT_FALSE((Errors{std::vector(8, 0.5), INFINITY}.fill(1.4)));
    EXPECT_FALSE((Errors{std::vector(8, 0.5), 0}.fill(1.4)));
    EXPECT_FALSE(Errors{std::vector(8, 2.0)}.fill(5.7));
}

}  // namespace
}  // namespace trtmend
