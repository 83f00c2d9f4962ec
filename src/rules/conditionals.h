#pragma once

#include <optional>

#include "rules/rule.h"

// What the rules about If share. Each strategy declines unless the fault's node is an If.

namespace trtmend {

/// The fault, if the target refuses the shapes that this If's branches return.
std::optional<Fault> branch_mismatch(const Inspection& in, Node& if_node);

Outcome inline_decided_if(Workshop& shop, const Fault& fault);
Outcome inline_only_working_branch(Workshop& shop, const Fault& fault);
Outcome merge_branches(Workshop& shop, const Fault& fault);
Outcome sink_into_branches(Workshop& shop, const Fault& fault);
Outcome pad_branches(Workshop& shop, const Fault& fault);
Outcome select_with_where(Workshop& shop, const Fault& fault);

}  // namespace trtmend
