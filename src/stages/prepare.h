#pragma once

#include "stages/lower.h"

namespace trtmend {

/// A repaired model that is checked, has its precision, and is saved.
struct Prepared {
    Repaired repaired;
    /// The model to hand over. Null if a check forbids that.
    std::shared_ptr<const Model> model;
    fs::path file;
    /// It holds the file until that is published, or for good if the file serves only one build.
    std::shared_ptr<const ScratchFolder> stage;
    /// Absent if nothing was rewritten, or with `--no-verify`.
    std::optional<VerificationReport> verification;
    std::optional<Lowered> lowered;
    bool is_published = false;

    bool is_sped_up() const { return lowered && !lowered->report.speedups.empty(); }
    /// Those of the repairs, and then those of the conversion.
    std::vector<Finding> findings() const;
    bool has_open_errors() const { return std::ranges::any_of(findings(), &Finding::is_open_error); }
};

/// Whether the model to hand over differs from the user's.
bool changes_model(const Source& source, const Repaired& repaired);

/// Checks the repairs, lowers the precision, exposes tensors, and saves the result beside `destination`. A model that
/// none of this changes is saved as the user wrote it.
Prepared prepare(const Baseline& baseline, Repaired repaired, const fs::path& destination);

/// The user's own file, for a model that needs no change.
Prepared unchanged(const Source& source, Repaired repaired);

}  // namespace trtmend
