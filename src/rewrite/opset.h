#pragma once

#include "analysis/analysis.h"
#include "rewrite/edit.h"

namespace trtmend {

/// Rewrites the whole model in an older opset, from 11 on, or leaves it as it was.
Refusal lower_opset(Model& model, int opset, const Analysis& facts);

}  // namespace trtmend
