#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "reduce/cutter.h"
#include "reduce/secrets.h"

namespace trtmend {

/// One kind of thing to remove. The search in reducer.cpp decides which of them go.
struct Pass {
    /// Each edits the specimen that it was listed for. Applied from the last to the first, they do not disturb each
    /// other.
    using Edits = std::vector<std::function<void(Cutter&)>>;

    std::string_view name;
    Edits (*list)(Specimen&, Forger&) = nullptr;
    /// Its edits are alternatives, so they are tried one at a time.
    bool is_one_by_one = false;
};

/// Each is tried whole, before anything else.
const std::vector<Pass>& opening_passes();
/// Repeated until none makes progress.
const std::vector<Pass>& shrinking_passes();
/// They remove the user's numbers.
const std::vector<Pass>& closing_passes();

/// Removes all but these nodes, what lies up to `depth` nodes before them, and the Ifs and Loops around those.
void keep_around(Specimen& specimen, const std::set<std::string>& names, size_t depth);

}  // namespace trtmend
