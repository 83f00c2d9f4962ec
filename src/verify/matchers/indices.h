#pragma once

#include "verify/matchers/matcher.h"

namespace trtmend {

/// Integers and bools. An entry must be equal, unless noise takes the original's to such a value too.
class Indices : public Matcher {
public:
    /// The rows of a ranked output are the best few of something, so a swap within one loses nothing.
    Indices(Tensor expected, Tensor actual, bool is_ranked);

    void observe(const Tensor& noisy, float gain) override;
    Match judge() override;
    void measure(Measurements& measured) const override;

protected:
    const Tensor& expected() const { return expected_; }
    const Tensor& actual() const { return actual_; }

private:
    /// An entry that differs, and the values that the noisy runs have given it.
    struct Suspect {
        size_t entry = 0;
        int64_t own = 0;
        int64_t lowest = 0;
        int64_t highest = 0;
        bool has_several_rivals = false;
    };

    bool is_tie(const Suspect& suspect) const;
    size_t count_lost(const Tensor& other) const;

    Tensor expected_;
    Tensor actual_;
    bool is_ranked_;
    std::vector<Suspect> suspects_;
    /// The entries that some noisy run has changed.
    std::vector<bool> is_open_;
    size_t lost_ = 0;
    size_t calmly_lost_ = 0;
    TieRate rate_;
};

}  // namespace trtmend
