#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/padding.h"
#include "io/samples.h"
#include "runtime/session.h"

namespace trtmend {

/// The original model in ONNX Runtime. It is run from its own file wherever it can be, so a fault in trtmend's reading
/// or writing shows as well.
class Reference {
public:
    struct Results {
        /// Unoptimized, and with its branches counted.
        RunResult plain;
        RunResult optimized;
    };

    explicit Reference(const fs::path& original);

    std::vector<std::string> output_names;
    /// The outputs whose size depends on data.
    std::vector<std::string> selected_outputs;
    std::vector<std::string> stood_in_for;
    bool has_suppression = false;

    /// Empty if ONNX Runtime loads it.
    std::string load_failure() { return obstacle_.empty() ? plain_.load_failure() : obstacle_; }
    bool runs_on(const Sample& sample);
    /// With their padding trimmed. `remembers` keeps them, within a budget, under the sample's origin.
    Results results_on(const Sample& sample, Seconds time_limit, bool remembers);
    /// With real random numbers, where the others read a table. Nothing if the model draws none.
    std::optional<RunResult> run_with_noise(const Sample& sample, Seconds time_limit);

private:
    Reference(const fs::path& original, std::unique_ptr<Model> model);

    ScratchFolder scratch_;
    fs::path file_;
    std::string obstacle_;
    std::vector<PaddedAxis> padding_;
    Session optimized_;
    Session plain_;
    std::unique_ptr<Session> noisy_;
    std::map<std::string, Results> remembered_;
    size_t remembered_bytes_ = 0;
};

constexpr Seconds shortest_time_limit{10};
/// For another run of what the original took this long for.
inline Seconds generous_limit(Seconds taken) { return shortest_time_limit * 3 + taken * 50; }

bool has_overflowed(const RunResult& result);
/// Trims the outputs, unless a bound has overflowed. A breach of the padding's contract becomes the failure.
RunResult trimmed(RunResult result, const std::vector<PaddedAxis>& padding);

}  // namespace trtmend
