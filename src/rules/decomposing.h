#pragma once

#include "rules/rule.h"

namespace trtmend {

/// For a model of an older opset, as the first step of a repair.
Outcome use_opset_of_repairs(Workshop& shop);

/// Writes the blamed node with plainer operators.
Outcome use_plainer_operators(Workshop& shop, const Fault& fault);

}  // namespace trtmend
