#pragma once

#include <memory>

#include "pipeline/pipeline.h"

namespace trtmend {

/// The steps that the commands share, for one model.
class Job {
public:
    /// Reads the model, the profile and the samples. `recorded` stands in if no shapes were typed.
    explicit Job(const Request& request, Report::Command command, const Profile& recorded = {});

    Report report;

    void step(std::string_view text) const;
    /// Refuses a path that would overwrite one of the user's files, or that is no place for a file.
    void check_destination(const fs::path& path, std::string_view flag) const;
    /// Refuses shape flags that leave out the values of a shape tensor.
    void require_shape_values() const;

    /// Repairs a copy in memory.
    void mend(const TargetChoice& target, const std::vector<Rule>& rules);
    /// Repairs another copy, with these after the rules.
    void escalate(std::vector<Escalation> escalations);
    /// `may_run` allows ONNX Runtime to try the guessed sizes.
    void complete_profile(bool may_run);
    /// Writes the repaired model or, if nothing was changed, the original.
    void save(const fs::path& path) const;
    /// Whether the model to deliver differs from the user's.
    bool changes_model() const;
    /// Returns whether the candidate was found equal. A failing input is saved under `name`'s stem, in its folder.
    bool verify(const fs::path& candidate, const fs::path& name);
    /// Saves, verifies if there is reason to, narrows, and only then moves the model into place. Returns whether it
    /// did.
    bool deliver(const fs::path& path);

    bool has_open_errors() const;
    const Request& request() const { return request_; }
    /// As it is delivered; the original until it is mended.
    const Model& model() const { return mended_ ? *mended_ : *original_; }
    /// The nodes that an escalation can name: those of the mended model before its guard and its narrowing.
    std::vector<Node*> exact_nodes() const;
    const Model& exact_model() const { return exact_ ? *exact_ : model(); }
    /// As mend() has set them.
    const MendOptions& mend_options() const { return options_; }
    const std::vector<Sample>& samples() const { return samples_; }
    const InputSpace& space() const { return *space_; }
    Verifier& verifier();
    /// On the given inputs, and on generated ones.
    Verification compare(const Candidate& candidate);
    /// What a builder needs to know of the model at this path.
    BuildJob build_job(const fs::path& model, const fs::path& engine) const;

private:
    void bind_shapes(const Profile& recorded);
    Mending apply_rules(Model& model, size_t most_repairs, const MendOptions& options) const;
    std::unique_ptr<Model> mended_copy(Mending& mending, size_t most_repairs);
    std::string find_culprit(const Sample& sample);
    Verification compare_without_weights(const fs::path& candidate, const Precision& asked);
    Verification compare_model(Verifier& verifier, const fs::path& candidate, const Precision& asked);
    void check_precision() const;
    /// Returns the result, which lies beside `source` or is that file, or nothing if it must not be delivered.
    std::optional<fs::path> narrow(const fs::path& source, const fs::path& name);
    /// The same. Narrowing adds nodes and names, which may bring faults of their own.
    std::optional<fs::path> mend_narrowed(const fs::path& source);

    const Request& request_;
    std::unique_ptr<Model> original_;
    /// A second copy, read beside the first, until it is mended.
    std::unique_ptr<Model> unmended_;
    bool fits_in_memory_ = true;
    std::set<const Value*> shape_inputs_;
    std::vector<Sample> samples_;
    std::vector<Sample> calibration_samples_;
    Assumptions assumptions_;
    const std::vector<Rule>* rules_ = nullptr;
    MendOptions options_;
    std::unique_ptr<Model> mended_;
    /// What `mended_` was before it was narrowed.
    std::unique_ptr<Model> exact_;
    size_t first_guard_node_ = 0;
    std::vector<AppliedRepair> repairs_;
    std::unique_ptr<InputSpace> space_;
    std::unique_ptr<Verifier> verifier_;
};

/// Saves the input on which a verification failed under `name`'s stem, in its folder.
VerificationReport with_saved_input(Verification result, const fs::path& name);

/// The profile outside which a repaired model refuses to run; empty if it has no guard.
Profile guarded_profile(const Model& model);

}  // namespace trtmend
