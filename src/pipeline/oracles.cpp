#include "pipeline/oracles.h"

#include <algorithm>

#include "analysis/interface.h"
#include "io/model_file.h"
#include "pipeline/engine_run.h"
#include "pipeline/logged_build.h"

namespace trtmend {
namespace {

constexpr size_t longest_quoted_line = 1000;

BuildResult trial_build(const Builder& builder, const BuildJob& job, const Progress& progress, Seconds limit) {
    return logged_build(builder, job, {progress.on_builder_log, [](std::string_view) {}, progress.on_tick, limit});
}

}  // namespace

Symptom symptom_of(const LoggedError& error) { return {error.text, error.text, error.context}; }

Oracle builder_oracle(const Builder& builder, const BuildJob& like, const Progress& progress) {
    return [&builder, like, &progress](const fs::path& model, const Profile& profile, Seconds limit) {
        const ScratchFolder scratch;
        BuildJob job = like;
        job.model = model;
        job.engine = scratch / "trial.engine";
        job.profile = profile;
        job.settings.timing_cache.clear();
        const auto error = trial_build(builder, job, progress, limit).error;
        return error ? std::optional(symptom_of(*error)) : std::nullopt;
    };
}

Oracle mismatch_oracle(const Builder& builder, const Request& request) {
    return [&](const fs::path& model, const Profile& profile, Seconds limit) -> std::optional<Symptom> {
        const ScratchFolder scratch;
        const Request own{
            .model = model, .verify_options = request.verify_options, .builder_settings = request.builder_settings};
        Job job(own, Report::Command::Verify, profile);
        job.complete_profile(false);
        const BuildJob wanted = job.build_job(model, scratch / "trial.engine");
        if (!trial_build(builder, wanted, request.progress, limit).failure.empty()) return std::nullopt;
        EngineSession engine(builder.installation, wanted.engine, wanted.settings);
        if (!engine.load_failure().empty()) throw CannotRun("the engine does not load: " + engine.load_failure());
        const bool has_tf32 = may_use_tf32(builder.installation, wanted.settings);
        const Verification result = job.compare(engine_candidate(job, engine, wanted.profile, has_tf32));
        if (result.verdict != Verification::Verdict::Different) return std::nullopt;
        // Wrong numbers must not turn into a run that fails.
        const bool runs = result.failing_sample && engine.run(result.failing_sample->inputs, limit).ok();
        return Symptom{"The engine differs from ONNX Runtime: " + result.detail, runs ? "differs" : "fails", "",
                       result.failing_sample};
    };
}

std::vector<std::string> command_for(const std::vector<std::string>& command, const fs::path& model,
                                     const Profile& profile) {
    std::vector<std::string> words;
    for (const std::string& word : command) {
        if (word == "{shapes}") {
            std::ranges::copy(shape_flags(profile), std::back_inserter(words));
        } else {
            words.push_back(replace_all(word, "{}", model.string()));
        }
    }
    const auto names_model = [](const std::string& word) { return contains(word, "{}"); };
    if (std::ranges::none_of(command, names_model)) words.push_back(model.string());
    return words;
}

Oracle command_oracle(const std::vector<std::string>& command, const Progress& progress) {
    const auto program = find_program(command.at(0));
    if (!program) {
        throw bad_input(
            "--test starts with '{}', which is no program. Give its path, or make it executable. No shell "
            "reads the command.",
            command[0]);
    }
    return [&command, &progress, program](const fs::path& model, const Profile& profile, Seconds limit) {
        std::vector<std::string> words = command_for(command, model, profile);
        words[0] = program->string();
        LogScanner scanner;
        std::string last_line;
        const auto on_line = [&](std::string_view line) {
            scanner.feed(line);
            scanner.feed("\n");
            if (!trim(line).empty()) last_line = trim(line).substr(0, longest_quoted_line);
            if (progress.on_builder_log) progress.on_builder_log(line);
        };
        const ExitStatus status = run_program(words, {on_line, progress.on_tick, limit});
        const auto error = scanner.finish().error;
        // What precedes a crash or a hang is only progress.
        if (status.signal != 0) last_line.clear();
        const std::string said =
            status.succeeded() ? "" : replace_all(error ? error->text : last_line, model.string(), "");
        const std::string ending = "The command " + status.text();
        return Symptom{said.empty() ? ending : ending + ": " + said, replace_all(ending, " ", "-") + " " + said,
                       error ? error->context : ""};
    };
}

Symptom symptom_of(const Finding& finding) {
    const std::string cause = finding.cause ? finding.cause->op : "";
    return {fmt::format("{} at {}: {}", finding.rule->code, finding.place(), finding.summary),
            fmt::format("{} from {} to {} {}", finding.rule->code, cause,
                        finding.chain.empty() ? "" : finding.chain.back().op,
                        finding.severity == Severity::Error ? "error" : "warning")};
}

Oracle finding_oracle(const Finding& like, const Job& job) {
    return [like, &job](const fs::path& file, const Profile& profile, Seconds /*limit*/) -> std::optional<Symptom> {
        const Request& request = job.request();
        const auto model = load_model(file);
        const Profile typed = request.shapes.empty() ? Profile{} : profile;
        const Assumptions assumptions{typed, tied_dimension_names(*model, typed, {})};
        const Mending mending = mend(*model, job.report.target.value().target, assumptions, all_rules(),
                                     like.is_uncovered ? SIZE_MAX : 0, request.bounds, job.mend_options());
        std::optional<Symptom> found;
        for (const Finding& one : mending.findings) {
            if (one.rule == like.rule && (!found || symptom_of(one).key == symptom_of(like).key))
                found = symptom_of(one);
        }
        return found;
    };
}

}  // namespace trtmend
