#pragma once

#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "trtmend/engine.h"
#include "trtmend/engine_contract.h"
#include "trtmend/padding.h"
#include "trtmend/request.h"
#include "trtmend/target.h"

namespace trtmend {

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

struct PrecisionReport {
    std::vector<PrecisionChoice> types;
    /// Absent if nothing was narrowed.
    std::optional<VerificationReport> verification;
    /// Of the loops around which the target may round floats to FP16.
    std::vector<std::string> loop_results;
    /// Those of Report::repair_count that narrowing made necessary.
    size_t repair_count = 0;
    std::vector<AppliedSpeedup> speedups;
};

/// One of several engines of a model that were timed against each other.
struct Entrant {
    /// "fp8,fp16, except attention".
    std::string name;
    /// Why it is out; empty if its engine is within the budget.
    std::string failure;
    std::optional<Seconds> latency;
    /// Of its errors, the one that comes closest to its limit.
    std::optional<Figure> error;
    bool is_chosen = false;
    /// As a CUDA graph, which leaves out the host's time to start each kernel.
    std::optional<Seconds> replay_latency;
};

struct PluginReport {
    NmsPlugin plugin;
    size_t nodes = 0;
};

struct NextSteps {
    struct Command {
        /// "TensorRT 8.5 to 8.6".
        std::string releases;
        /// Ready for a shell.
        std::string text;
    };

    /// Of `commands`, the one for the release that most users have.
    std::string command;
    /// For ONNX Runtime's TensorRT provider.
    std::vector<std::pair<std::string, std::string>> provider_options;
    /// One for each run of the target's releases that take the same flags.
    std::vector<Command> commands;
    /// What `provider_options` leaves out, and why.
    std::vector<std::string> provider_notes;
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

    /// This run has made the outputs show when an assumed bound is exceeded.
    bool marks_overflow = false;
    /// Why the Triton configuration merges no requests, although the first axis could be a batch.
    std::string why_not_batched;
    /// Sentences on how the flags and the samples were taken.
    std::vector<std::string> notes;
    /// The flags have changed the model before any repair, as `--set` does.
    bool is_adapted = false;
    /// Of the model or the engine that was handed over.
    std::optional<EngineContract> contract;
    /// With `triton`, never `Auto`.
    TritonBackend triton_backend = TritonBackend::Auto;
    /// The model's folder for DeepStream, once it is written.
    fs::path deepstream;
    /// For fix() and build(): the model's external data, and the samples and other files that the flags have led to.
    std::vector<fs::path> weight_files;
    std::vector<fs::path> other_files;
    /// With `--best` on a GPU.
    std::vector<Entrant> entrants;
    /// The text has tables of the engine's layers.
    bool lists_layers = false;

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

}  // namespace trtmend
