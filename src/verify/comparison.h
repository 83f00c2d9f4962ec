#pragma once

#include <set>

#include "trtmend/profile.h"
#include "trtmend/verification.h"
#include "verify/budget.h"
#include "verify/evidence.h"
#include "verify/reference.h"

namespace trtmend {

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
    /// Compares the kernels that an engine compiles for single shapes, which a short check would never meet.
    void check_specialized();
    /// Judges what only all samples together can show.
    Verification conclude();

private:
    struct Passed {
        Sample sample;
        Seconds time_limit;
        size_t digest = 0;
        /// The reference remembers its runs on such a sample.
        bool is_realistic = false;
    };

    void keep_for_repeats(const Passed& one);
    /// What is wrong with another result for a sample that has passed, or "".
    std::string mismatch_in(RunResult actual, const Passed& one);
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
    /// Each has other shapes.
    std::vector<Passed> passed_shapes_;
    bool has_kept_a_box_ = false;
    ValueRanges input_ranges_;
};

}  // namespace trtmend
