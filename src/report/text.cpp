#include <algorithm>

#include "base/unicode.h"
#include "contract/contract.h"
#include "io/shape_spec.h"
#include "report/failures_text.h"
#include "report/findings_text.h"
#include "report/race.h"
#include "report/report.h"
#include "report/results_text.h"

namespace trtmend {
namespace {

class TextReport : Page {
public:
    explicit TextReport(const Report& report) : report_(report) {}

    std::string render(Section section) {
        const auto shows = [&](Section part) { return section == Section::All || section == part; };
        if (report_.target && shows(Section::Findings)) add_findings(*report_.target);
        if (report_.target && shows(Section::Changes)) add_changes();
        const bool compares_models = report_.command != Report::Command::Check && (report_.target || !report_.run);
        if (compares_models && shows(Section::Verification)) add_verification();
        if (report_.precision && shows(Section::Verification)) add_precision(*this, report_);
        if (shows(Section::Outcome)) add_outcome();
        return text();
    }

private:
    void add_outcome() {
        if (report_.command == Report::Command::Check) add_check_advice();
        if (report_.command == Report::Command::Fix || report_.command == Report::Command::Build) add_files();
        const bool is_built = report_.engine && !report_.engine->error;
        if (report_.retry && is_built) add_retries(*this, *report_.retry, true);
        if (report_.engine) add_engine(*report_.engine);
        if (report_.retry && !is_built) add_retries(*this, *report_.retry, false);
        if (report_.run) add_run(*this, report_);
        if (!report_.entrants.empty()) add_entrants(*this, report_.entrants);
        const bool has_run = report_.run && !report_.run->gpu.empty();
        if (report_.engine && !report_.engine->gpu_problem.empty() && !has_run) line("{}", report_.engine->gpu_problem);
        if (!report_.triton.empty()) add_triton();
        if (!report_.deepstream.empty()) add_deepstream();
        if (report_.next_steps) add_next_steps(*report_.next_steps);
        if (report_.profile && (report_.engine || report_.next_steps)) add_guessed_shapes(*report_.profile);
        if (!report_.notes.empty()) gap();
        for (const std::string& note : report_.notes) line("Note: {}", note);
    }

    template <typename Predicate>
    size_t count(Predicate predicate) const {
        return std::ranges::count_if(report_.findings, predicate);
    }

    void add_findings(const TargetChoice& choice) {
        const size_t errors = count([](const Finding& finding) { return finding.severity == Severity::Error; });
        const size_t warnings = report_.findings.size() - errors;
        const char* reason = "";
        if (choice.reason == TargetChoice::Reason::Installed) reason = " (installed here)";
        if (choice.reason == TargetChoice::Reason::Default) reason = " (choose one with --target)";
        line("{}, for {}{}: {}{}", report_.model.string(), choice.target.name(), reason,
             errors == 0 ? "no errors" : counted(errors, "error"),
             warnings == 0 ? "" : ", " + counted(warnings, "warning"));
        add_finding_groups(*this, report_.findings, report_.command == Report::Command::Check);
        for (const std::string& sentence : unchecked_rules(report_)) {
            gap();
            line("{}", sentence);
        }
    }

    void add_changes() {
        const bool is_planned = report_.command == Report::Command::Check;
        gap();
        for (const InterfaceChange& change : report_.interface_changes) {
            const bool same_bits =
                is_unsigned(change.from) && is_integer(change.to) && bits_of(change.from) == bits_of(change.to);
            line("The {} '{}' {} from {} to {}{}.", change.is_input ? "input" : "output", change.name,
                 is_planned ? "would change" : "changes", name_of(change.from), name_of(change.to),
                 same_bits ? ", with the same bits" : "");
        }
        for (const PaddedAxis& padded : report_.padding) {
            line("The output '{}' {} padded with zeros on axis {}; the new output '{}' counts its valid entries.",
                 padded.output, is_planned ? "would be" : "is", padded.axis, padded.count);
        }
        add_bounds();
        if (report_.nms_plugin) add_nms_plugin(*report_.nms_plugin);
        if (report_.is_guarded)
            line("A repair holds only within the profile, so outside it the model {} with an error.",
                 is_planned ? "would stop" : "stops");
    }

    void add_nms_plugin(const PluginReport& used) {
        if (used.nodes == 0) {
            line("No NMS fits {}, which needs the top level, a constant threshold and a bound on the boxes.",
                 used.plugin.op);
            return;
        }
        line(
            "NMS by {} ({}). Its results may differ: it looks at the best {} boxes of each class only, takes equal "
            "scores in any order, and may round an overlap at the threshold the other way. ONNX Runtime runs a "
            "description of it, so only the engine's run checks the plugin itself.",
            used.plugin.op, counted(used.nodes, "node"), used.plugin.most_candidates);
    }

    /// The assumed ones first, then the costliest.
    void add_bounds() {
        std::vector<BoundReport> bounds = report_.bounds;
        std::ranges::stable_sort(bounds, {}, [](const BoundReport& bound) {
            return std::pair(bound.is_proven, -bound.largest_tensor_bytes.value_or(0));
        });
        if (!bounds.empty()) line("Bounds of the sizes that depend on data:");
        for (size_t i = 0; i < bounds.size(); ++i) {
            const BoundReport& bound = bounds[i];
            if (i >= most_names_listed && bound.is_proven) {
                line("  and {} more, all proven; --format=json lists them", bounds.size() - i);
                break;
            }
            line("  {}: {}, {}{}", bound.name, bound.size, bound.is_proven ? "proven" : "ASSUMED",
                 bound.largest_tensor_bytes ? "; largest tensor " + Page::byte_size(*bound.largest_tensor_bytes) : "");
        }
        if (report_.marks_overflow) {
            line(
                "Beyond an assumed bound there is no result: floats are NaN, counts are -1, and the output '{}' is "
                "true. "
                "--bound NAME=N sets another bound.",
                overflow_output);
        }
    }

    void add_check_advice() {
        const size_t open = count(&Finding::is_open_error);
        gap();
        if (open > 0) line("{} cannot be repaired.", counted(open, "error"));
        if (report_.repair_count > 0)
            line("'trtmend fix' or 'trtmend build' repairs {}.", open > 0 ? "the rest" : "all errors");
        if (report_.target && !report_.target->target.is_measured())
            line("This rests on TensorRT's published sources and documents; its builder has the last word.");
    }

    void add_verification() {
        if (!report_.verification) {
            if (report_.repairs_original() && !report_.other_model.empty())
                line("NOT VERIFIED: --no-verify skipped the comparison with the original.");
            return;
        }
        add_comparison(*this, report_, *report_.verification,
                       report_.target ? "the repaired model" : report_.other_model.string(),
                       "Verified in ONNX Runtime");
    }

    void add_files() {
        const size_t open = count(&Finding::is_open_error);
        const bool is_built = report_.engine && report_.engine->failure.empty();
        gap();
        if (report_.repair_count == 0 && open == 0 && !report_.marks_overflow)
            line("{}", report_.engine && report_.engine->error ? "No rule found a fault." : "No repair was needed.");
        const char* repaired = open > 0 && !is_built ? "PARTLY repaired" : "Repaired";
        const bool is_rewritten =
            report_.precision || !report_.added_outputs.empty() || report_.marks_overflow || report_.is_adapted;
        const char* otherwise = is_rewritten ? "Rewritten" : "Unchanged";
        if (!report_.other_model.empty())
            line("{} model: {}", report_.repair_count > 0 ? repaired : otherwise, report_.other_model.string());
        if (open > 0 && is_built)
            line("The builder took the model in spite of {} that could not be repaired.",
                 counted(open, "predicted error"));
        if (open > 0 && !is_built) line("{} could not be repaired.", counted(open, "error"));
        if (report_.other_model.empty() && !report_.engine)
            line("No {} was written.", report_.command == Report::Command::Build ? "model or engine" : "model");
    }

    void add_engine(const EngineReport& engine) {
        if (report_.run && report_.run->differs()) {
            line("NO ENGINE. {} built one that differs from the original. It is kept as {}.", engine.builder.name(),
                 report_.run->wrong_engine.string());
            return;
        }
        if (report_.run && report_.run->is_unverified()) {
            line("NO ENGINE. {} built one that could not be verified. It is kept as {}.", engine.builder.name(),
                 report_.run->unverified_engine.string());
            return;
        }
        if (!engine.failure.empty()) {
            line("NO ENGINE. With {}, {}", engine.builder.name(), engine.failure);
            if (engine.error && !engine.error->cause->may_lie_in_graph()) add_cause(*this, *engine.error);
            line("The whole log is in {}.", engine.log.string());
            return;
        }
        line("Engine: {} (built by {} in {:.1f} s; log in {})", engine.path.string(), engine.builder.name(),
             engine.time.count(), engine.log.string());
        line("It loads in {}.", runtime_for(engine));
        if (!engine.remedies.empty()) line("The next build takes its remedies from {}.", engine.remedies.string());
    }

    void add_triton() {
        line("Triton model: {}", report_.triton.string());
        if (!report_.why_not_batched.empty()) line("It merges no requests: {}.", report_.why_not_batched);
        const bool is_on_cpu = report_.triton_backend == TritonBackend::PythonCpu;
        if (report_.triton_backend != TritonBackend::TensorRt) {
            line("It has the original's interface, through the Python backend. Install trtmend[{}] in Triton's Python.",
                 is_on_cpu ? "cpu" : "gpu");
        }
        if (!report_.engine && !is_on_cpu)
            line("Its engine is still missing: run its build_engine.sh where Triton runs.");
    }

    void add_deepstream() {
        line("DeepStream model: {}", report_.deepstream.string());
        if (!report_.engine) line("Its engine is still missing: run its build_engine.sh where DeepStream runs.");
    }

    void add_next_steps(const NextSteps& steps) {
        gap();
        line("Next, on the machine that will run the engine:");
        for (const NextSteps::Command& command : steps.commands) {
            if (steps.commands.size() > 1) line("  # {}", command.releases);
            line("  {}", command.text);
        }
        if (contains(steps.commands.at(0).text, " && trtmend verify ")) {
            line(
                "Before 9.0, --fp16 lets trtexec round any layer, so its engine is compared first. If it differs, "
                "'trtmend build' there pins the FP32 layers.");
        }
        if (!steps.provider_options.empty()) line("Or give ONNX Runtime's TensorRT provider these options:");
        for (const auto& [key, value] : steps.provider_options) line(R"(  "{}": "{}",)", key, value);
        for (const std::string& note : steps.provider_notes) line("{}", note);
    }

    void add_guessed_shapes(const WorkingProfile& working) {
        if (working.basis == WorkingProfile::Basis::Typed) return;
        gap();
        line("Sizes that you did not give are {}{}; no repair relies on them:",
             working.basis == WorkingProfile::Basis::Samples ? "those of --inputs" : "the smallest that work",
             working.guesses_pictures ? ", and for a picture from 224 pixels on if they can be" : "");
        for (const auto& [name, range] : working.profile) {
            line("  {}: {}{}{}", name, join(range.min, "x"),
                 range.min == range.max ? "" : " to " + join(range.max, "x"), range.holds_values ? " (values)" : "");
        }
        line("For a wider range, adjust and add:");
        line("  {}", shell_command(shape_flags(working.wider)));
    }

    const Report& report_;
};

}  // namespace

std::string to_text(const Report& report) { return to_text(report, Section::All); }

std::string to_text(const Checks& checks) {
    std::string text;
    size_t faulty = 0;
    size_t unchecked = 0;
    for (const auto& [model, result] : checks.entries) {
        if (const auto* report = std::get_if<Report>(&result)) {
            text += std::string(trim(to_text(*report))) + "\n\n";
            faulty += report->exit_code == ExitCode::Done ? 0 : 1;
        } else {
            text += printable(fmt::format("NOT CHECKED: {}: {}\n\n", model.string(), std::get<Error>(result).what()));
            ++unchecked;
        }
    }
    return text + fmt::format("{}: {} with errors, {} without{}.\n", counted(checks.entries.size(), "model"), faulty,
                              checks.entries.size() - faulty - unchecked,
                              unchecked == 0 ? "" : fmt::format(", {} not checked", unchecked));
}

std::string to_text(const Report& report, Section section) { return TextReport(report).render(section); }

}  // namespace trtmend
