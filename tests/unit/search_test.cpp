#include "search/search.h"

#include "search/bisection.h"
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

}  // namespace
}  // namespace trtmend
