#include "search/error_budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/search.h"

namespace trtmend {
namespace {

/// Of the budget. A little is left, since the sum is only an estimate.
constexpr double aim = 0.97;
/// Of the whole worth. A smaller gain does not pay for more runs.
constexpr double least_gain = 0.15;

double squared(double x) { return x * x; }

struct Stretch {
    size_t first = 0;
    size_t end = 0;
    size_t worth = 0;
    double squares = 0;
    bool is_chosen = false;

    bool can_split() const { return end - first > 1; }
    std::set<size_t> members() const {
        std::set<size_t> all;
        for (size_t i = first; i < end; ++i) all.insert(i);
        return all;
    }
};

class BudgetFilling : public SearchPolicy {
public:
    BudgetFilling(const CostlyItems& items, double share, size_t most_runs)
        : items_(items),
          runs_left_(most_runs),
          stretches_{stretch(0, items.worth.size() / 2), stretch(items.worth.size() / 2, items.worth.size())} {
        for (Stretch& half : stretches_) {
            measure(half);
            whole_worth_ += half.worth;
            failing_ += half.squares;
        }
        allowed_ = failing_ * squared(aim / share);
        is_open_ = std::isnormal(allowed_);
    }

    bool has_next() const override { return is_open_; }

    bool try_next() override {
        do choose();
        while (split_largest_left_out());
        Subset subset;
        size_t worth = 0;
        double squares = 0;
        for (const Stretch& one : stretches_) {
            if (!one.is_chosen) std::ranges::copy(one.members(), std::back_inserter(subset.rejected));
            if (!one.is_chosen) continue;
            subset.chosen.merge(one.members());
            worth += one.worth;
            squares += one.squares;
        }
        is_open_ = found ? is_gain(worth - std::min(worth, found_worth_)) : worth > 0;
        if (!is_open_) return false;

        const BudgetTrial trial = items_.try_out(subset.chosen);
        if (trial.passes) {
            found = std::move(subset);
            found_worth_ = worth;
        } else {
            failing_ = squares;
        }
        allowed_ = std::min(failing_, squares / squared(trial.share)) * squared(aim);
        is_open_ = std::isnormal(allowed_);
        return true;
    }

    std::optional<Subset> found;

private:
    bool is_gain(size_t worth) const {
        return static_cast<double>(worth) >= least_gain * static_cast<double>(whole_worth_);
    }

    Stretch stretch(size_t first, size_t end) const {
        const auto at = [&](size_t index) { return items_.worth.begin() + static_cast<std::ptrdiff_t>(index); };
        return {first, end, std::reduce(at(first), at(end))};
    }

    void measure(Stretch& one) {
        one.squares = squared(items_.error_of(one.members()));
        runs_left_ -= std::min<size_t>(runs_left_, 1);
    }

    void choose() {
        std::ranges::stable_sort(stretches_, {},
                                 [](const Stretch& one) { return one.squares / static_cast<double>(one.worth); });
        double room = allowed_;
        for (Stretch& one : stretches_) {
            one.is_chosen = one.squares <= room;
            if (one.is_chosen) room -= one.squares;
        }
    }

    bool split_largest_left_out() {
        size_t chosen = 0;
        for (const Stretch& one : stretches_) chosen += one.is_chosen ? one.worth : 0;
        const auto open_worth = [&](const Stretch& one) {
            // Where a stretch is far off, one of its items is likely to blame.
            const bool pays = is_gain(one.worth) || 2 * one.worth > chosen || one.squares > squared(2) * allowed_;
            return !one.is_chosen && one.can_split() && pays ? one.worth : 0;
        };
        Stretch& whole = *std::ranges::max_element(stretches_, {}, open_worth);
        if (runs_left_ == 0 || open_worth(whole) == 0) return false;
        const size_t middle = std::midpoint(whole.first, whole.end);
        Stretch left = stretch(whole.first, middle);
        Stretch right = stretch(middle, whole.end);
        measure(left);
        // The difference of two similar errors would be mostly chance.
        if (2 * left.squares < whole.squares && std::isfinite(whole.squares)) {
            right.squares = whole.squares - left.squares;
        } else {
            measure(right);
        }
        whole = left;
        stretches_.push_back(right);
        return true;
    }

    const CostlyItems& items_;
    size_t runs_left_;
    std::vector<Stretch> stretches_;
    size_t whole_worth_ = 0;
    size_t found_worth_ = 0;
    /// Sums of squared errors: what should fit, and the least that has not.
    double allowed_ = 0;
    double failing_ = 0;
    bool is_open_ = true;
};

}  // namespace

std::optional<Subset> fill_error_budget(const CostlyItems& items, double share, size_t most_runs, size_t most_trials) {
    if (!std::isfinite(share) || items.worth.size() < 2) return std::nullopt;
    BudgetFilling policy(items, share, most_runs);
    search(policy, {most_trials});
    return policy.found;
}

}  // namespace trtmend
