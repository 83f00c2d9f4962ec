#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "bound/nms_plugin.h"
#include "engine/discovery.h"
#include "engine/divergence.h"
#include "explain/blame.h"
#include "io/padding.h"
#include "io/shape_spec.h"
#include "precision/narrowing.h"
#include "reduce/reducer.h"
#include "rules/mend.h"
#include "verify/guess_profile.h"
#include "verify/verifier.h"

// The library's entry points, one for each command. Each returns plain data, or throws Error for bad input or for
// something that the machine lacks.

namespace trtmend {

/// For a display. Every member may be empty.
struct Progress {
    std::function<void(std::string_view)> on_step;
    std::function<void()> on_tick;
    std::function<void(std::string_view)> on_builder_log;
};

/// What reduce() keeps. With none of the first three, it is the builder's error.
struct ReduceOptions {
    /// A rule's code.
    std::string finding;
    /// A program and its arguments, in which `{}` is the model and `{shapes}` its shape flags.
    std::vector<std::string> test;
    bool keeps_mismatch = false;
    Seconds time_budget{3600};
    /// For one trial. A model that takes longer hangs, which is an error too.
    std::optional<Seconds> trial_limit;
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
    /// The codes of rules that detect nothing.
    std::set<std::string> ignored_rules;
    /// How many repairs may be tried on a model that the builder refuses, and for how long.
    size_t most_retries = 12;
    Seconds retry_budget{900};
    ReduceOptions reduce_options;
    /// For explain(): a file, or "-" for stdin.
    fs::path log;
    /// Where the caller will write an HTML report. The findings then get drawings.
    fs::path page;
    /// If there are any, the codes of the only rules that detect.
    std::set<std::string> selected_rules;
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

struct Reduction {
    fs::path model;
    fs::path output;
    fs::path bug_report;
    /// The generated input on which the engine differs.
    fs::path saved_input;
    std::string error;
    ModelSize before;
    ModelSize after;
    Profile profile;
    Naming naming = Naming::Anonymous;
    std::vector<KeptConstant> constants;
    size_t trials = 0;
    bool is_minimal = false;
    /// The saved file was tried once more, and has the error.
    bool is_confirmed = false;
    Seconds time{};

    ExitCode exit_code() const { return is_confirmed ? ExitCode::Done : ExitCode::Failed; }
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

struct EngineReport {
    Installation builder;
    fs::path log;
    /// Empty if the build failed.
    fs::path path;
    std::string failure;
    Seconds time{};
    /// The first real one, if the builder failed.
    std::optional<LoggedError> error;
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
    /// Where an engine that differs is kept, and one that could not be compared.
    fs::path wrong_engine;
    fs::path unverified_engine;

    bool differs() const { return verification && verification->result.verdict == Verification::Verdict::Different; }
    bool is_unverified() const {
        return verification && verification->result.verdict == Verification::Verdict::CouldNotVerify;
    }
};

struct PrecisionReport {
    std::vector<Narrowed> types;
    /// Absent if nothing was narrowed.
    std::optional<VerificationReport> verification;
    /// Of the loops around which the target may round floats to FP16.
    std::vector<std::string> loop_results;
    /// Those of Report::repair_count that narrowing made necessary.
    size_t repair_count = 0;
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
    /// After the builder has refused a model that the rules passed.
    std::optional<RetryReport> retry;
    std::set<std::string> ignored_rules;
    std::set<std::string> selected_rules;
    /// Those of `padding`, and those that an earlier repair has padded.
    std::vector<PaddedAxis> padded_outputs;

    /// Whether `verification` has repairs to cover; `precision` covers its own.
    bool repairs_original() const { return repair_count > (precision ? precision->repair_count : 0); }
};

/// Of several models. One that cannot be checked does not stop the others.
struct Checks {
    struct Entry {
        fs::path model;
        std::variant<Report, Error> result;
    };
    std::vector<Entry> entries;
    /// The highest.
    ExitCode exit_code = ExitCode::Done;
};

struct Explanation {
    fs::path log;
    LogSummary summary;
    /// The rest is blank without a model.
    fs::path model;
    std::vector<NodeRef> nodes;
    Blame::Basis basis = Blame::Basis::Named;
    /// What check() finds for the log's TensorRT: behind this error, and otherwise.
    std::string target;
    std::vector<Finding> findings;
    size_t other_errors = 0;
    /// How the log's shapes do not fit the model.
    std::string profile_problem;
    /// Ready for a shell, the likeliest first.
    std::vector<std::string> commands;

    ExitCode exit_code() const {
        const bool is_unknown = summary.error && summary.error->cause->kind == Cause::Kind::Unknown && findings.empty();
        return is_unknown ? ExitCode::Failed : ExitCode::Done;
    }
};

Report check(const Request& request);
/// Each in place of the request's model.
Checks check_each(const std::vector<fs::path>& models, Request request);
/// `rules` is for tests.
Report fix(const Request& request, const std::vector<Rule>& rules = all_rules());
Report verify(const Request& request);
Report build(const Request& request);
/// The request's model may be empty.
Explanation explain(const Request& request);
Reduction reduce(const Request& request);

}  // namespace trtmend
