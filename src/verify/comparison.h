#pragma once

#include <set>

#include "ir/profile.h"
#include "verify/budget.h"
#include "verify/evidence.h"
#include "verify/reference.h"

namespace trtmend {

struct Verification {
    enum class Verdict { Equal, Different, CouldNotVerify };
    struct OutputError {
        std::string name;
        double largest_error = 0;
        /// Entries that differ outright, and do so between the original's noisy runs too.
        size_t ties = 0;
    };

    Verdict verdict = Verdict::CouldNotVerify;
    /// What differs, or why something could not be compared.
    std::string detail;
    size_t given = 0;
    size_t generated = 0;
    /// Generated inputs on which the original fails, in FP32 or for want of FP16's range.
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
    /// Detections' masks that rounding has shifted.
    size_t moved_by_a_pixel = 0;
    /// The model selects by data, and no input made it select anything.
    bool found_no_detection = false;
    /// Custom operators whose inputs were compared, and whose outputs were replaced by noise.
    std::vector<std::string> stood_in_for;
    /// Unchanged nodes with weights that were treated so, since the model does not fit in memory.
    size_t left_out_nodes = 0;
    Tolerance tolerance;
    /// What the budget limits, on the given inputs or the typical ones that stand in for them.
    std::vector<Figure> figures;
    size_t detections = 0;
    size_t unpaired_detections = 0;
    /// Inputs on which no output could be compared, since all depend on random numbers or on ties.
    size_t noisy = 0;
    std::vector<Unverified> unverified;
    /// For each input of an int8 model whose values lay far outside those of its calibration, a sentence.
    std::vector<std::string> beyond_calibration;

    bool is_over_budget() const;
};

/// What is compared with the original.
struct Candidate {
    Runner& runner;
    Tolerance tolerance;
    /// Absent if it is not known.
    std::optional<std::vector<PaddedAxis>> padding;
    /// For an engine: the sizes that it takes. An engine also draws its own random numbers.
    const Profile* engine_profile = nullptr;
    ValueRanges calibration;
};

/// One candidate's run through a series of samples.
class Comparison {
public:
    /// The budget is held to given inputs, and to the typical generated ones that stand in for them.
    enum class Source { Given, Typical, Generated };

    static constexpr std::string_view overflow_reason = "a size exceeds its assumed bound";
    static constexpr std::string_view noise_reason = "the outputs depend on random numbers, or on how ties round";

    Comparison(Reference& reference, const Candidate& candidate);

    Verification result;
    bool is_different() const { return result.verdict == Verification::Verdict::Different; }
    bool lacks_evidence() const { return !evidence_.unverified().empty(); }

    /// Returns why the sample could not be compared, or "".
    std::string compare_on(const Sample& sample, Seconds time_limit, Source source);
    /// After the last of the inputs that it is held to.
    void check_budget();
    /// An engine with a race in it may pass once by luck, so this runs it again on the inputs that it has passed.
    void check_repeats();
    /// Judges what only all samples together can show.
    Verification conclude();

private:
    struct Passed {
        Sample sample;
        Seconds time_limit;
        size_t digest = 0;
    };

    RunResult without_padding(RunResult actual, const RunResult& expected) const;
    std::vector<OutputTraits> repeatable_outputs(const Sample& sample, const RunResult& expected);
    std::string interface_breach(const RunResult& expected, const RunResult& actual) const;
    bool exceeds_fp16(const Sample& sample, const RunResult& expected);
    void count_visits(const RunResult& expected);
    void reject(const Sample& sample, const std::string& mismatch);

    Reference& reference_;
    const Candidate& candidate_;
    Evidence evidence_;
    std::map<std::string, Measurements> measured_;
    std::optional<Sample> last_measured_;
    std::vector<Passed> passed_;
    bool has_kept_a_box_ = false;
    ValueRanges input_ranges_;
};

}  // namespace trtmend
