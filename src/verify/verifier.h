#pragma once

#include "verify/comparison.h"
#include "verify/input_space.h"

namespace trtmend {

struct VerifyOptions {
    Tolerance tolerance;
    /// For generated inputs. The user's are always all run.
    Seconds time_budget{60};
    /// In bytes; by default what is free. A model that needs more is verified without its unchanged weights.
    std::optional<size_t> memory;
};

/// A model file as a candidate. It is held to the arithmetic that the user has asked for, or that its metadata and its
/// graph agree on; but only `asked` sets the budget.
class ModelCandidate {
public:
    ModelCandidate(const fs::path& model, const Reference& original, const Tolerance& tolerance,
                   const Precision& asked = {});
    const Candidate& operator*() const { return candidate_; }

private:
    ModelCandidate(const fs::path& file, const Model& model, const Reference& original, const Tolerance& tolerance,
                   const Precision& asked);

    ScratchFolder scratch_;
    Precision found_;
    Session session_;
    Candidate candidate_;
};

/// Chooses the inputs on which candidates are compared with one original.
class Verifier {
public:
    Verifier(const fs::path& original, VerifyOptions options) : options_(options), reference_(original) {}

    Reference& reference() { return reference_; }

    /// On the given inputs, and on generated ones. `space` and `range` describe the original, as load_model() gives it.
    Verification verify(const Candidate& candidate, const InputSpace& space, const Profile& range,
                        const std::vector<Sample>& given);
    /// The same for a model file, which should compute in `asked`.
    Verification verify(const fs::path& model, const Precision& asked, const InputSpace& space, const Profile& range,
                        const std::vector<Sample>& given);
    /// Whether it is faithful and within its budget on these inputs, which have different origins.
    bool passes(const Candidate& candidate, const std::vector<Sample>& samples);
    bool agrees_on(const Candidate& candidate, const Sample& sample);

    /// What stands in for real inputs where none are given: ordinary values at the smallest, the usual and the largest
    /// sizes, and bright pixels if the model takes images. The original runs on each.
    const std::vector<Sample>& typical_inputs(const InputSpace& space, const Profile& range);

private:
    std::optional<Verification> obstacle(const Candidate& candidate);

    VerifyOptions options_;
    Reference reference_;
    std::vector<Sample> typical_;
};

}  // namespace trtmend
