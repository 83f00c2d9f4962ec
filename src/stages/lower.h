#pragma once

#include "stages/baseline.h"
#include "stages/repair.h"
#include "trtmend/report.h"

namespace trtmend {

struct Lowered {
    /// Absent if the result is wrong, or could not be verified.
    std::optional<ModelFile> file;
    PrecisionReport report;
    /// The faults that the conversion has brought, since it adds nodes and names.
    std::vector<Finding> findings;
    bool is_guarded = false;
    /// It has all the half precision that the ranges allow, so trials may do better if its engine is too coarse.
    bool is_untried = false;
};

/// Converts a repaired model to the precision that the request asks for, repairs it again, and checks it. `exact` is
/// its saved form, and new files lie beside `destination`.
Lowered lower_precision(const Baseline& baseline, const Repaired& repaired, const ModelFile& exact,
                        const fs::path& destination);

}  // namespace trtmend
