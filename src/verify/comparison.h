#pragma once

#include <set>

#include "ir/profile.h"
#include "verify/compare.h"
#include "verify/reference.h"

namespace trtmend {

struct Verification {
    enum class Verdict { Equal, Different, CouldNotVerify };
    struct OutputError {
        std::string name;
        double largest_error = 0;
    };

    Verdict verdict = Verdict::CouldNotVerify;
    /// What differs, or why nothing could be compared.
    std::string detail;
    size_t given = 0;
    size_t generated = 0;
    /// Generated inputs on which the original fails.
    size_t dropped = 0;
    bool ran_out_of_time = false;
    std::vector<OutputError> outputs;
    /// The ids of the original's graphs that some input entered.
    std::set<size_t> visited;
    /// The branches that the analysis takes to be reachable, and that no input entered.
    std::vector<std::string> untaken_branches;
    std::optional<Sample> failing_sample;
    /// Generated inputs that exceeded an assumed bound, and so were not compared.
    size_t overflowed = 0;
    /// Masks or key points that rounding has moved by a pixel.
    size_t moved_by_a_pixel = 0;
    /// The model selects by data, and no input made it select anything.
    bool found_no_detection = false;
    /// Custom operators whose inputs were compared, and whose outputs were replaced by noise.
    std::vector<std::string> stood_in_for;
    /// Unchanged nodes with weights that were treated so, since the model does not fit in memory.
    size_t left_out_nodes = 0;
    /// Tolerance::share.
    double share = 0;
    /// With a share, detections are compared as sets: how many there were, and how many found no partner.
    size_t detections = 0;
    size_t unpaired_detections = 0;
    /// Inputs on which an engine could not be compared, since the outputs depend on random numbers or on ties.
    size_t noisy = 0;
    /// For each input of an int8 model whose values lay far outside those of its calibration, a sentence.
    std::vector<std::string> beyond_calibration;
};

/// What is compared with the original.
struct Candidate {
    Runner& runner;
    Tolerance tolerance;
    /// Absent if it is not known.
    std::optional<std::vector<PaddedAxis>> padding;
    /// For a model: the same, without ONNX Runtime's optimizer.
    Runner* unfused = nullptr;
    /// For an engine: the sizes that it takes. An engine also draws its own random numbers.
    const Profile* engine_profile = nullptr;
    ValueRanges calibration;
};

/// One candidate's run through a series of samples.
class Comparison {
public:
    static constexpr std::string_view overflow_reason = "a size exceeds its assumed bound";
    static constexpr std::string_view noise_reason = "the outputs depend on random numbers, or on how ties round";

    Comparison(Reference& reference, const Candidate& candidate);

    Verification result;
    bool is_different() const { return result.verdict == Verification::Verdict::Different; }

    /// Returns why the sample could not be compared, or "".
    std::string compare_on(const Sample& sample, Seconds time_limit, bool is_generated);
    /// Judges what only all samples together can show.
    Verification conclude();

private:
    struct Differences {
        /// By output, unless one explains all.
        std::vector<Difference> each;
        size_t detections = 0;
        size_t unpaired = 0;
        size_t jumps = 0;

        std::string first_mismatch() const;
    };

    RunResult run(Runner& runner, const Sample& sample, const RunResult& original) const;
    Differences differences_of(const RunResult& expected, RunResult again, RunResult actual,
                               bool forgives_jumps = false) const;
    Differences least_differences(const Sample& sample, const Reference::Results& original,
                                  const RunResult& actual) const;
    bool is_unstable(const Sample& sample, const Reference::Results& original) const;
    void record(const Sample& sample, const RunResult& original, const Differences& differences);

    Reference& reference_;
    const Candidate& candidate_;
    bool has_kept_a_box_ = false;
    bool has_filled_an_output_ = false;
    ValueRanges input_ranges_;
    size_t most_unpaired_ = 0;
    std::optional<Sample> least_paired_;
};

}  // namespace trtmend
