#pragma once

#include <vector>

#include "rules/rule.h"

namespace trtmend {

/// An exact rewrite that needs no diagnosis: its fault is only a node that the builder is suspected to refuse.
struct Remedy {
    /// Stable, since reports hold it.
    std::string_view name;
    Strategy strategy = nullptr;
    /// It may take several steps, and is applied for as long as the node is there.
    bool repeats = false;
    /// Otherwise it changes only what the builder does after parsing.
    bool helps_parser = true;
};

/// The mildest first.
const std::vector<Remedy>& all_remedies();

/// The rule under which their rewrites are reported.
const Rule& rule_of_remedies();

bool has_repair(const Rule& rule);

}  // namespace trtmend
