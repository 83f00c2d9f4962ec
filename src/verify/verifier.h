#pragma once

#include "trtmend/verification.h"
#include "verify/comparison.h"
#include "verify/input_space.h"

namespace trtmend {

/// A model file as a candidate. It is held to the arithmetic that the user has asked for, or that its metadata and its
/// graph agree on; but only `asked` sets the budget.
class ModelCandidate {
public:
    ModelCandidate(const ModelFile& file, const Reference& original, const Tolerance& tolerance,
                   const Precision& asked = {});
    const Candidate& operator*() const { return candidate_; }

private:
    ScratchFolder scratch_;
    Contract contract_;
    Precision found_;
    OrtRunner session_;
    Candidate candidate_;
};

/// Chooses the inputs on which candidates are compared with one original.
class Verifier {
public:
    Verifier(const ModelFile& original, VerifyOptions options) : options_(std::move(options)), reference_(original) {}

    Reference& reference() { return reference_; }

    /// On the given inputs, and on generated ones. `space` and `range` describe the original.
    Verification verify(const Candidate& candidate, const InputSpace& space, const Profile& range,
                        const std::vector<Sample>& given, std::optional<Seconds> time_budget = std::nullopt);
    /// The same for a model file, which should compute in `asked`.
    Verification verify(const ModelFile& model, const Precision& asked, const InputSpace& space, const Profile& range,
                        const std::vector<Sample>& given);
    /// Whether it is faithful and within its budget on these inputs, which have different origins.
    BudgetTrial try_out(const Candidate& candidate, const std::vector<Sample>& samples);
    /// Whether each output is finite where the original's is.
    bool stays_finite(const Candidate& candidate, const std::vector<Sample>& samples);
    /// The error of the worst channel of any output, against its spread. It excuses no tie, and so needs one run.
    double error_on(const Candidate& candidate, const Sample& sample);
    bool agrees_on(const Candidate& candidate, const Sample& sample);

    /// What stands in for real inputs where none are given: ordinary values at the smallest, the usual and the largest
    /// sizes, and bright pixels if the model takes images; or some of the steps of a decoder. The original runs on
    /// each.
    const std::vector<Sample>& typical_inputs(const InputSpace& space, const Profile& range);

private:
    std::optional<Verification> obstacle(const Candidate& candidate);
    const std::vector<Sample>& steps(const InputSpace& space, const Profile& range, const std::vector<Sample>& given);

    VerifyOptions options_;
    Reference reference_;
    std::vector<Sample> typical_;
    std::optional<std::vector<Sample>> steps_;
};

}  // namespace trtmend
