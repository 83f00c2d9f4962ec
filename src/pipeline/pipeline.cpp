#include "pipeline/pipeline.h"

#include <algorithm>

#include "io/model_file.h"
#include "pipeline/job.h"

namespace trtmend {
namespace {

TargetChoice choose_target(const Request& request) {
    if (!request.target.empty()) return {Target::parse(request.target), TargetChoice::Reason::Flag};
    const Discovery found = discover(request.builder, Search::UsersOwn);
    if (found.builders.empty()) return {Target::portable(), TargetChoice::Reason::Default};
    return {Target(found.builders[0]->installation.release), TargetChoice::Reason::Installed};
}

/// Prefers one that the target names.
std::unique_ptr<Builder> choose_builder(const Request& request, const std::optional<Target>& target) {
    const auto is_targeted = [&](Release release) {
        return target && std::ranges::count(target->releases(), release) > 0;
    };
    Discovery found = discover(request.builder, Search::Any, is_targeted(Release::rtx()));
    if (found.builders.empty()) {
        throw missing(
            "found no TensorRT to build with{}. Install one ('pip install tensorrt'), name one with --python or "
            "--trtexec, or run "
            "scripts/trtmend, which installs TensorRT-RTX. 'trtmend fix' needs none.",
            found.problems.empty() ? "" : " (" + join(found.problems, "; ") + ")");
    }
    const auto match = std::ranges::find_if(
        found.builders, [&](const auto& builder) { return is_targeted(builder->installation.release); });
    return std::move(match != found.builders.end() ? *match : found.builders[0]);
}

fs::path repaired_model_path(const Request& request, const fs::path& beside) {
    fs::path path =
        request.other_model.empty() ? fs::path(beside).replace_extension(".fixed.onnx") : request.other_model;
    if (is_text_model(path))
        throw bad_input(
            "TensorRT reads only binary models, so trtmend writes no {}. Give -o a name that ends in .onnx.",
            path.string());
    return path;
}

NextSteps next_steps(const Job& job) {
    const Report& report = job.report;
    const Release oldest = std::ranges::min(report.target.value().target.releases());
    const Profile& profile = report.profile.value().profile;
    std::vector<std::string> words = trtexec_flags(
        job.build_job(report.other_model, fs::path(report.other_model).replace_extension(".engine")), oldest);
    for (std::string& word : words) word = shell_word(word);
    NextSteps steps{(oldest.is_rtx ? "tensorrt_rtx " : "trtexec ") + join(words, " ")};
    for (const auto& [name, end] :
         {std::pair{"min", &InputRange::min}, {"opt", &InputRange::opt}, {"max", &InputRange::max}}) {
        if (!profile.empty())
            steps.provider_options.emplace_back(fmt::format("trt_profile_{}_shapes", name),
                                                shape_spec(profile, end, false));
    }
    return steps;
}

EngineReport run_builder(const Builder& builder, BuildJob job, const fs::path& log_path, const Progress& progress) {
    EngineReport report{builder.installation, log_path};
    const fs::path destination = job.engine;
    const ScratchFolder stage(destination);
    job.engine = stage / destination.filename();
    OutputFile log(log_path);
    const BuildWatcher watcher{
        .on_log_line =
            [&](std::string_view line) {
                log.write(std::string(line) + "\n");
                if (progress.on_builder_log) progress.on_builder_log(line);
            },
        .on_phase =
            [&](std::string_view phase) {
                if (progress.on_step)
                    progress.on_step(fmt::format("building with {}: {}", builder.installation.name(), phase));
            },
        .on_tick =
            [&] {
                log.flush();
                if (progress.on_tick) progress.on_tick();
            },
    };
    watcher.on_phase("starting");
    const auto start = Clock::now();
    report.failure = builder.build(job, watcher);
    report.time = Clock::now() - start;
    log.close();
    if (report.failure.empty()) {
        stage.publish(destination.filename());
        report.path = destination;
    }
    return report;
}

}  // namespace

Report check(const Request& request) {
    const TargetChoice target = choose_target(request);
    Job job(request, Report::Command::Check);
    job.mend(target, all_rules());
    const auto is_error = [](const Finding& finding) { return finding.severity == Severity::Error; };
    if (std::ranges::any_of(job.report.findings, is_error)) job.report.exit_code = ExitCode::Failed;
    return job.report;
}

Report fix(const Request& request, const std::vector<Rule>& rules) {
    const TargetChoice target = choose_target(request);
    Job job(request, Report::Command::Fix);
    const fs::path output = repaired_model_path(request, request.model.filename());
    job.check_destination(output, "-o");
    job.mend(target, rules);
    if (job.has_open_errors()) job.report.exit_code = ExitCode::Failed;
    if (job.has_open_errors() && job.report.repair_count == 0) return job.report;

    job.complete_profile(request.verifies);
    if (job.deliver(output) && !job.has_open_errors()) job.report.next_steps = next_steps(job);
    return job.report;
}

Report verify(const Request& request) {
    Job job(request, Report::Command::Verify, guarded_profile(*load_model(request.other_model)));
    job.report.other_model = request.other_model;
    job.complete_profile(true);
    job.verify(request.other_model, request.other_model.filename());
    return job.report;
}

Report build(const Request& request) {
    const std::optional<Target> named =
        request.target.empty() ? std::nullopt : std::optional(Target::parse(request.target));
    Job job(request, Report::Command::Build);
    job.require_shape_values();
    const fs::path engine =
        request.engine.empty() ? request.model.filename().replace_extension(".engine") : request.engine;
    const fs::path log = engine.string() + ".log";
    const fs::path repaired = repaired_model_path(request, engine);
    job.check_destination(engine, "--saveEngine");
    job.check_destination(log, "--saveEngine");
    job.check_destination(repaired, "-o");
    if (!request.builder_settings.timing_cache.empty())
        job.check_destination(request.builder_settings.timing_cache, "--timingCacheFile");
    if (is_same_file(engine, repaired))
        throw bad_input("-o and --saveEngine both name {}. Give them different names.", engine.string());

    job.step("looking for TensorRT");
    const auto builder = choose_builder(request, named);
    check_settings(request.builder_settings, builder->installation.release);
    const Target installed(builder->installation.release);
    job.mend(named ? TargetChoice{named->together_with(installed)}
                   : TargetChoice{installed, TargetChoice::Reason::Installed},
             all_rules());
    job.report.exit_code = ExitCode::Failed;
    // The builder has the last word on what it refuses, but would say nothing of what it gets wrong.
    if (std::ranges::any_of(job.report.findings,
                            [](const Finding& finding) { return finding.is_open_error() && finding.is_silent; }))
        return job.report;

    job.complete_profile(true);
    const ScratchFolder scratch;
    fs::path model = request.model;
    if (job.report.repair_count > 0 || !request.other_model.empty()) {
        if (!job.deliver(repaired)) return job.report;
        model = repaired;
    } else if (is_text_model(model)) {
        model = scratch / "model.onnx";
        job.save(model);
    }
    const EngineReport& built =
        job.report.engine.emplace(run_builder(*builder, job.build_job(model, engine), log, request.progress));
    const bool fails_other_target = job.has_open_errors() && job.report.target.value().target.releases().size() > 1;
    if (built.failure.empty() && !fails_other_target) job.report.exit_code = ExitCode::Done;
    return job.report;
}

}  // namespace trtmend
