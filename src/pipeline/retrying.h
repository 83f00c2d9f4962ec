#pragma once

#include "pipeline/job.h"

namespace trtmend {

/// After build_and_run() has failed on `wanted`: if the graph may be at fault and no rule knew, tries remedies where
/// the builder points. Returns whether there is an engine; the model behind it is then at `repaired`. Otherwise the
/// report stays as it was, but for its `retry`.
bool retry_build(Job& job, const Builder& builder, const BuildJob& wanted, const fs::path& repaired);

}  // namespace trtmend
