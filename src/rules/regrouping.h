#pragma once

#include "rules/rule.h"

namespace trtmend {

/// A float Conv with several groups of few channels each, as a depthwise one has.
bool has_narrow_groups(const Node& node, const Analysis& facts);

/// Joins the groups of such a Conv, with zeros between their weights.
Outcome widen_groups(RepairContext& context, const Fault& fault);

}  // namespace trtmend
