#pragma once

#include "ir/graph.h"

// Unsigned comparison and division, on signed integers that hold the same bits.

namespace trtmend {

bool has_unsigned_form(const Node& node);
/// The operands are of the type `carrier`.
void treat_as_unsigned(Node& node, DataType carrier);

}  // namespace trtmend
