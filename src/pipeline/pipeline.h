#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "bound/nms_plugin.h"
#include "engine/discovery.h"
#include "engine/divergence.h"
#include "io/padding.h"
#include "io/shape_spec.h"
#include "precision/narrowing.h"
#include "rules/mend.h"
#include "verify/guess_profile.h"
#include "verify/verifier.h"

// The library's entry points, one for each command. Each returns a Report, or throws Error for bad input or for
// something that the machine lacks.

namespace trtmend {

/// For a display. Every member may be empty.
struct Progress {
    std::function<void(std::string_view)> on_step;
    std::function<void()> on_tick;
    std::function<void(std::string_view)> on_builder_log;
};

struct Request {
    fs::path model;
    /// As `--target` takes it; empty for the default.
    std::string target;
    ShapeFlags shapes;
    std::vector<fs::path> inputs;
    bool verifies = true;
    VerifyOptions verify_options;
    /// For the repaired model; for verify(), the model or the engine to compare. Empty for a name made from the
    /// model's.
    fs::path other_model;
    fs::path engine;
    BuilderChoice builder;
    BuilderSettings builder_settings;
    Progress progress;
    /// Leave no size that depends on data, even where the target could have one.
    bool wants_static_shapes = false;
    ChosenBounds bounds;
    /// Operators that are left to a plugin, beside those of the libraries in `builder_settings`.
    std::vector<std::string> assumed_plugins;
    NmsChoice nms = NmsChoice::Auto;
    /// For verify(), only its tolerance.
    Precision precision;
    /// What the precision is tuned on, if not `inputs`.
    std::vector<fs::path> calibration_inputs;
    /// Tensors of the repaired model that become outputs.
    std::vector<std::string> exposed;
    /// A model repository to write to; empty for none.
    fs::path triton;
    bool runs_engine = true;
    /// How many more engines may be built after a wrong one.
    size_t most_rebuilds = 6;
    /// Where the outputs for `inputs` go; empty for nowhere.
    fs::path saved_outputs;
};

struct TargetChoice {
    enum class Reason { Flag, Installed, Default };
    Target target;
    Reason reason = Reason::Flag;
};

struct InterfaceChange {
    std::string name;
    bool is_input = true;
    DataType from = DataType::Undefined;
    DataType to = DataType::Undefined;
};

struct VerificationReport {
    Verification result;
    /// Into Report::findings: the repairs that no input exercised.
    std::vector<size_t> unexercised;
    /// After a mismatch: the first repair that causes it, and where the input was saved.
    std::string culprit;
    fs::path saved_input;
};

struct EngineReport {
    Installation builder;
    fs::path log;
    /// Empty if the build failed.
    fs::path path;
    std::string failure;
    Seconds time{};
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
    std::optional<Divergence> divergence;
    /// Where an engine that differs is kept.
    fs::path wrong_engine;

    bool differs() const { return verification && verification->result.verdict == Verification::Verdict::Different; }
};

struct PrecisionReport {
    std::vector<Narrowed> types;
    /// Absent if nothing was narrowed.
    std::optional<VerificationReport> verification;
};

struct PluginReport {
    NmsPlugin plugin;
    size_t nodes = 0;
};

struct NextSteps {
    /// Ready for a shell.
    std::string command;
    /// For ONNX Runtime's TensorRT provider.
    Metadata provider_options;
};

struct Report {
    enum class Command { Check, Fix, Verify, Build };

    Command command = Command::Check;
    ExitCode exit_code = ExitCode::Done;
    fs::path model;
    /// Absent for verify().
    std::optional<TargetChoice> target;
    std::vector<Finding> findings;
    size_t repair_count = 0;
    bool is_guarded = false;
    std::vector<InterfaceChange> interface_changes;
    /// Absent for check().
    std::optional<WorkingProfile> profile;
    /// Absent if nothing was changed, or with `--no-verify`.
    std::optional<VerificationReport> verification;
    /// The model that was saved or, for verify(), compared. Empty if none was saved.
    fs::path other_model;
    std::optional<EngineReport> engine;
    std::optional<NextSteps> next_steps;
    std::vector<BoundReport> bounds;
    /// The outputs that this repair has padded.
    std::vector<PaddedAxis> padding;
    std::vector<std::string> added_outputs;
    std::optional<PrecisionReport> precision;
    /// With `--nms plugin`.
    std::optional<PluginReport> nms_plugin;
    /// After a build, or for verify() on an engine.
    std::optional<RunReport> run;
    /// The model's folder in the Triton repository, once it is written.
    fs::path triton;
};

Report check(const Request& request);
/// `rules` is for tests.
Report fix(const Request& request, const std::vector<Rule>& rules = all_rules());
Report verify(const Request& request);
Report build(const Request& request);

}  // namespace trtmend
