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

/// A model file as a candidate. Its metadata tells its padding and, if `tolerance` has no share, its precision.
class ModelCandidate {
public:
    ModelCandidate(const fs::path& model, const Tolerance& tolerance);
    const Candidate& operator*() const { return candidate_; }

private:
    ModelCandidate(const fs::path& file, const Model& model, const Tolerance& tolerance);
    Candidate candidate_for(const Model& model, Tolerance tolerance);

    ScratchFolder scratch_;
    fs::path file_;
    Session optimized_;
    Session plain_;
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
    /// On these inputs alone, which have different origins.
    Verification verify(const Candidate& candidate, const std::vector<Sample>& given);
    bool agrees_on(const Candidate& candidate, const Sample& sample);

    /// Inputs at the smallest, the usual and the largest sizes, where the original runs.
    std::vector<Sample> generate(const InputSpace& space, const Profile& range);

private:
    std::optional<Verification> obstacle(const Candidate& candidate);

    VerifyOptions options_;
    Reference reference_;
};

}  // namespace trtmend
