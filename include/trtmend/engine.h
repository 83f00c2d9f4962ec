#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trtmend/builder.h"
#include "trtmend/explanation.h"
#include "trtmend/reduction.h"
#include "trtmend/verification.h"

// What `build` reports of an engine.

namespace trtmend {

struct EngineReport {
    Installation builder;
    fs::path log;
    /// Empty if the build failed.
    fs::path path;
    std::string failure;
    Seconds time{};
    /// The first real one, if the builder failed.
    std::optional<LoggedError> error;
    /// "on an RTX GPU from Ampere on".
    std::string gpus;
    /// Why this TensorRT cannot run on the GPU at hand, if that is known.
    std::string gpu_problem;
    /// The file that keeps the remedies for the next build; empty if none was needed.
    fs::path remedies;
};

/// Where an engine first differs from ONNX Runtime on the same model.
struct Divergence {
    /// Empty if no tensor was found to differ.
    std::string tensor;
    std::string node;
    std::string op;
    DataType type = DataType::Undefined;
    Ints dims;
    /// "differs in 3 of 8 elements: at [1] it is 2, not 5".
    std::string difference;
    /// The tensors before it that could not be tried, one of which may differ too.
    size_t untried = 0;
    size_t builds = 0;
    /// The tensors that, as outputs, make the engine right.
    std::vector<std::string> cure;
};

struct Retry {
    enum class Result { Built, SameError, OtherError, NotVerified, Differs };
    std::string remedy;
    /// What it did.
    std::string repair;
    std::vector<NodeRef> nodes;
    Result result = Result::SameError;
    /// The other error, or why it was not verified.
    std::string detail;
};

struct RetryReport {
    std::string first_failure;
    std::vector<Retry> retries;
    bool ran_out_of_budget = false;
    /// If none helped.
    std::optional<Reduction> reduction;
    std::string why_not_reduced;
};

/// One layer of an engine, which may compute several nodes.
struct LayerTime {
    enum class Kind { Compute, Reformat, Cast, HostSync, UnfusedAttention };
    std::string name;
    Seconds time{};
    Kind kind = Kind::Compute;
    /// Of the user's model, with a product first, and the module of the first.
    std::vector<NodeRef> nodes;
    std::string module;
};

struct RunReport {
    /// Why the engine was not run; the rest is then blank.
    std::string not_run;
    std::string gpu;
    /// Absent with `--no-verify`.
    std::optional<VerificationReport> verification;
    std::optional<Seconds> latency;
    /// The origin of the sample that was timed.
    std::string timed_on;
    /// An engine with TF32 differed, and this one is built without.
    bool dropped_tf32 = false;
    /// These three are of the first engine, if that was wrong.
    std::optional<Divergence> divergence;
    std::optional<RetryReport> cure;
    std::optional<Seconds> latency_before_cure;
    /// Where an engine that differs is kept, and one that could not be compared.
    fs::path wrong_engine;
    fs::path unverified_engine;
    /// On the sample that was timed. Empty if TensorRT does not tell.
    std::vector<LayerTime> layers;

    bool matches() const { return verification && verification->is_equal(); }
    bool differs() const { return verification && verification->result.verdict == Verification::Verdict::Different; }
    bool is_unverified() const {
        return verification && verification->result.verdict == Verification::Verdict::CouldNotVerify;
    }
};

}  // namespace trtmend
