#include "pipeline/pipeline.h"

#include <algorithm>

#include "engine/triton.h"
#include "io/model_file.h"
#include "pipeline/building.h"
#include "pipeline/choices.h"
#include "pipeline/engine_run.h"
#include "pipeline/retrying.h"

namespace trtmend {
namespace {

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
    NextSteps steps{trtexec_command(
        job.build_job(report.other_model, fs::path(report.other_model).replace_extension(".engine")), oldest)};
    for (const auto& [name, end] :
         {std::pair{"min", &InputRange::min}, {"opt", &InputRange::opt}, {"max", &InputRange::max}}) {
        if (!profile.empty())
            steps.provider_options.emplace_back(fmt::format("trt_profile_{}_shapes", name),
                                                shape_spec(profile, end, false));
    }
    return steps;
}

std::optional<TritonFolder> triton_folder(const Request& request) {
    if (request.triton.empty()) return std::nullopt;
    TritonFolder folder(request.triton, request.model);
    for (const fs::path& file : folder.files()) {
        if (is_same_file(file, request.model))
            throw bad_input("--triton would overwrite {}. Give it another folder.", request.model.string());
    }
    return folder;
}

/// The engine's profile stands in for shape flags.
Report verify_engine(const Request& request) {
    map_file(request.other_model);
    const Discovery found = discover(request.builder, Search::Any);
    std::vector<std::string> reasons;
    bool was_refused = false;
    for (const auto& builder : found.builders) {
        const Installation& installation = builder->installation;
        std::optional<EngineSession> engine;
        try {
            engine.emplace(installation, request.other_model, request.builder_settings);
        } catch (const CannotRun& reason) {
            reasons.push_back(fmt::format("with {}, {}", installation.name(), reason.what()));
            continue;
        }
        if (!engine->load_failure().empty()) {
            was_refused = true;
            reasons.push_back(fmt::format("{} does not load it: {}", installation.name(), engine->load_failure()));
            continue;
        }
        Job job(request, Report::Command::Verify, engine->profile());
        job.report.other_model = request.other_model;
        job.complete_profile(true);
        const Candidate candidate =
            engine_candidate(job, *engine, engine->profile(), may_use_tf32(installation, request.builder_settings));
        job.report.run = run_engine(job, *engine, candidate, request.other_model.filename());
        job.report.verification = job.report.run->verification;
        if (!job.report.verification || job.report.verification->result.verdict != Verification::Verdict::Equal)
            job.report.exit_code = ExitCode::Failed;
        return job.report;
    }
    throw Error(was_refused ? ExitCode::BadInput : ExitCode::Missing,
                fmt::format("cannot run {}: {}. An engine needs the TensorRT that built it, with its Python package, "
                            "and the same kind of GPU; --python names an interpreter.",
                            request.other_model.string(), reasons.empty() ? "found no TensorRT" : join(reasons, "; ")));
}

Report check_for(const Request& request, const TargetChoice& target) {
    Job job(request, Report::Command::Check);
    job.mend(target, all_rules());
    const auto is_error = [](const Finding& finding) { return finding.severity == Severity::Error; };
    if (std::ranges::any_of(job.report.findings, is_error)) job.report.exit_code = ExitCode::Failed;
    return job.report;
}

}  // namespace

Report check(const Request& request) { return check_for(request, choose_target(request)); }

Checks check_each(const std::vector<fs::path>& models, Request request) {
    const TargetChoice target = choose_target(request);
    Checks checks;
    for (const fs::path& model : models) {
        request.model = model;
        try {
            Report report = check_for(request, target);
            checks.exit_code = std::max(checks.exit_code, report.exit_code);
            checks.entries.push_back({model, std::move(report)});
        } catch (const Error& error) {
            checks.exit_code = std::max(checks.exit_code, error.code());
            checks.entries.push_back({model, error});
        }
    }
    return checks;
}

Report fix(const Request& request, const std::vector<Rule>& rules) {
    const TargetChoice target = choose_target(request);
    Job job(request, Report::Command::Fix);
    const fs::path output = repaired_model_path(request, request.model.filename());
    job.check_destination(output, "-o");
    const auto triton = triton_folder(request);
    job.mend(target, rules);
    if (job.has_open_errors()) job.report.exit_code = ExitCode::Failed;
    if (job.has_open_errors() && job.report.repair_count == 0) return job.report;

    job.complete_profile(request.verifies);
    if (!job.deliver(output) || job.has_open_errors()) return job.report;
    job.report.next_steps = next_steps(job);
    if (triton) {
        // The types of an engine's inputs depend on the release, so the command and the configuration name the same.
        const Release oldest = std::ranges::min(target.target.releases());
        const BuildJob recipe = job.build_job(output, "");
        triton->write_recipe(triton->config_for(job.model(), recipe.profile, Target(oldest)), recipe, oldest);
        job.report.triton = triton->path();
    }
    return job.report;
}

Report verify(const Request& request) {
    if (!request.saved_outputs.empty() && !is_engine_file(request.other_model))
        throw bad_input("--save-outputs saves an engine's outputs, and {} is a model.", request.other_model.string());
    if (is_engine_file(request.other_model)) return verify_engine(request);
    Job job(request, Report::Command::Verify, guarded_profile(*load_model(request.other_model)));
    job.report.other_model = request.other_model;
    job.complete_profile(true);
    job.verify(request.other_model, request.other_model.filename());
    return job.report;
}

Report build(const Request& request) {
    const std::optional<Target> named = named_target(request);
    Job job(request, Report::Command::Build);
    job.require_shape_values();
    const fs::path engine =
        request.engine.empty() ? request.model.filename().replace_extension(".engine") : request.engine;
    const fs::path log = engine.string() + ".log";
    const fs::path repaired = repaired_model_path(request, engine);
    job.check_destination(engine, "--saveEngine");
    job.check_destination(log, "--saveEngine");
    job.check_destination(wrong_engine_path(engine), "--saveEngine");
    job.check_destination(unverified_engine_path(engine), "--saveEngine");
    job.check_destination(repaired, "-o");
    if (is_same_file(request.page, engine) || is_same_file(request.page, log))
        throw bad_input("--report names the engine or its log. Give it another name.");
    const auto triton = triton_folder(request);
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
    if (std::ranges::any_of(job.report.findings, &Finding::makes_engine_wrong)) return job.report;

    job.complete_profile(true);
    const ScratchFolder scratch;
    fs::path model = request.model;
    if (job.changes_model() || !request.other_model.empty()) {
        if (!job.deliver(repaired)) return job.report;
        model = repaired;
    } else if (is_text_model(model)) {
        model = scratch / "model.onnx";
        job.save(model);
    }
    const BuildJob wanted = job.build_job(model, engine);
    // Before the long build, since it may refuse the model's interface.
    if (triton) triton->config_for(job.model(), wanted.profile, installed);
    if (!build_and_run(job, *builder, wanted, log) && !retry_build(job, *builder, wanted, repaired)) return job.report;
    if (triton) {
        triton->write_engine(triton->config_for(job.model(), wanted.profile, installed), engine);
        job.report.triton = triton->path();
    }
    const bool fails_other_target = job.has_open_errors() && job.report.target.value().target.releases().size() > 1;
    if (!fails_other_target) job.report.exit_code = ExitCode::Done;
    return job.report;
}

}  // namespace trtmend
