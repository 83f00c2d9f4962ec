#pragma once

#include "analysis/analysis.h"

namespace trtmend {

/// Where a Concat joins the results of many copies of one computation, as an SSD has one for each class, computes them
/// once along a new axis. It looks only at Concats that a repair has touched.
void batch_repeated_work(Model& model, const Analysis& facts);

}  // namespace trtmend
