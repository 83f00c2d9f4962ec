#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/inputs.h"
#include "io/model_file.h"
#include "runtime/noise.h"
#include "verify/output_traits.h"
#include "verify/trimming.h"

namespace trtmend {

/// The original model in ONNX Runtime, without its optimizer. It is run from its own file wherever it can be, so a
/// fault in trtmend's reading or writing shows as well.
class Reference {
public:
    explicit Reference(const ModelFile& original);

    std::vector<OutputTraits> outputs;
    std::vector<std::string> stood_in_for;
    bool has_suppression = false;
    /// The halves that it computes in itself.
    std::optional<DataType> half;
    bool is_quantized = false;

    /// Empty if ONNX Runtime loads it.
    std::string load_failure() { return obstacle_.empty() ? plain_.load_failure() : obstacle_; }
    bool runs_on(const Sample& sample);
    /// With its padding trimmed and its branches counted. `remembers` keeps the result, within a budget, under the
    /// sample's origin.
    RunResult run(const Sample& sample, Seconds time_limit, bool remembers);
    /// The same with rounding noise.
    RunResult run_with_noise(const Sample& sample, const NoiseSettings& settings, Seconds time_limit, bool remembers);
    /// With real random numbers, where the others read a table. Nothing if the model draws none.
    std::optional<RunResult> run_with_random_numbers(const Sample& sample, Seconds time_limit);

private:
    RunResult recall_or_run(OrtRunner& session, const std::string& key, const Tensors& inputs, Seconds time_limit);

    ScratchFolder scratch_;
    ModelFile original_;
    size_t bytes_;
    std::string obstacle_;
    std::vector<PaddedAxis> padding_;
    OrtRunner plain_;
    /// Made when it is first needed.
    std::unique_ptr<OrtRunner> noisy_;
    std::unique_ptr<OrtRunner> random_;
    std::map<std::string, RunResult> remembered_;
    size_t remembered_bytes_ = 0;
};

constexpr Seconds limit_for_given_inputs{3600};
constexpr Seconds shortest_time_limit{10};
/// For another run of what the original took this long for.
inline Seconds generous_limit(Seconds taken) { return shortest_time_limit * 3 + taken * 50; }

}  // namespace trtmend
