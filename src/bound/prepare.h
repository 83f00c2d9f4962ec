#pragma once

#include "bound/hidden.h"
#include "bound/ledger.h"

namespace trtmend {

/// Exact rewrites that make a lowering possible, or tighter. Returns whether it made any; the facts are then outdated.
bool prepare_lowering(Model& model, const Analysis& facts, const HiddenSizes& hidden, BoundLedger& ledger);

}  // namespace trtmend
