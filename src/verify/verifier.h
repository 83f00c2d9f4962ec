#pragma once

#include <set>
#include <string>
#include <vector>

#include "io/padding.h"
#include "io/samples.h"
#include "runtime/session.h"
#include "verify/compare.h"
#include "verify/input_space.h"

namespace trtmend {

struct VerifyOptions {
    Tolerance tolerance;
    /// For generated inputs. The user's are always all run.
    Seconds time_budget{60};
};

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
};

/// Compares other models with one original in ONNX Runtime. Both are run from their files wherever they can be, so a
/// fault in trtmend's own reading or writing shows as well.
class Verifier {
public:
    Verifier(const fs::path& original, VerifyOptions options);

    /// Empty if ONNX Runtime loads the original.
    std::string load_failure();
    bool runs_on(const Sample& sample);

    /// `space` and `range` describe the original, as load_model() gives it.
    Verification verify(const fs::path& candidate, const InputSpace& space, const Profile& range,
                        const std::vector<Sample>& given);
    bool agrees_on(const fs::path& candidate, const Sample& sample);

private:
    class Comparison;
    /// The file itself, or a copy that ONNX Runtime can run repeatably.
    fs::path runnable(const fs::path& model, const std::string& copy_name) const;

    VerifyOptions options_;
    ScratchFolder scratch_;
    std::vector<std::string> output_names_;
    std::vector<std::string> stood_in_for_;
    std::vector<PaddedAxis> padding_;
    /// The outputs whose size depends on data.
    std::vector<std::string> selected_outputs_;
    bool has_suppression_ = false;
    Session optimized_;
    /// Unoptimized, and with its branches counted.
    Session plain_;
};

}  // namespace trtmend
