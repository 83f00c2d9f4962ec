#pragma once

#include "analysis/analysis.h"

namespace trtmend {

/// A use of an operator that some importer lacks.
struct Form {
    /// As in the table of limits, after "form/OPERATOR/".
    std::string_view key;
    std::string description;
};

/// What the parser decides by a shape, it decides without the profile.
std::vector<Form> forms_of(const Node& node, const Analysis& facts, const Analysis& unconditional);

/// Empty if nodes compute them, which the parser reads in another way.
Ints stored_pads(const Node& pad);
/// Whether a reduction states its axes as an empty list, and means all of them.
bool reduces_all_by_empty_list(const Node& node, const Analysis& facts);
/// Whether it is a reduction over no axis at all.
bool is_idle_reduction(const Node& node, const Analysis& facts);

}  // namespace trtmend
