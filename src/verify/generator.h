#pragma once

#include <random>

#include "io/samples.h"
#include "verify/input_space.h"

namespace trtmend {

/// Makes inputs that a model is likely to accept: tied sizes equal, indices in range. Seeded, so a run can be repeated.
class Generator {
public:
    /// `range` covers every input. Where the user did not type it, sizes are also drawn from beyond it.
    Generator(const InputSpace& space, Profile range);

    /// Values come in several styles, to reach branches that depend on data. Style 0 is the most likely to be valid.
    Sample make(const Sizes& sizes, size_t style, std::string origin);

    Sizes at(Ints InputRange::* end) const { return space_.sizes_at(range_, end); }
    Sizes between();
    /// Sizes and small integer inputs that satisfy every condition on the way to this graph that they can settle.
    std::optional<Sizes> leading_into(const Graph& graph);

private:
    int64_t pick(int64_t lo, int64_t hi) {
        return std::uniform_int_distribution<int64_t>(lo, std::max(lo, hi))(random_);
    }
    Tensor integers_for(const Value& input, const Ints& dims, const Sizes& sizes, size_t style);
    Tensor reals_for(DataType type, const Ints& dims, size_t style);

    const InputSpace& space_;
    Profile range_;
    /// The constants that floats are compared with.
    std::vector<double> thresholds_;
    std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

}  // namespace trtmend
