#pragma once

#include <map>
#include <optional>

#include "base/error.h"
#include "engine/builder.h"
#include "runtime/runner.h"
#include "system/process.h"

namespace trtmend {

/// For a run that is not compared with one of the original, whose time would give a better limit.
constexpr Seconds engine_time_limit{600};

/// This machine cannot run the engine, which says nothing against the engine.
class CannotRun : public Error {
public:
    explicit CannotRun(const std::string& reason) : Error(ExitCode::Missing, reason) {}
};

/// The GPU has the engine, but trtmend cannot get its results. That says nothing of the model, or for it.
class CannotCompare : public CannotRun {
public:
    using CannotRun::CannotRun;
};

/// Whether the name or the first bytes are those of a TensorRT engine.
bool is_engine_file(const fs::path& path);
/// By its contents.
bool is_timing_cache(const fs::path& path);

/// Whether the engines of this TensorRT may compute in TF32. TensorRT-RTX ignores `--noTF32`.
bool may_use_tf32(const Installation& installation, const BuilderSettings& settings);

struct EngineLayer {
    std::string name;
    Seconds time{};
    /// The names of the ONNX nodes in it, if the engine has them.
    std::vector<std::string> nodes;
};

/// An engine on the GPU, in a process of its own. Every member may throw CannotRun.
class EngineRunner : public Runner {
public:
    EngineRunner(const Installation& installation, const fs::path& engine, const BuilderSettings& settings)
        : EngineRunner(installation, {.engine = engine, .settings = settings}) {}
    EngineRunner(const Installation& installation, const BuildSpec& spec);

    /// Of an engine with several profiles, a run takes this one if it holds the inputs, and else the first that does.
    void prefer_profile(size_t index) { preferred_profile_ = index; }
    /// Empty if the engine loads.
    const std::string& load_failure() const { return load_failure_; }
    /// TensorRT has read the engine, and has then failed to prepare a run, although memory was not short.
    bool lacks_context() const { return lacks_context_; }
    const std::string& gpu() const { return gpu_; }
    /// Its first optimization profile.
    const Profile& profile() const { return profile_; }
    const std::map<std::string, DataType>& input_types() const { return input_types_; }
    /// In the engine's order, with -1 for a length that varies.
    const std::vector<std::pair<std::string, Ints>>& input_shapes() const { return input_shapes_; }

    RunResult run(const Tensors& inputs, Seconds time_limit) override;
    Runner* specialized() override { return specializes_ ? &specialized_ : nullptr; }
    /// The median of a second's runs, without the copies to and from the GPU. Nothing if the run fails.
    std::optional<Seconds> latency(const Tensors& inputs);
    /// The shortest of as many runs as a CUDA graph. An engine that cannot be captured may be of no use afterwards.
    std::optional<Seconds> replay_latency(const Tensors& inputs);
    /// The time of each run that latency() makes. Empty if one fails.
    std::vector<Seconds> run_times(const Tensors& inputs);
    /// Empty if TensorRT does not tell. Later runs are slower, so this comes after the timing.
    std::vector<EngineLayer> layer_times(const Tensors& inputs);

private:
    struct Specialized : Runner {
        explicit Specialized(EngineRunner& owner) : engine(owner) {}
        RunResult run(const Tensors& inputs, Seconds time_limit) override;
        EngineRunner& engine;
    };
    struct Reply;
    static RunResult outputs_in(const Reply& reply);
    Reply ask(const std::string& head, const std::string& contents, Seconds time_limit);
    Reply ask_for_run(const Tensors& inputs, std::string_view mode, Seconds time_limit);
    std::optional<Seconds> time_in_mode(const Tensors& inputs, std::string_view mode);
    /// The first error among what the worker has printed since the last call, or else the last line.
    std::string new_complaint();

    ScratchFolder scratch_;
    Sandbox worker_;
    size_t log_read_ = 0;
    bool is_loaded_ = false;
    bool lacks_context_ = false;
    bool specializes_ = false;
    Specialized specialized_{*this};
    std::string load_failure_;
    std::string gpu_;
    Profile profile_;
    std::vector<Profile> profiles_;
    size_t preferred_profile_ = 0;
    std::map<std::string, DataType> input_types_;
    std::vector<std::pair<std::string, Ints>> input_shapes_;
};

}  // namespace trtmend
